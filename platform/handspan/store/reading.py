"""Reading row groups, the unit that training draws and evaluation shares out."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from handcore.errors import InputError
from handdata.sample import Row
from handdata.sheets import evenly
from handspan.env.location import Location
from handspan.store.schema import LABEL_COLUMNS, to_rows

_THREADS = 16  # hides the latency of object storage


@dataclass(frozen=True, slots=True)
class RowGroup:
    folder: Location
    path: str
    index: int
    rows: int


def by_file(groups: Sequence[RowGroup]) -> list[list[RowGroup]]:
    """Runs of neighbouring groups that share a file."""
    return [list(run) for _, run in groupby(groups, lambda group: (group.folder, group.path))]


def read_rows(groups: Sequence[RowGroup], *, pictures: bool = True) -> list[Row]:
    """The rows of `groups`, in order."""
    with ThreadPoolExecutor(_THREADS) as pool:
        tables = pool.map(lambda run: _read(run, None if pictures else LABEL_COLUMNS), by_file(groups))
        return [row for table in tables for row in to_rows(table)]


def iter_rows(groups: Sequence[RowGroup], *, pictures: bool = True) -> Iterator[Row]:
    """The same, holding one file at a time."""
    for run in by_file(groups):
        yield from read_rows(run, pictures=pictures)


def rows_at(groups: Sequence[RowGroup], places: Sequence[int]) -> list[Row]:
    """The rows at these places among the rows of `groups`."""
    starts = np.cumsum([0, *(group.rows for group in groups)])
    holders = np.searchsorted(starts, places, side="right") - 1
    return [read_rows([groups[at]])[place - starts[at]] for at, place in zip(holders, places, strict=True)]


def spread(groups: Sequence[RowGroup], rows: int) -> list[RowGroup]:
    """Evenly spaced groups that hold about `rows` rows, or all of them if they hold no more."""
    share = min(rows / sum(group.rows for group in groups), 1)
    return [groups[at] for at in evenly(int(np.ceil(share * len(groups))), len(groups))]


@lru_cache(maxsize=128)
def _footer(folder: Location, path: str) -> pq.FileMetaData:
    with folder.open(path) as file:
        return pq.read_metadata(file)


def _read(run: Sequence[RowGroup], columns: list[str] | None) -> pa.Table:
    folder, path = run[0].folder, run[0].path
    try:
        with folder.open(path) as file:
            parquet = pq.ParquetFile(
                file, metadata=_footer(folder, path), pre_buffer=folder.remote, page_checksum_verification=True
            )
            return parquet.read_row_groups([group.index for group in run], columns, use_threads=False)
    except (OSError, pa.ArrowException) as error:
        if str(error).startswith(("AWS Error", "When reading information")):
            raise  # an outage, which is worth retrying
        raise InputError(f"{folder}/{path} is missing or damaged ({error}). Restore it, or ingest again.") from None
