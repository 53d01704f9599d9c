"""The manifest of one version of a dataset. It is written last: without it the version does not exist."""

from collections import Counter
from dataclasses import asdict, dataclass

from handdata.items import Origin
from handdata.sample import SPLITS
from handspan.env.location import Location
from handspan.env.records import encode_record, read_typed_record

FORMAT_VERSION = 2  # 1 does not say who made the labels, and its rows have no capture, pose, time or confidence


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
        # `counts` is for other programs.
        return encode_record({"counts": self.counts, **asdict(self)}, FORMAT_VERSION)

    @classmethod
    def read(cls, folder: Location, name: str) -> "Manifest | None":
        return read_typed_record(cls, folder, name, FORMAT_VERSION)
