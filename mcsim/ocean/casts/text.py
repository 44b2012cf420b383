"""Casts saved as text: delimited tables, CastAway exports and Sea-Bird .cnv files."""

import csv
import re
from contextlib import suppress

import numpy as np

from mcsim.arrays import Array
from mcsim.errors import suggest
from mcsim.ocean.casts.columns import Columns, convert, find_quantities, flag_columns, words
from mcsim.ocean.casts.record import Record

BAD_FLAGS = (3, 4, 9)  # doubtful, bad and missing, to Argo, WOCE and QARTOD alike
SEABIRD_BAD = -9.99e-29
NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
SPACED_THOUSANDS = re.compile(r"(?<=\d)[\xa0\u202f']\b(?=\d{3})")
MISSING = re.compile(r"|-+|\.|nan|n/?a|#n/a|null|none", re.IGNORECASE)
SAMPLE = 2000  # lines in which the heading and the separator are sought

Row = tuple[int, list[str]]  # a line's number, and its cells


def read_text(content: bytes, columns: Columns | None) -> Record:
    if b"\0" in content:
        raise ValueError("it is neither netCDF nor UTF-8 text. Save it as CSV, or as an ASCII .cnv")
    text = "\n".join(content.decode("utf-8-sig", "replace").splitlines())
    named = {key: column for key, column in columns or () if column is not None}
    headings, rows = _seabird(text) if "*END*" in text else _delimited(text, named)
    found = _choose(headings, rows, named)
    flags = {quantity: flag_columns(headings, quantity) for quantity in found}
    numbers = _numbers(rows, list(found.values()), len(headings))
    values = {}
    for (quantity, index), column in zip(found.items(), numbers, strict=True):
        column[column == SEABIRD_BAD] = np.nan
        for flag in flags[quantity]:
            column[[_is_bad(cells[flag : flag + 1]) for _, cells in rows]] = np.nan
        values[quantity] = convert(column, quantity, "".join(headings[index : index + 1]))
    return Record(values, _latitude(text))


def _seabird(text: str) -> tuple[list[str], list[Row]]:
    """Its headings are like "prdM: Pressure, Strain Gauge [db]"."""
    head, _, body = text.partition("*END*")
    names = re.findall(
        r"^# name \d+ = [^:]*: *([^,\[\r\n]*)[^\[\r\n]*(\[.*\])?", head, re.MULTILINE
    )
    lines = enumerate(body.splitlines(), head.count("\n") + 1)
    return [" ".join(name) for name in names], [(n, s.split()) for n, s in lines if s.strip()]


def _delimited(text: str, named: dict[str, str | int]) -> tuple[list[str], list[Row]]:
    lines = text.splitlines()

    def fit(separator: str) -> int:
        cells = (cell for line in lines[-SAMPLE:] for cell in _split(line, separator) if cell)
        return sum(1 if NUMBER.fullmatch(cell) else -1 for cell in cells)

    separator = max((mark for mark in "\t;|, " if mark in text), key=fit, default=",")
    rows = [(n, cells) for n, line in enumerate(lines, 1) if any(cells := _split(line, separator))]
    wanted = {words(column) for column in named.values() if isinstance(column, str)}
    heading = None
    for index, (_, cells) in enumerate(rows[:SAMPLE]):
        if heading is not None and _is_data(cells):
            break
        found = set(find_quantities(cells))
        vertical = found & {"depth", "pressure"}
        if wanted <= set(map(words, cells)) if wanted else vertical and found - vertical:
            heading = index
    if heading is None:
        first = next((i for i, (_, cells) in enumerate(rows) if _is_data(cells)), 0)
        return (rows[first - 1][1] if first else []), rows[first:]
    headings, rows = rows[heading][1], rows[heading + 1 :]
    if rows and not _is_data(rows[0][1]) and sum(map(bool, rows[0][1])) > 1:  # a row of units
        units = [unit.strip("()[]") for unit in rows[0][1]] + [""] * len(headings)
        headings = [f"{name} ({unit})" for name, unit in zip(headings, units, strict=False)]
    return headings, rows


