"""Reading row groups, the unit that training draws and evaluation shares out."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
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
_KEPT_FILES = 512
_SIZED_GROUPS = 4
_LASTING_S3_ERRORS = "ACCESS_DENIED|NO_SUCH_KEY|NO_SUCH_BUCKET"


@dataclass(frozen=True, slots=True)
class RowGroup:
    folder: Location
    path: str
    index: int
    rows: int


def by_file(groups: Sequence[RowGroup]) -> list[list[RowGroup]]:
    """Runs of neighbouring groups that share a file."""
    return [list(run) for _, run in groupby(groups, lambda group: (group.folder, group.path))]


def read_rows(groups: Sequence[RowGroup], *, pictures: bool = True, whole: bool = False) -> list[Row]:
    """The rows of `groups`, in order: with the region round each hand, and if asked any whole picture too."""
    columns = [*LABEL_COLUMNS, *["region"] * pictures, *["picture"] * whole]
    with ThreadPoolExecutor(_THREADS) as pool:
        tables = pool.map(lambda run: _read(run, columns), by_file(groups))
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


def stored_bytes_per_row(groups: Sequence[RowGroup]) -> float:
    """From the footers of a few of the groups."""
    sample, total = [groups[at] for at in evenly(_SIZED_GROUPS, len(groups))], 0
    for group in sample:
        with _parquet(group) as parquet:
            total += parquet.metadata.row_group(group.index).total_byte_size
    return total / sum(group.rows for group in sample)


def is_outage(error: Exception) -> bool:
    """Whether object storage did not answer, which is worth retrying."""
    return isinstance(error, OSError) and "AWS Error" in str(error) and not re.search(_LASTING_S3_ERRORS, str(error))


def _read(run: Sequence[RowGroup], columns: list[str]) -> pa.Table:
    with _parquet(run[0]) as parquet:
        return parquet.read_row_groups([group.index for group in run], columns, use_threads=False)


@contextmanager
def _parquet(group: RowGroup) -> Iterator[pq.ParquetFile]:
    folder, path = group.folder, group.path
    try:
        with nullcontext(_remote_file(folder, path)) if folder.remote else folder.open(path) as file:
            footer = _footer(folder, path)
            yield pq.ParquetFile(file, metadata=footer, pre_buffer=folder.remote, page_checksum_verification=True)
    except (OSError, pa.ArrowException) as error:
        if is_outage(error):
            raise
        raise InputError(f"{folder}/{path} is missing or damaged ({error}). Restore it, or ingest again.") from None


@lru_cache(maxsize=_KEPT_FILES)
def _remote_file(folder: Location, path: str) -> pa.NativeFile:
    """Opening an object costs a request, and keeping it open costs nothing."""
    return folder.open(path)


@lru_cache(maxsize=_KEPT_FILES)
def _footer(folder: Location, path: str) -> pq.FileMetaData:
    return pq.read_metadata(_remote_file(folder, path) if folder.remote else f"{folder.path}/{path}")
