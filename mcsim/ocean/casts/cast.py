"""Cast files in a scenario, and the oceans that a set of casts implies."""

import glob
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, ValidationError, ValidationInfo, model_validator

from mcsim.arrays import Array
from mcsim.errors import InputError
from mcsim.ocean.casts.argo import SIGNATURES, read_argo
from mcsim.ocean.casts.columns import Columns
from mcsim.ocean.casts.text import read_text
from mcsim.ocean.profile import Profile, extend, signed
from mcsim.parameters import InputFile, Part, parameter

if TYPE_CHECKING:
    import xarray as xr

MAX_BYTES = 2**27
MAX_DEPTHS = 256


class CastFile(Part):
    """A cast: delimited text, Sea-Bird .cnv, CastAway or Argo netCDF."""

    file: InputFile = parameter("The file; * and ? match several")
    columns: Columns | None = parameter("Needed where the headings do not say", default=None)
    latitude: float | None = parameter(
        "Turns pressure into depth; by default the file's, or 45", "degrees", None, ge=-90, le=90
    )

    @model_validator(mode="after")
    def _readable(self) -> Self:
        _casts(self)
        return self


def _expand(entries: Any, info: ValidationInfo) -> Any:
    """A name stands for a table with that file, and a pattern for every file that it matches."""
    folder = Path((info.context or {}).get("folder", "."))
    tables = []
    for entry in entries if isinstance(entries, tuple | list) else [entries]:
        table = {"file": entry} if isinstance(entry, str | Path) else entry
        name = str(table.get("file")) if isinstance(table, dict) else ""
        if not set(name) & set("*?") or (folder / name).exists():
            tables.append(table)
        elif matches := glob.glob(str(Path(name).expanduser()), root_dir=folder):  # noqa: PTH207
            tables.extend(table | {"file": match} for match in sorted(matches))
        else:
            raise ValueError(f"no file in {folder} matches {name!r}")
    if not tables:
        raise ValueError("give at least one file")
    return tuple(tables)


CastFiles = Annotated[tuple[CastFile, ...], BeforeValidator(_expand)]


def read_cast(
    path: str | Path,
    columns: Mapping[str, str | int] | Sequence[str] | None = None,
    latitude: float | None = None,
    profile: int | None = None,
) -> "xr.DataArray":
    """Sound speed over depth, from delimited text, Sea-Bird .cnv, CastAway or Argo netCDF.

    `columns` names the columns of a text file whose headings do not, by heading or counting from
    1: {"depth": 4, "sound_speed": 3}. `profile` picks one, from 0, of an Argo file's several.
    """
    import xarray as xr

    try:
        given = {"file": path, "columns": columns, "latitude": latitude}
        casts = _casts(CastFile.model_validate(given))
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"][:2]))
        cause = first.get("ctx", {}).get("error") or f"{key} = {first['input']!r}: {first['msg']}"
        raise InputError(str(cause)) from None
    if (profile is None and len(casts) > 1) or (profile or 0) not in range(len(casts)):
        raise InputError(
            f"{path} holds {len(casts)} usable profiles. Give profile, from 0 to {len(casts) - 1}."
        )
    depth, speed = casts[profile or 0]
    coordinates = {"depth": ("depth", depth.copy(), {"units": "m", "long_name": "depth"})}
    attrs = {"units": "m/s", "long_name": "sound speed"}
    return xr.DataArray(speed.copy(), coordinates, ["depth"], "sound_speed", attrs)


@lru_cache(maxsize=4096)
def _casts(cast: CastFile) -> list[tuple[Array, Array]]:
    content = cast.file.content
    try:
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is over the limit of {MAX_BYTES >> 20} MiB. Average it in bins")
        is_netcdf = content.startswith(SIGNATURES)
        records = read_argo(content) if is_netcdf else [read_text(content, cast.columns)]
        usable = []
        for record in records:
            with suppress(ValueError):  # a float's file may hold cycles that are flagged whole
                usable.append(record.profile(cast.latitude))
        return usable or [records[0].profile(cast.latitude)]
    except ValueError as error:
        raise ValueError(f"{cast.file.name} cannot be read as a cast: {error}.") from None


@lru_cache(maxsize=16)
def profile_of(files: tuple[CastFile, ...]) -> Profile:
    """The casts' mean, and all their empirical orthogonal functions: draws share their covariance.

    Casts are brought to common depths, which are densest where they were sampled most.
    """
    casts = [(cast.file.name, *rows) for cast in files for rows in _casts(cast)]
    depth = np.unique(np.concatenate([depths for _, depths, _ in casts]))
    depth = depth[np.linspace(0, len(depth) - 1, min(len(depth), MAX_DEPTHS)).round().astype(int)]
    speeds = np.array([extend(depths, speed, depth) for _, depths, speed in casts])
    mean = speeds.mean(axis=0)
    _, sizes, shapes = np.linalg.svd(speeds - mean, full_matrices=False)
    kept = sizes > 1e-6
    shapes = signed(shapes[kept] * sizes[kept, None]) / np.sqrt(max(len(casts) - 1, 1))
    extents = tuple((f"ocean.casts ({name})", d[0], d[-1]) for name, d, _ in casts)
    return Profile(depth, mean, extents, shapes=shapes if kept.any() else None)
