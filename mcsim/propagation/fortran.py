"""Ray arrivals from the user's own bellhop.exe, set up by arlpy."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from mcsim.arrays import Array
from mcsim.errors import InputError
from mcsim.parameters import parameter
from mcsim.propagation.engine import SolverError
from mcsim.propagation.medium import Medium
from mcsim.propagation.rays import Fan, Paths, RayEngine

if TYPE_CHECKING:
    from mcsim.propagation.site import Site

PROGRAM = "bellhop.exe"


class Arlpy(RayEngine):
    """Ray arrivals from the Fortran bellhop.exe on the PATH, through arlpy."""

    engine: Literal["arlpy"] = parameter("Your own bellhop.exe, through arlpy", default="arlpy")

    def check(self, site: "Site", sample_rate: float) -> None:
        super().check(site, sample_rate)
        if shutil.which(PROGRAM) is None:
            raise InputError(
                f"propagation.engine = 'arlpy' needs {PROGRAM} on the PATH. Add its folder, or use "
                'engine = "bellhop", which is built in.'
            )

    def trace(self, medium: Medium, fan: Fan, frequency: float) -> list[Paths]:
        """`compute_arrivals` has no step size, and prints Bellhop's errors rather than raise them.

        So its parts are called one by one. The arrivals are read from Bellhop's own file, since
        arlpy conjugates their phase and folds the carrier into it.
        """
        from arlpy import uwapm

        depths, ranges, row, column = medium.receiver_grid()
        env = uwapm.create_env2d(frequency=frequency, **_environment(medium, fan, depths, ranges))
        model = uwapm._Bellhop()
        with TemporaryDirectory(prefix="mcsim-") as folder:
            stem = Path(model._create_env_file(env, "A", str(Path(folder, "ocean"))))
            *lines, box = stem.with_suffix(".env").read_text().splitlines()
            lines.append(" ".join([str(fan.step), *box.split()[1:], "\n"]))
            stem.with_suffix(".env").write_text("\n".join(lines))
            printed = _run(stem)
            complaint = model._check_error(str(stem))
            try:
                tables = _read_arrivals(stem.with_suffix(".arr"), len(depths) * len(ranges))
            except (OSError, ValueError, IndexError):
                complaint = complaint or printed or "nothing, and wrote no arrivals"
            if complaint:
                raise SolverError(f"{PROGRAM} said: {complaint.strip()}")
        chosen = (tables[cell] for cell in row * len(ranges) + column)
        return [Paths(t[:, 0] * np.exp(1j * np.radians(t[:, 1])), t[:, 2], t[:, 5]) for t in chosen]


def _environment(medium: Medium, fan: Fan, depths: Array, ranges: Array) -> dict[str, Any]:
    """arlpy wants four or more sound speeds, and numbers in place of arrays of one."""
    nodes = medium.profile[:, 0]
    nodes = nodes if len(nodes) > 3 else np.union1d(nodes, nodes[1] * np.array([1 / 3, 2 / 3]))
    return {
        "soundspeed": np.column_stack([nodes, medium.speed(nodes)]),
        "soundspeed_interp": "linear",
        "depth": medium.deepest if medium.flat else medium.padded_bathymetry(),
        "bottom_soundspeed": medium.seabed_speed,
        "bottom_density": medium.seabed_density,
        "bottom_absorption": medium.seabed_attenuation,
        "tx_depth": medium.source_depth,
        "rx_depth": depths.squeeze()[()],
        "rx_range": ranges.squeeze()[()],
        "min_angle": -fan.angle,
        "max_angle": fan.angle,
        "nbeams": fan.beams,
    }


def _run(stem: Path) -> str:
    """What the program printed."""
    program = Path(shutil.which(PROGRAM) or PROGRAM).absolute()
    try:
        done = subprocess.run(
            [program, stem.name], cwd=stem.parent, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise SolverError(f"{PROGRAM} could not be started: {error.strerror}.") from None
    printed = (done.stdout + done.stderr).strip()[-2000:]
    if done.returncode:
        raise SolverError(f"{PROGRAM} stopped with status {done.returncode}: {printed}")
    return printed


def _read_arrivals(path: Path, receivers: int) -> list[Array]:
    """For each receiver, rows of amplitude, phase, delay (real, imaginary), angles and bounces."""
    numbers = np.array(path.read_text().partition("\n")[2].split(), float)
    place = 1  # past the frequency
    for _ in ("source depths", "receiver depths", "ranges"):
        place += 1 + int(numbers[place])
    place += 1  # past the largest count
    tables = []
    for _ in range(receivers):
        count = int(numbers[place])
        tables.append(numbers[place + 1 : place + 1 + 8 * count].reshape(count, 8))
        place += 1 + 8 * count
    return tables
