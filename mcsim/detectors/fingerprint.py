"""A hash of what a user's function does, stable from one Python process to the next."""

import hashlib
import inspect
import os
import pickle
import site
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np


def fingerprint(function: Any) -> str:
    """Covers its code, and that of the user's functions and the values which it refers to."""
    digest = hashlib.sha256()
    # Its own code counts even if it is installed.
    for piece in _pieces([function, getattr(function, "__code__", None)], {}):
        digest.update(f"{len(piece)}:{piece}".encode())
    return digest.hexdigest()


def is_users_module(module: Any) -> bool:
    """Python source that is not installed, so that workers may lack it."""
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return isinstance(file, str) and file.endswith(".py") and not _is_installed(file)


def _is_installed(file: str) -> bool:
    return file.startswith((*_library_folders(), "<frozen"))


@cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(folder + os.sep for folder in [*folders, str(Path(__file__).parents[1])])


def _pieces(value: Any, seen: dict[int, tuple[int, Any]]) -> Iterator[str]:
    if isinstance(value, str | bytes | int | float | complex | None):
        yield repr(value)
    elif id(value) in seen:
        yield f"as at {seen[id(value)][0]}"
    else:
        if not isinstance(value, tuple):  # whether equal tuples are one object is chance
            seen[id(value)] = len(seen), value  # kept alive, or its id could be used again
        parts = _parts(value)
        yield f"{len(parts)} parts"
        for part in parts:
            yield from _pieces(part, seen)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, ModuleType):
        return [value.__name__]
    if isinstance(value, FunctionType) and not _is_installed(value.__code__.co_filename):
        return _function_parts(value)
    if hasattr(value, "__wrapped__"):  # behind functools.cache or numba.njit
        return [value.__wrapped__]
    if isinstance(value, FunctionType):
        return [value.__module__, value.__qualname__, *_held(value)]
    if isinstance(value, type):
        public = {k: v for k, v in vars(value).items() if inspect.isfunction(v) or k[0] != "_"}
        installed = _is_installed(getattr(inspect.getmodule(value), "__file__", None) or "")
        builtin = value.__module__ == "builtins"
        return [value.__qualname__, *([] if installed or builtin else [public, value.__bases__])]
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).digest()]
    if isinstance(value, property):
        return [value.fget]
    with suppress(TypeError, pickle.PicklingError):
        state = value.__reduce_ex__(2)
        return (
            [state]
            if isinstance(state, str)
            else [type(value), *state[1:3], *(list(items or ()) for items in state[3:5])]
        )
    return [type(value)]


def _function_parts(function: FunctionType) -> list[Any]:
    names = sorted(set(_names(function.__code__)))
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    used += _held(function)
    modules = [module for module in used if is_users_module(module)]
    used += [vars(module)[name] for module in modules for name in names if name in vars(module)]
    return [function.__code__, used]


def _held(function: FunctionType) -> list[Any]:
    """What tells apart two functions that one factory made."""
    values = [function.__defaults__, function.__kwdefaults__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            values.append(cell.cell_contents)
    return values


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
