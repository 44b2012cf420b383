"""Many recordings, through Dask."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from distributed import as_completed

from mcsim.arrays import Array
from mcsim.execution import connect
from mcsim.execution.process import one_blas_thread, reuse_freed_memory

if TYPE_CHECKING:
    from mcsim.recordings.survey import Finding, Search

Jobs = Sequence[tuple[Path, Array | None]]


def spread(
    search: "Search", groups: Sequence[Jobs], where: dict[str, Any], advance: Callable[[int], None]
) -> list["Finding"]:
    """One task per group. Workers open the files themselves, where the caller sees them."""
    done = {}
    with connect(**where, most_useful=len(groups)) as client:
        futures = {
            client.submit(_search_from, search, Path.cwd(), group, pure=False): index
            for index, group in enumerate(groups)
        }
        for future in as_completed(futures, loop=client.loop):
            index = futures.pop(future)
            try:
                done[index] = future.result()
            except Exception as error:  # such as a worker that died on one file
                done[index] = [search.failure(path, error) for path, _ in groups[index]]
            advance(len(done[index]))
    return [finding for index in sorted(done) for finding in done[index]]


def _search_from(search: "Search", folder: Path, jobs: Jobs) -> list["Finding"]:
    reuse_freed_memory()
    base = Path() if folder == Path.cwd() else folder
    with one_blas_thread():
        findings = search.in_each([(base / path, labels) for path, labels in jobs])
    return [replace(found, name=str(path)) for found, (path, _) in zip(findings, jobs, strict=True)]
