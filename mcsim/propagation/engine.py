"""What every propagation engine offers."""

from abc import abstractmethod
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from mcsim.ocean import Member, Ocean
from mcsim.parameters import Part, parameter
from mcsim.propagation.channel import Channel
from mcsim.propagation.emission import Emission

if TYPE_CHECKING:
    from mcsim.propagation.site import Site

Tuning = dict[str, Any]
"""The engine that is used, its converged settings and the correlation that they reached."""

Other = TypeVar("Other", bound="Engine")


class SolverError(Exception):
    """A solver's own words for why it stopped, and its `code` for them."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class Engine(Part):
    """A way to find the channels of one ocean. `Site` is its only caller."""

    engine: str
    absorption: Literal["thorp", "none"] = parameter(
        "Volume absorption in the water", default="thorp"
    )

    def become(self, other: type[Other]) -> Other:
        """Another engine, with the same physics."""
        return other.model_construct(absorption=self.absorption)

    def default_ocean(self, ocean: Ocean, told: Collection[str | None] = ()) -> Ocean:
        """`ocean` with the defaults that this engine implies, for detectors that are so `told`."""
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

    def worst_cost(self, site: "Site", emission: Emission) -> float:
        """The same, if tuning goes the slow way."""
        return self.cost(site, emission)
