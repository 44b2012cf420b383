"""The two ways in which mcsim fails."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The user's mistake. The message names the value, the cause and the fix."""


class RunError(RuntimeError):
    """Valid input, but the work could not be finished."""


def suggest(word: str, allowed: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest spelling and what is allowed."""
    names = list(allowed)
    nearest = get_close_matches(word.lower(), names, n=1)
    guess = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return f"{guess}Allowed: {', '.join(names)}."
