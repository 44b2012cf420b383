"""From an ocean to the channel between a source and a receiver."""

from mcsim.propagation.bellhop import Bellhop
from mcsim.propagation.channel import Channel, receive
from mcsim.propagation.emission import Emission
from mcsim.propagation.engine import Engine
from mcsim.propagation.site import Site

ENGINES = (Bellhop,)

__all__ = ["ENGINES", "Channel", "Emission", "Engine", "Site", "receive"]
