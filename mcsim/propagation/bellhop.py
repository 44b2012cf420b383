"""Ray arrivals from Bellhop, run in this process by pelagic."""

import math
from typing import Any, Literal

import numpy as np

from mcsim.arrays import Array
from mcsim.parameters import parameter
from mcsim.propagation import toolbox
from mcsim.propagation.medium import Medium
from mcsim.propagation.rays import Fan, Paths, RayEngine

PIECE_SECONDS = 0.7  # pelagic stops a run at 20 million ray points, which take about 3 s


class Bellhop(RayEngine):
    """Ray arrivals from Bellhop. They are checked for convergence, not for whether rays hold."""

    engine: Literal["bellhop"] = parameter("Ray arrivals from Bellhop", default="bellhop")

    def trace(self, medium: Medium, fan: Fan, frequency: float) -> list[Paths]:
        """Beams are independent, so a fan that is too large for one run is traced in pieces."""
        angles = np.linspace(-fan.angle, fan.angle, fan.beams)
        count = min(math.ceil(fan.seconds / PIECE_SECONDS), fan.beams // 2)
        pieces = [
            _trace(medium, some, fan.step, frequency) for some in np.array_split(angles, count)
        ]
        return [
            Paths(*map(np.concatenate, zip(*parts, strict=True)))
            for parts in zip(*pieces, strict=True)
        ]


def _trace(medium: Medium, angles: Array, step: float, frequency: float) -> list[Paths]:
    depths, ranges, row, column = medium.receiver_grid()
    case: dict[str, Any] = toolbox.environment(medium, depths, ranges) | {
        "frequency": frequency,
        "bellhop": {
            "run": "arrivals",
            "beam": "geometric_hat_cartesian",
            "angles": {"from": angles[0], "to": angles[-1], "count": len(angles)},
            "box": {"depth": 1.01 * medium.deepest, "range": 1.01 * ranges[-1]},
            "step": step,
        },
    }
    if not medium.flat:
        case["bottom"]["shape"] = {"points": medium.padded_bathymetry()}
    found = toolbox.run("bellhop", case).arrivals
    amplitude = found.amplitude * np.exp(1j * found.phase_radians.astype(float))
    delay, angle = found.travel_time_s.astype(float), found.receiver_angle_degrees.astype(float)
    cells = column * len(depths) + row
    parts = (slice(*found.arrival_offset[cell : cell + 2]) for cell in cells)
    return [Paths(amplitude[part], delay[part], angle[part]) for part in parts]
