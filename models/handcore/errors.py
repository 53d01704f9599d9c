"""The two errors that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Input that cannot be used. The message names the file or key, the cause and the mend."""


class RunError(RuntimeError):
    """Work that stopped for a reason other than its input."""


def choices(wrong: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of `known`, and all of them."""
    names = sorted(known)
    nearest = get_close_matches(wrong, names, n=1)
    guess = f"Did you mean '{nearest[0]}'? " if nearest else ""
    return f"{guess}Known: {', '.join(names) or 'none'}."
