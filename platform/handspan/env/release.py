"""Which Handspan this is, and where its code lies."""

from importlib import import_module
from pathlib import Path

__version__ = "0.5.0"
PACKAGES = ("handcore", "handdata", "handnets", "handspan")


def package_folders() -> list[Path]:
    return [Path(import_module(name).__path__[0]) for name in PACKAGES]
