"""Readers turn a download into samples in Handspan's convention. A new dataset is one file and one line."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, cast

from handcore.errors import InputError, choices
from handdata.items import Item, Origin, Skip
from handnets import plugins

FORMATS = (
    *("rhd", "freihand", "ho3d", "stb", "mhp", "interhand", "dexter", "fpha", "dexycb", "hint", "assemblyhands"),
    *("coco", "yolo", "table", "empty"),
)


class Reader(Protocol):
    """A module. If it has `SUBSETS`, a tuple of names, its `read` also takes one of those as `subset`."""

    ORIGIN: Origin

    def read(self, source: Path, **options: Any) -> Iterator[Item | Skip]:
        """Labels only, each track's frames together and in order."""


def reader_for(name: str) -> Reader:
    if name.lower() in FORMATS:
        return cast(Reader, import_module(f"{__name__}.{name.lower()}"))
    if not (provider := plugins.provider_of(plugins.READERS, name)):
        known = (*FORMATS, "synthetic", *plugins.names(plugins.READERS))
        raise InputError(f"there is no format '{name}'. {choices(name, known)}")
    if not plugins.is_reader(reader := provider.load()):
        raise InputError(f"the format '{name}' of {provider} must have ORIGIN, an Origin, and read(source)")
    return cast(Reader, reader)


def items_of(reader: Reader, source: Path, subset: str | None = None) -> Iterator[Item | Skip]:
    if subset is None:
        return reader.read(source)
    subsets = {name.lower(): name for name in getattr(reader, "SUBSETS", ())}
    if subset.lower() not in subsets:
        has = choices(subset, subsets) if subsets else "It has none."
        raise InputError(f"the format {reader.ORIGIN.format} has no subset '{subset}'. {has}")
    return reader.read(source, subset=subsets[subset.lower()])
