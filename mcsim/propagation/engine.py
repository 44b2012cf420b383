"""What every propagation engine offers."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, Literal

from mcsim.ocean import Member, Ocean
from mcsim.parameters import Part, parameter
from mcsim.propagation.channel import Channel
from mcsim.propagation.emission import Emission

if TYPE_CHECKING:
    from mcsim.propagation.site import Site

Tuning = dict[str, Any]
"""The engine that is used, its converged settings and the correlation that they reached."""


class SolverError(Exception):
    """A solver's own words for why it stopped."""


class Engine(Part):
    """A way to find the channels of one ocean. `Site` is its only caller."""

    engine: str
    absorption: Literal["thorp", "none"] = parameter(
        "Volume absorption in the water", default="thorp"
    )

    def default_ocean(self, ocean: Ocean) -> Ocean:
        """`ocean` with the defaults that this engine implies."""
        return ocean

    def check(self, site: "Site", sample_rate: float) -> None:
        """Refuse what this engine cannot do, without running it."""
        site.check_geometry()

    @abstractmethod
    def tune(self, site: "Site", emission: Emission, seed: int) -> Tuning:
        """Find settings that have converged."""

    @abstractmethod
    def channels(
        self, site: "Site", member: Member, emission: Emission, tuning: Tuning
    ) -> list[Channel]:
        """The channel to each receiver."""

    @abstractmethod
    def cost(self, site: "Site", emission: Emission) -> float:
        """Rough CPU seconds for one ocean."""
