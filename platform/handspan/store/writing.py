"""Writing one shard of items as Parquet, a file per split."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.parquet as pq

from handdata.items import Item, Skip
from handdata.sample import SPLITS, Row
from handspan.env.location import Location
from handspan.store.manifest import File
from handspan.store.regions import to_row
from handspan.store.schema import SCHEMA, to_table

ROW_GROUP_ROWS = 16
_NAMED_SKIPS = 10


@dataclass
class Tally:
    """What some shards came to."""

    files: list[File] = field(default_factory=list)
    groups: set[tuple[str, str]] = field(default_factory=set)  # (split, group)
    skipped: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[str]] = field(default_factory=dict)  # the first sources skipped for each reason

    def skip(self, skip: Skip) -> None:
        self.skipped[skip.reason] += 1
        self._name(skip.reason, [skip.source])

    def add(self, other: "Tally") -> None:
        self.files += other.files
        self.groups |= other.groups
        self.skipped += other.skipped
        for reason, sources in other.examples.items():
            self._name(reason, sources)

    def _name(self, reason: str, sources: list[str]) -> None:
        self.examples[reason] = [*self.examples.get(reason, ()), *sources][:_NAMED_SKIPS]


def write_shard(items: Sequence[Item], first_id: int, folder: Location, prefix: str) -> Tally:
    tally, rows, pictured = Tally(), [], set()
    for row_id, item in enumerate(items, first_id):
        row = to_row(row_id, item)
        if isinstance(row, Skip):
            tally.skip(row)
        else:
            if row.picture_key in pictured:
                row.picture = None
            pictured.add(row.picture_key)
            rows.append(row)
            tally.groups.add((row.sample.split, row.sample.group))
    for split in SPLITS:
        if of_split := [row for row in rows if row.sample.split == split]:
            tally.files.append(write_file(of_split, folder, f"{prefix}/{split}-{first_id:09d}.parquet"))
    return tally


def write_file(rows: Sequence[Row], folder: Location, path: str) -> File:
    """The rows are of one split."""
    runs = _runs(rows)
    folder.write(path, data := _encode(runs))
    return File(path, rows[0].sample.split, [len(run) for run in runs], hashlib.sha256(data).hexdigest())


def _runs(rows: Sequence[Row]) -> list[list[Row]]:
    """Short runs of consecutive frames of one track, or of rows that have no track."""
    runs: list[list[Row]] = []
    for row in rows:
        now, last = row.sample, runs[-1][-1].sample if runs else None
        continues_track = last and (now.continues_track(last) if now.track else now.track == last.track)
        if continues_track and len(runs[-1]) < ROW_GROUP_ROWS:
            runs[-1].append(row)
        else:
            runs.append([row])
    return runs


def _encode(runs: Sequence[Sequence[Row]]) -> bytes:
    sink = pa.BufferOutputStream()
    # Pictures are compressed already, and statistics would only swell a footer that training reads often.
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    with pq.ParquetWriter(sink, SCHEMA, write_page_checksum=True, **options) as writer:
        for run in runs:
            writer.write_table(to_table(run))
    return sink.getvalue().to_pybytes()
