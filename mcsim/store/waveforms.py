"""Writing and reading the received waveforms."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from mcsim.arrays import Array
from mcsim.ocean import Member
from mcsim.scenario import Survey
from mcsim.simulation.reception import Reception
from mcsim.store.grid import Grid, Index
from mcsim.store.layout import Layout, Role
from mcsim.store.location import Location

OCEAN_DIMS = {"truth": "draw", "bank": "member"}


def member_of(survey: Survey, role: Role, index: int) -> Member:
    return survey.truth(index) if role == "truth" else Member(survey.seed, role, index)


def waveform_chunks(layout: Layout, role: Role, part: int) -> list[tuple[Grid, Index]]:
    """All chunks that hold one part of a role's oceans."""
    grids = [*layout.waveforms[role], *([layout.transmission_loss] if role == "truth" else [])]
    fixed = {OCEAN_DIMS[role]: part} if role in OCEAN_DIMS else {}
    return [(grid, index) for grid in grids for index in grid.indices(**fixed)]


def waveform_parts(layout: Layout, role: Role) -> range:
    return range(layout.waveforms[role][0].counts[-2] if role in OCEAN_DIMS else 1)


def waveform_values(
    layout: Layout,
    role: Role,
    grid: Grid,
    index: Index,
    hear: Callable[[int, Member], Reception],
) -> Array:
    """One chunk of `waveform_chunks`, from hear(survey, member)."""
    scenario, points = layout.scenario, layout.points_in(grid, index)
    oceans = dict(zip(grid.dims, grid.extent(index), strict=True)).get(
        OCEAN_DIMS.get(role, ""), [0]
    )
    sound, is_loss = int(grid.name.startswith("response")), grid is layout.transmission_loss
    values = np.zeros((points.size, len(oceans), 1 if is_loss else grid.shape[-1]), np.float32)
    for row, point in zip(values, points.flat, strict=True):
        setting, window = scenario.points[point], layout.windows[point]
        number, receiver = scenario.places[point]
        survey = scenario.surveys[number]
        for out, ocean in zip(row, oceans, strict=True):
            beyond_bank = role == "bank" and ocean >= setting.ocean.bank_size
            if beyond_bank or sound >= len(survey.emission.waveforms):
                continue
            member = member_of(survey, role, ocean)
            waveform = hear(number, member).crop(receiver, sound, window).astype(float)
            if is_loss:
                emitted = survey.emission.waveforms[0]
                with np.errstate(divide="ignore"):
                    out[:] = 10 * np.log10((emitted @ emitted) / (waveform @ waveform))
            else:
                out[: window.length] = waveform * setting.source.gain(member, setting.sample_rate)
    return values.reshape([len(extent) for extent in grid.extent(index)])


def waveform_reader(
    layout: Layout, location: Location, role: Role
) -> Callable[[int, Sequence[int]], Array]:
    """read(point, oceans) gives (ocean, sound, sample). Each chunk is fetched once."""
    scenario = layout.scenario

    @cache
    def chunk(grid: Grid, index: Index) -> Array:
        return grid.read(location, index)

    def one(grid: Grid, position: dict[str, int]) -> Array:
        at = [
            divmod(position.get(d, 0), size) for d, size in zip(grid.dims, grid.chunks, strict=True)
        ]
        return chunk(grid, tuple(index for index, _ in at))[tuple(inside for _, inside in at[:-1])]

    def read(point: int, oceans: Sequence[int]) -> Array:
        names = (axis.name for axis in scenario.axes)
        position = dict(zip(names, map(int, np.unravel_index(point, scenario.shape)), strict=True))
        length, dim = layout.windows[point].length, OCEAN_DIMS.get(role, "")
        return np.array(
            [
                [one(grid, position | {dim: i})[:length] for grid in layout.waveforms[role]]
                for i in oceans
            ]
        )

    return read
