"""Reading labels: a Raven selection table, an Audacity track, or the CSV that `detect` writes."""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from mcsim.arrays import Array
from mcsim.errors import InputError

MAX_BYTES = 2**29

_COLUMNS = {
    "begin": ("begintimes", "begintime", "begins", "begin", "starttime", "starts", "start"),
    "end": ("endtimes", "endtime", "ends", "end", "stop"),
    "offset": ("fileoffsets", "fileoffset"),
    "file": ("beginpath", "beginfile", "file"),
    "selection": ("selection",),
}
_FORMS = (
    "Labels are a Raven table with 'Begin Time (s)' and 'End Time (s)', a CSV with 'begin' and "
    "'end', or an Audacity track of begin, end and text; all in UTF-8."
)

Spans = dict[str, list[tuple[float, float]]]
"""(begin, end) by the name of their recording, or by "" if the table names none."""


def labels_for(path: str | Path, recordings: Sequence[Path]) -> tuple[list[Array], list[str]]:
    """Each recording's labels as (label, 2) in seconds, and notes on those that belong to none."""
    spans = read_labels(Path(path).expanduser())
    if "" in spans and len(recordings) > 1:
        raise InputError(
            f"{path} does not say which of the {len(recordings)} recordings a label belongs to. "
            "Add Raven's 'Begin File' and 'File Offset (s)' columns, or give one recording."
        )
    by_stem = defaultdict(list)
    for index, recording in enumerate(recordings):
        by_stem[recording.stem.lower()].append(index)
    found: list[list[tuple[float, float]]] = [[] for _ in recordings]
    strays = []
    for name, labels in spans.items():
        named = PurePosixPath(name.replace("\\", "/").lower())
        unnamed = not name or recordings[0] == Path()
        candidates = [0] if unnamed and len(spans) == 1 else by_stem[named.stem]
        agreement = [_shared_tail(named, recordings[index]) for index in candidates]
        if not candidates:
            strays.append(name)
        elif agreement.count(max(agreement)) > 1:
            raise InputError(f"{path}: several recordings are called {name}. Give 'Begin Path'.")
        else:
            found[candidates[np.argmax(agreement)]] += labels
    notes = [] if spans else [f"{path} holds no labels, so every event counts as false."]
    if strays:
        count = sum(len(spans[name]) for name in strays)
        notes = [f"{path}: left out {count} labels of other recordings, such as {strays[0]}."]
    return [np.array(sorted(labels)).reshape(-1, 2) for labels in found], notes


def read_labels(path: Path) -> Spans:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of 512 MiB for labels.")
        lines = path.read_text("utf-8-sig", errors="replace").splitlines()
        for number, line in enumerate(lines):
            for separator in "\t;,":
                cells = next(csv.reader([line], delimiter=separator))
                if columns := _header(cells):
                    width = len(cells) if separator == "," else math.inf
                    return _table(path, _rows(lines, number + 1, separator), columns, width)
                if len(cells) > 1 and not math.isnan(_number(cells[0]) + _number(cells[1])):
                    return _track(path, lines, number, separator)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}. {_FORMS}") from None
    if any(line.strip() for line in lines):
        raise InputError(f"{path} holds no labels that can be read. {_FORMS}")
    return {}


def _header(cells: list[str]) -> dict[str, int]:
    names = [re.sub("[^a-z]", "", cell.lower()) for cell in cells]
    columns = {
        role: names.index(name)
        for role, spellings in _COLUMNS.items()
        for name in reversed(spellings)
        if name in names
    }
    if "begin" not in columns or "end" not in columns:
        return {}
    if "file" in columns and names[columns["file"]] == "file":  # its times count from each file
        columns.setdefault("offset", columns["begin"])
    return columns


def _rows(lines: list[str], first: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Line numbers and cells. Each line stands alone: an annotation may hold a stray quote."""
    for number, line in enumerate(lines[first:], first + 1):
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
        if any(cells):
            yield number, cells


def _track(path: Path, lines: list[str], first: int, separator: str) -> Spans:
    if separator != "\t":  # without a header, "1,5" may be one number or two
        raise InputError(f"{path}, line {first + 1}: no header, and no tabs. {_FORMS}")
    if above := [line for line in lines[:first] if line.strip().count("\t") > 0]:
        raise InputError(f"{path}: the columns {above[-1].split(chr(9))} are not known. {_FORMS}")
    rows = (row for row in _rows(lines, first, separator) if row[1][0] != "\\")
    return _table(path, rows, {"begin": 0, "end": 1}, math.inf)


def _table(
    path: Path, rows: Iterator[tuple[int, list[str]]], columns: dict[str, int], width: float
) -> Spans:
    spans: Spans = defaultdict(list)
    seen = set()
    for number, cells in rows:
        row = {role: cells[at] if at < len(cells) else "" for role, at in columns.items()}
        if row["begin"][:1].isalpha() and _header(cells):
            continue  # tables joined end to end
        if len(cells) > width and cells[-1]:
            raise InputError(
                f"{path}, line {number} has more cells than the header. Decimal commas?"
            )
        begin, end, offset = (_number(row.get(k, row["begin"])) for k in ("begin", "end", "offset"))
        if not (begin <= end < math.inf and 0 <= offset < math.inf):
            times = ", ".join(f"{k} {row[k]!r}" for k in ("begin", "end", "offset") if k in row)
            raise InputError(f"{path}, line {number}: {times} are not seconds in rising order.")
        name = row.get("file", "")
        view_of = (row.get("selection", number), name, begin, end)  # Raven lists each view
        if view_of not in seen:
            seen.add(view_of)
            spans[name].append((offset, offset + (end - begin)))
    if len(spans) > 1 and "offset" not in columns:
        raise InputError(
            f"{path} names several recordings, but 'Begin Time (s)' may count from the first or "
            "from each. Add the column 'File Offset (s)'."
        )
    return dict(spans)


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def _shared_tail(named: PurePosixPath, recording: Path) -> int:
    own = [part.lower() for part in recording.absolute().parts]
    same = [a == b for a, b in zip(reversed(named.parts), reversed(own), strict=False)]
    return [*same, False].index(False)