def _split(line: str, separator: str) -> list[str]:
    if line.lstrip().startswith(("%", "#")):  # a heading may be a comment, but no row is
        line = "" if re.match(r"\W*\d", line) else line.lstrip("%# ")
    if separator != " ":
        line = SPACED_THOUSANDS.sub("", line)
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]
    line = re.sub(r"(?i)\b(sound|speed of) (?=speed|vel|sound)", r"\1_", line)
    cells = re.findall(r'"[^"]*"|[(\[][^)\]]*[)\]]|[^\s(\[]+(?: ?[(\[][^)\]]*[)\]])?', line)
    return [cell.strip('"') for cell in cells]


def _is_data(cells: list[str]) -> bool:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > 1


def _choose(headings: list[str], rows: list[Row], named: dict[str, str | int]) -> dict[str, int]:
    """The columns that are needed. Those the user names come before those that are found."""
    if not rows:
        raise ValueError("it has no rows of numbers")
    found, names = find_quantities(headings), [words(heading) for heading in headings]
    for quantity, column in named.items():
        if isinstance(column, str) and words(column) not in names:
            raise ValueError(f"it has no column {column!r}. {suggest(column, headings)[:-1]}")
        found[quantity] = names.index(words(column)) if isinstance(column, str) else column - 1
    if "pressure" in named and "depth" not in named:
        found.pop("depth", None)
    if {"temperature", "salinity"} <= set(named) and "sound_speed" not in named:
        found.pop("sound_speed", None)
    vertical = next((quantity for quantity in ("depth", "pressure") if quantity in found), None)
    if vertical is None or not found.keys() & {"sound_speed", "temperature"}:
        shown = f"the headings {', '.join(headings)[:200]!r}" if headings else "no headings"
        raise ValueError(
            f"it has {shown}, so its columns of depth and sound speed are not known. Name them, "
            "by heading or counting from 1, like columns = { depth = 1, sound_speed = 2 }. Its "
            f"first row is {', '.join(rows[0][1])[:200]!r}"
        )
    salt = "salinity" if "salinity" in found or "sound_speed" in found else "conductivity"
    needed = (vertical, "sound_speed" if "sound_speed" in found else "temperature", salt)
    return {quantity: found[quantity] for quantity in needed if quantity in found}


def _numbers(rows: list[Row], indices: list[int], width: int) -> Array:
    """(column, row). Lines of text between the rows are NaN; text within a row is an error."""
    picked = [[cells[i] if i < len(cells) else "" for i in indices] for _, cells in rows]
    marked = (cell for cells in picked for cell in cells if "," in cell and NUMBER.fullmatch(cell))
    decimal = "." if all(_grouped(",").fullmatch(cell) for cell in marked) else ","
    grouping = "," if decimal == "." else "."
    grouped = _grouped(grouping)
    values = np.full((len(rows), len(indices)), np.nan)
    for (number, whole), cells, out in zip(rows, picked, values, strict=True):
        if not any(NUMBER.fullmatch(cell) for cell in cells):
            continue
        if width and any(whole[width:]):
            raise ValueError(
                f"line {number} has {len(whole)} values under {width} headings. With decimal "
                "commas, separate the columns by semicolons"
            )
        for place, cell in enumerate(cells):
            with suppress(ValueError):
                if grouping not in cell or grouped.fullmatch(cell):
                    out[place] = float(
                        cell.replace(grouping, "").replace(",", ".").replace("−", "-")
                    )
                    continue
            if not MISSING.fullmatch(cell):
                raise ValueError(
                    f"line {number} has {cell[:40]!r} in column {indices[place] + 1}, counting "
                    f"from 1, where a number like 12{decimal}5 is expected"
                )
    return values.T


def _grouped(mark: str) -> re.Pattern[str]:
    """A number whose thousands are set off by `mark`."""
    return re.compile(rf"[-+−]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([^\d{mark}]\d*)?")


def _is_bad(flag: list[str]) -> bool:
    with suppress(ValueError, IndexError):
        return float(flag[0].replace(",", ".")) in (*BAD_FLAGS, SEABIRD_BAD)
    return words("".join(flag)) in ("bad", "fail", "suspect")


def _latitude(text: str) -> float | None:
    """From CastAway's or Sea-Bird's header. Gravity is the same north and south."""
    match = re.search(r"(?i)(?:start|nmea) latitude\W+(\d+(?:\.\d+)?)", text[:50_000])
    return min(float(match[1]), 90) if match else None
