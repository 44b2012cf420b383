"""The shipped scenarios."""

from pathlib import Path

from mcsim.errors import InputError, suggest

_PACKAGE = Path(__file__).parent


def shipped() -> dict[str, Path]:
    """By name. The wheel holds them inside the package, a checkout beside it."""
    paths = (path for home in (_PACKAGE, _PACKAGE.parent) for path in home.glob("scenarios/*.toml"))
    return {path.stem: path for path in sorted(paths)}


def find_scenario(name: str | Path) -> Path:
    """The file at this path, or else the shipped scenario of this name."""
    path, examples = Path(name).expanduser(), shipped()
    if path.exists() and not path.is_dir():
        return path
    if str(name) in examples:
        return examples[str(name)]
    raise InputError(
        f"{name} is neither a file nor a shipped scenario. {suggest(path.stem, examples)}"
    )
