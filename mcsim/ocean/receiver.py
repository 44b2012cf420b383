"""The hydrophone."""

from typing import Annotated

from mcsim.arrays import Array
from mcsim.ocean.seabed import DEEPEST
from mcsim.ocean.uncertain import Member, Uncertain, UncertainNumber, Within
from mcsim.parameters import Part, parameter

DEPTH = Within(0.001, DEEPEST, "m", "positive downwards; the surface itself is silent")
RANGE = Within(1, 1e6, "m")


class Receiver(Part):
    """One omnidirectional hydrophone."""

    depth: Annotated[UncertainNumber, DEPTH] = parameter("Depth below the surface", "m")
    range: Annotated[UncertainNumber, RANGE] = parameter("Horizontal distance from the source", "m")

    def position(self, member: Member) -> tuple[Array, Array]:
        """Depth and range in this ocean."""
        return (
            member.draw("receiver.depth", self.depth, DEPTH.low, DEPTH.high),
            member.draw("receiver.range", self.range, RANGE.low, RANGE.high),
        )

    def drawn(self, member: Member) -> dict[str, Array]:
        """The uncertain values, by dotted key."""
        values = zip(("depth", "range"), self.position(member), strict=True)
        return {
            f"receiver.{name}": value
            for name, value in values
            if isinstance(getattr(self, name), Uncertain)
        }
