"""Readers turn a download into samples in Handspan's convention. A new dataset is one file and one line."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from handcore.errors import InputError, choices
from handdata.items import Item, Origin, Skip

FORMATS = (
    "rhd",
    "freihand",
    "ho3d",
    "stb",
    "mhp",
    "interhand",
    "dexter",
    "fpha",
    "coco",
    "yolo",
    "table",
    "empty",
)


class Reader(Protocol):
    """A module of this package."""

    ORIGIN: Origin

    def read(self, source: Path) -> Iterator[Item | Skip]:
        """Labels only, each track's frames together and in order."""


def reader_for(name: str) -> Reader:
    if name.lower() not in FORMATS:
        raise InputError(f"there is no format '{name}'. {choices(name, (*FORMATS, 'synthetic'))}")
    return cast(Reader, import_module(f"{__name__}.{name.lower()}"))
