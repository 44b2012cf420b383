"""Loading a user's function, and packing it for workers that do not have its file."""

import importlib
import pickle
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
from pydantic import ValidationInfo
from pydantic_core import core_schema

from mcsim.detectors.fingerprint import fingerprint, is_users_module
from mcsim.errors import suggest
from mcsim.parameters import InputFile, written_as_name


@dataclass(frozen=True)
class UserFunction:
    """A callable, pickled together with the user's own modules that it needs."""

    name: str
    sha256: str
    """Of its source and of the values that it uses."""
    payload: bytes = field(repr=False)

    def load(self) -> Callable[..., Any]:
        return _unpickle(self)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return written_as_name(_validate, lambda own: own.name)


def describe_failure(error: BaseException) -> str:
    """An exception of the user's code, with the last line of theirs that it passed."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    frames = [frame for frame in frames if not frame.filename.startswith("<frozen")]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    where = f" (in {own[-1].name}, line {own[-1].lineno})" if own else ""
    return f"raised {type(error).__name__}: {error}{where}"


def _validate(value: Any, info: ValidationInfo) -> UserFunction:
    if isinstance(value, UserFunction):
        return value
    context = {} if info.context is None else info.context
    known = context.setdefault("functions", {})
    key = value if isinstance(value, str) else id(value)
    if key not in known:
        function = _find(value, context) if isinstance(value, str) else value
        if not callable(function):
            raise ValueError('must name a function, as "my_detector.py:score" or "module:name"')
        digest = fingerprint(function)
        name = getattr(function, "__qualname__", type(function).__name__)
        name = value if isinstance(value, str) else f"<{name} {digest[:16]}>"
        known[key] = UserFunction(name, digest, _pickle(function))
    return known[key]


def _find(reference: str, context: dict[str, Any]) -> Any:
    home, _, name = reference.rpartition(":")
    if not home:
        return None
    file = InputFile.read(home, context) if home.endswith(".py") else None
    with _importable(file.path.parent if file else context.get("folder", Path()).absolute()):
        try:
            if file is None:
                module = importlib.import_module(home)
            else:
                # A copy of its own, so that an edited file is never taken from a cache.
                module = ModuleType("__main__." + file.path.stem)
                module.__file__ = str(file.path)
                with _registered(module):
                    exec(compile(file.content, file.path, "exec"), vars(module))
        except (Exception, SystemExit) as error:
            raise ValueError(f"loading {home} {describe_failure(error)}") from None
    if not hasattr(module, name):
        names = [key for key, item in vars(module).items() if callable(item)]
        raise ValueError(f"{home} has no {name!r}. {suggest(name, names)}")
    return getattr(module, name)


@contextmanager
def _importable(folder: Path) -> Iterator[None]:
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(folder))


@contextmanager
def _registered(module: ModuleType) -> Iterator[None]:
    """Dataclasses look their module up while it runs. Afterwards it must pickle by value."""
    sys.modules[module.__name__] = module
    try:
        yield
    finally:
        del sys.modules[module.__name__]


def _pickle(function: Callable[..., Any]) -> bytes:
    own = {module for module in list(sys.modules.values()) if is_users_module(module)}
    registered = cloudpickle.list_registry_pickle_by_value()
    own = {m for m in own if m.__name__ in sys.modules and m.__name__ not in registered}
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(function)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise ValueError(f"cannot be sent to workers: {error}") from None
    finally:
        for module in own:
            if module.__name__ in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.unregister_pickle_by_value(module)


@lru_cache(maxsize=16)
def _unpickle(function: UserFunction) -> Callable[..., Any]:
    return pickle.loads(function.payload)
