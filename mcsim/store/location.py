"""Where a store lives: a folder, or an s3:// URL. Either is a flat map from keys to bytes."""

import errno
import os
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mcsim.errors import InputError

TEMPORARY_SUFFIX = ".partial"


@dataclass(frozen=True)
class Location(ABC):
    """It pickles as its URL alone. Each worker opens it with its own credentials."""

    url: str

    def __str__(self) -> str:
        return self.url

    @abstractmethod
    def get(self, key: str) -> bytes | None: ...

    @abstractmethod
    def put(self, key: str, content: bytes, *, replace: bool = True) -> None:
        """Readers see all of it or none. Without `replace`, the first writer wins."""

    @abstractmethod
    def keys(self, folder: str = "") -> Iterator[str]:
        """Every key below `folder`."""

    @abstractmethod
    def delete(self, folder: str) -> None:
        """Remove a key, or every key below a folder."""

    def sync(self, keys: Iterable[str]) -> None:  # noqa: B027
        """Return once `keys` would survive a power cut."""

    def free_bytes(self) -> float:
        return float("inf")


def locate(store: str | Path | Location) -> Location:
    if isinstance(store, Location):
        return store
    scheme, separator, rest = str(store).partition("://")
    if not separator:
        path = Path(store).expanduser().absolute()
        if not (existing := next(p for p in (path, *path.parents) if p.exists())).is_dir():
            raise InputError(f"{existing} is not a folder, so it cannot be or hold a store")
        return Folder(str(path))
    if scheme != "s3":
        raise InputError(f"a store is a folder or an s3:// URL, not {scheme}://")
    if "@" in rest or "?" in rest:
        raise InputError(
            "a store's URL cannot hold credentials or options, since it reaches tasks and logs. "
            "Write s3://bucket/name.zarr, and give the rest through the usual AWS settings."
        )
    from mcsim.store.bucket import Bucket

    return Bucket(f"s3://{rest.strip('/')}")


class Folder(Location):
    def get(self, key: str) -> bytes | None:
        try:
            return Path(self.url, key).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def put(self, key: str, content: bytes, *, replace: bool = True) -> None:
        try:
            self._put(Path(self.url, key), content, replace)
        except FileNotFoundError:  # another run, as it finished, swept the temporary file away
            self._put(Path(self.url, key), content, replace)

    def keys(self, folder: str = "") -> Iterator[str]:
        for parent, _, names in os.walk(Path(self.url, folder)):
            prefix = Path(parent).relative_to(self.url).as_posix()
            yield from (name if prefix == "." else f"{prefix}/{name}" for name in names)

    def delete(self, folder: str) -> None:
        path = Path(self.url, folder)
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)

    def sync(self, keys: Iterable[str]) -> None:
        files = [Path(self.url, key) for key in keys]
        with ThreadPoolExecutor(16) as pool:  # concurrent flushes share the journal's commits
            list(pool.map(_flush, [*files, *{file.parent for file in files}]))

    def free_bytes(self) -> float:
        path = Path(self.url)
        return shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free

    def _put(self, path: Path, content: bytes, replace: bool) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary = path.with_name(f"{path.name}.{uuid.uuid4().hex}{TEMPORARY_SUFFIX}")
        try:
            temporary.write_bytes(content)
            if replace:
                temporary.replace(path)
                return
            _flush(temporary)
            try:
                os.link(temporary, path)
            except OSError as error:  # exFAT and SMB have no hard links
                if error.errno != errno.EEXIST and not path.exists():
                    temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    with suppress(FileNotFoundError, PermissionError):  # Windows cannot open a folder
        descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # some network filesystems do not sync folders
                raise
        finally:
            os.close(descriptor)
