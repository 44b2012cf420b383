"""Argo's netCDF profile files."""

from typing import Any

import numpy as np

from mcsim.arrays import Array
from mcsim.ocean.casts.record import Record

SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
VARIABLES = {"pressure": "PRES", "temperature": "TEMP", "salinity": "PSAL"}
USABLE = [b"0", b"1", b"2", b"5", b"8"]  # unchecked, good, probably good, changed, estimated


def read_argo(content: bytes) -> list[Record]:
    """Each primary profile: adjusted values where the file has them, less the flagged ones."""
    import netCDF4

    try:
        # The library reads a header in blocks, and fails if the last would pass the end.
        with netCDF4.Dataset("cast", memory=content + bytes(4096)) as file:
            file.set_auto_chartostring(False)
            if not {"PRES", "PRES_QC", "DATA_MODE", "LATITUDE"} <= set(file.variables):
                raise ValueError(
                    "it is netCDF but no core Argo profile, which has PRES, PRES_QC and DATA_MODE. "
                    "Save its depths and sound speeds as CSV"
                )
            return [_record(file, index) for index in _primary(file)]
    except (OSError, RuntimeError, IndexError) as error:
        raise ValueError(f"it is damaged or cut short ({error})") from None


def _primary(file: Any) -> list[int]:
    every = list(range(len(file["DATA_MODE"])))
    if "VERTICAL_SAMPLING_SCHEME" not in file.variables:
        return every
    schemes = np.ma.filled(file["VERTICAL_SAMPLING_SCHEME"][:], b" ")
    return [i for i in every if schemes[i].tobytes().startswith(b"Primary")] or every


def _record(file: Any, index: int) -> Record:
    suffix = "_ADJUSTED" if np.ma.filled(file["DATA_MODE"][:], b" ")[index] in b"AD" else ""

    def values(name: str) -> Array:
        usable = np.isin(np.ma.filled(file[f"{name}_QC"][index], b" "), USABLE)
        return np.where(usable, np.ma.filled(file[name][index].astype(float), np.nan), np.nan)

    present = {key: name for key, name in VARIABLES.items() if name in file.variables}
    latitude = float(np.ma.filled(file["LATITUDE"][:], np.nan)[index])
    columns = {key: values(name + suffix) for key, name in present.items()}
    return Record(columns, latitude if abs(latitude) <= 90 else None)
