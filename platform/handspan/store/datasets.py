"""Finding dataset versions in storage, and publishing new ones.

datasets/NAME/versions/N.json is a manifest; datasets/NAME/data/TOKEN/ holds the files of one ingest.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from handcore.errors import InputError, choices
from handdata.sample import split_named
from handspan.env.location import Location, checked_name
from handspan.store.manifest import Manifest
from handspan.store.reading import RowGroup


@dataclass(frozen=True)
class Reference:
    """NAME[@VERSION][:SPLIT]"""

    name: str
    version: int | None = None
    split: str | None = None

    def __str__(self) -> str:
        return (
            self.name + ("" if self.version is None else f"@{self.version}") + (f":{self.split}" if self.split else "")
        )

    @classmethod
    def parse(cls, text: str) -> "Reference":
        match = re.fullmatch(r"([^@:]+)(?:@[vV]?([0-9]+))?(?::([^@:]+))?", text.strip())
        if not match:
            raise InputError(f"'{text}' does not name a dataset: write NAME[@VERSION][:SPLIT]")
        name, version, split = match.groups()
        return cls(
            checked_name(name, "the dataset name"), int(version) if version else None, split and split_named(split)
        )


@dataclass(frozen=True)
class Dataset:
    """One version of a dataset, whole or narrowed to a split."""

    name: str
    version: int
    folder: Location
    manifest: Manifest
    split: str | None = None

    def __str__(self) -> str:
        return str(Reference(self.name, self.version, self.split))

    @property
    def row_groups(self) -> list[RowGroup]:
        return [
            RowGroup(self.folder, file.path, index, rows)
            for file in self.manifest.files
            if self.split in (None, file.split)
            for index, rows in enumerate(file.row_groups)
        ]

    @property
    def rows(self) -> int:
        return sum(rows for split, rows in self.manifest.counts.items() if self.split in (None, split))

    @property
    def groups(self) -> set[str]:
        return {name for split, names in self.manifest.groups.items() if self.split in (None, split) for name in names}


@dataclass(frozen=True)
class Store:
    storage: Location

    def folder(self, name: str) -> Location:
        return self.storage / "datasets" / checked_name(name, "the dataset name")

    def names(self) -> list[str]:
        return [name for name in (self.storage / "datasets").names() if self.versions(name)]

    def versions(self, name: str) -> list[int]:
        files = (self.storage / "datasets" / name / "versions").names()
        return sorted(int(file.removesuffix(".json")) for file in files if re.fullmatch(r"[0-9]+\.json", file))

    def open(self, text: str, prefer: Sequence[str] = ()) -> Dataset:
        """The dataset that `text` names. With no split in it, the first of `prefer` that exists, else all."""
        wanted = Reference.parse(text)
        name, versions = wanted.name, self.versions(wanted.name)
        if not versions:
            raise InputError(
                f"there is no dataset '{name}' in {self.storage}. {choices(name, self.names())} "
                f"Add it with `handspan ingest FORMAT SOURCE --name {name}`."
            )
        version = versions[-1] if wanted.version is None else wanted.version
        folder = self.folder(name)
        if (manifest := Manifest.read(folder, f"versions/{version}.json")) is None:
            raise InputError(f"dataset '{name}' has no version {version}; it has {', '.join(map(str, versions))}")
        allowed = [wanted.split] if wanted.split else prefer
        split = next((split for split in allowed if split in manifest.counts), None)
        if allowed and split is None:
            has = ", ".join(f"{name}:{split}" for split in manifest.counts)
            raise InputError(
                f"dataset '{name}' has no {allowed[0]} split, only {has}. "
                f"Name one of those, or ingest it with --split {allowed[0]}."
            )
        return Dataset(name, version, folder, manifest, split)

    def publish(self, name: str, manifest: Manifest) -> Dataset:
        """Makes `manifest` the next version. Two ingests at once get a version each."""
        version = max(self.versions(name), default=0) + 1
        while not self.folder(name).create(f"versions/{version}.json", manifest.encode()):
            version += 1
        return Dataset(name, version, self.folder(name), manifest)
