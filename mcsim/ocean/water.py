"""The water column, and how many oceans are drawn."""

from functools import lru_cache
from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import field_validator, model_validator

from mcsim.ocean.profile import SPEED, Profile, correlated_shapes
from mcsim.ocean.seabed import DEEPEST
from mcsim.ocean.uncertain import Member, Uncertain, UncertainNumbers, Value, mean_of
from mcsim.parameters import Count, Part, parameter

DEFAULT_BANK = 200
MAX_DRAWS = 100_000


class Ocean(Part):
    """The sound speed profile, and how many oceans are drawn."""

    draws: Count = parameter(
        "True oceans; must be given if anything is uncertain", default=1, ge=1, le=MAX_DRAWS
    )
    bank: Count | None = parameter(
        "Oceans that an uncertain detector averages over; by default draws, at most 200",
        default=None,
        ge=1,
        le=1000,
    )
    truth: Literal["fresh", "bank"] = parameter(
        "Whether the true oceans are new to the detectors, or are the bank", default="fresh"
    )
    depth: tuple[float, ...] | None = parameter(
        "Depths of the sound speeds, increasing", "m", None, min_length=2, max_length=20_000
    )
    sound_speed: Annotated[UncertainNumbers | None, SPEED] = parameter(
        "Sound speed at each depth, linear between them; one number for all depths", "m/s", None
    )
    correlation_length: float | None = parameter(
        "Depth over which sound speed errors stay alike; by default each is independent",
        "m",
        None,
        gt=0,
    )

    @field_validator("depth")
    @classmethod
    def _increasing(cls, depth: tuple[float, ...] | None) -> tuple[float, ...] | None:
        for upper, lower in pairwise(depth or ()):
            if lower <= upper:
                raise ValueError(
                    f"must increase (positive downwards), but {lower:g} follows {upper:g}"
                )
        if depth and not 0 < depth[-1] <= DEEPEST:
            raise ValueError(f"must end between 0 and {DEEPEST} m (positive downwards)")
        return depth

    @model_validator(mode="after")
    def _check(self) -> Self:
        speeds = () if self.sound_speed is None else mean_of(self.sound_speed).shape
        if self.depth is not None and self.sound_speed is None:
            raise ValueError("depth needs a sound_speed at each depth")
        if speeds and speeds != (len(self.depth or ()),):
            raise ValueError(
                f"sound_speed has {speeds[0]} values but depth has {len(self.depth or ())}; "
                "give one depth for each"
            )
        if self.correlation_length and not (speeds and isinstance(self.sound_speed, Uncertain)):
            raise ValueError(
                "correlation_length needs sound_speed = { mean = [...], uniform or normal }"
            )
        return self

    @property
    def bank_size(self) -> int:
        return self.bank or min(self.draws, DEFAULT_BANK)

    def true_member(self, seed: int, draw: int) -> Member:
        if self.truth == "bank":
            return Member(seed, "bank", draw % self.bank_size)
        return Member(seed, "draw", draw)

    @property
    def profile(self) -> Profile | None:
        if self.sound_speed is None:
            return None
        return _written(self.depth or (0.0,), self.sound_speed, self.correlation_length)


@lru_cache(maxsize=64)
def _written(depths: tuple[float, ...], speed: Value, correlation_length: float | None) -> Profile:
    depth = np.array(depths)
    return Profile(
        depth,
        np.broadcast_to(mean_of(speed), depth.shape),
        speed if isinstance(speed, Uncertain) else None,
        correlated_shapes(depth, correlation_length) if correlation_length else None,
    )
