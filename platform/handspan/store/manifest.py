"""The manifest of one version of a dataset. It is written last: without it the version does not exist."""

import json
from collections import Counter
from dataclasses import asdict, dataclass

from handcore.errors import InputError
from handcore.sample import SPLITS
from handspan.source import Origin

FORMAT_VERSION = 1


@dataclass(frozen=True)
class File:
    path: str  # within the dataset's folder
    split: str
    row_groups: list[int]  # rows in each
    sha256: str


@dataclass(frozen=True)
class Manifest:
    origin: Origin
    created: str
    content_hash: str
    files: list[File]
    groups: dict[str, list[str]]  # the leakage groups of each split
    skipped: dict[str, int]  # by reason

    @property
    def counts(self) -> dict[str, int]:
        rows: Counter[str] = Counter()
        for file in self.files:
            rows[file.split] += sum(file.row_groups)
        return {split: rows[split] for split in SPLITS if rows[split]}

    def encode(self) -> bytes:
        return json.dumps({"format_version": FORMAT_VERSION, "counts": self.counts, **asdict(self)}).encode()

    @classmethod
    def decode(cls, data: bytes, where: str) -> "Manifest":
        try:
            values = json.loads(data)
            if values.pop("format_version") > FORMAT_VERSION:
                raise ValueError("a newer Handspan wrote it; upgrade")
            del values["counts"]
            parts = {"origin": Origin(**values["origin"]), "files": [File(**file) for file in values["files"]]}
            return cls(**values | parts)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"the manifest {where} cannot be read: {error}") from error
