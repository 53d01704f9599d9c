"""The check that every model's loss weights share. It needs no torch."""

from handcore.errors import InputError


def require_weights(section: object) -> None:
    for name, weight in vars(section).items():
        if not isinstance(weight, str) and not 0 <= weight < float("inf"):
            raise InputError(f"{name} must be zero or more")
