"""Ray arrivals from Bellhop, run in this process by pelagic."""

import math
from typing import Any, Literal

import numpy as np
import pelagic

from mcsim.ocean import Member
from mcsim.parameters import parameter
from mcsim.propagation.arrivals import Arrivals
from mcsim.propagation.channel import Channel
from mcsim.propagation.emission import Emission
from mcsim.propagation.engine import Engine, Tuning
from mcsim.propagation.site import Site


class Bellhop(Engine):
    """Ray arrivals from Bellhop."""

    engine: Literal["bellhop"] = parameter("Ray arrivals from Bellhop", default="bellhop")

    def tune(self, site: Site, emission: Emission, seed: int) -> Tuning:
        return {"engine": "bellhop"}

    def cost(self, site: Site, emission: Emission) -> float:
        return 0.05

    def channels(
        self, site: Site, member: Member, emission: Emission, tuning: Tuning
    ) -> list[Channel]:
        m = site.medium(member)
        fan = min(
            89,
            max(
                math.degrees(m.critical_angle) + 15,
                math.degrees(math.atan(10 * m.deepest / m.ranges.min())),
            ),
        )
        depths, row = np.unique(m.depths, return_inverse=True)
        ranges, column = np.unique(m.ranges, return_inverse=True)
        case: dict[str, Any] = {
            "pelagic": 2,
            "model": "bellhop",
            "frequency": emission.band(0.01)[1],
            "interpolation": "c_linear",
            "media": [{"to": m.deepest, "ssp": m.profile}],
            "surface": "vacuum",
            "bottom": {
                "type": "halfspace",
                "cp": m.seabed_speed,
                "rho": m.seabed_density / 1000,
                "ap": m.seabed_attenuation,
            },
            "source": {"depth": min(m.source_depth, m.deepest - 1e-3)},
            "receivers": {"depth": depths, "range": ranges},
            "bellhop": {
                "run": "arrivals",
                "beam": "geometric_hat_cartesian",
                "angles": {"from": -fan, "to": fan, "count": int(40 * fan)},
                "box": {"depth": 1.01 * m.deepest, "range": 1.01 * ranges[-1]},
                "step": m.deepest / 20,
            },
        }
        a = pelagic.bellhop.Case.from_dict(case).run().arrivals
        out: list[Channel] = []
        for k in row * len(ranges) + column:
            s = slice(a.arrival_offset[k], a.arrival_offset[k + 1])
            delay = a.travel_time_s[s].astype(float)
            out.append(
                Arrivals(
                    a.amplitude[s] * np.exp(1j * a.phase_radians[s]),
                    delay,
                    delay * 1500 * (self.absorption == "thorp"),
                )
            )
        return out
