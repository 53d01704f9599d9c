"""Ingest: list a source's labels on the driver, open its pictures in parallel, then publish the manifest."""

import hashlib
import multiprocessing
import pickle
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from handcore.errors import InputError
from handcore.skeleton import Side
from handdata.items import Item, Origin, Skip
from handdata.sample import SPLITS, Sample
from handspan import cluster
from handspan.env.console import progress, say
from handspan.env.leftovers import held, remove_abandoned
from handspan.env.location import Location
from handspan.env.settings import Settings
from handspan.store.datasets import Dataset, Store
from handspan.store.manifest import Manifest
from handspan.store.reading import by_file, read_rows
from handspan.store.splits import Carver, Validation
from handspan.store.writing import Tally, write_file, write_shard

_SHARD_ROWS = 256
_FEW_SHARDS = 6  # are written sooner than a private Ray starts

Write = Callable[[int], Tally]  # writes the shard that starts at a row id
Mapper = Callable[[Write, range], Iterable[Tally]]


def on_ray(settings: Settings) -> Mapper:
    """Maps with Ray Data on the driver's node, which is where the source's files are. Without Ray, on its cores."""
    if not settings.use_ray:
        return _on_processes

    def mapper(write: Write, starts: range) -> Iterator[Tally]:
        if len(starts) <= _FEW_SHARDS and not settings.ray_address:
            yield from map(write, starts)
            return
        with cluster.connected(settings):
            yield from cluster.ordered_map(write, starts, on_this_node=True)

    return mapper


def _on_processes(write: Write, starts: range) -> Iterator[Tally]:
    if (cores := cluster.local_cores()) == 1:
        yield from map(write, starts)
        return
    with multiprocessing.get_context("forkserver").Pool(cores) as pool:
        yield from pool.imap(write, starts)


def ingest(
    items: Iterable[Item | Skip],
    origin: Origin,
    store: Store,
    name: str,
    mapper: Mapper,
    split: str | None = None,
    side: Side = "unknown",
) -> Dataset:
    """Stores `items` as a new version of `name`. `split` is for every row, `side` for those without one."""
    folder, prefix = store.folder(name), f"data/{uuid.uuid4().hex}"
    with tempfile.TemporaryDirectory(prefix="handspan-ingest-") as spool:
        listing = _Listing(Path(spool))
        listing.take(items, split, side, origin.labelled_by or ("renderer" if origin.synthetic else None))
        tally, starts = listing.tally, range(0, listing.rows, _SHARD_ROWS)
        carved = Validation() if split else listing.carver.validation()
        with _unpublished(folder, prefix) as draft:
            if starts:
                with progress(f"ingest {name}", listing.rows) as bar:
                    write = partial(_write, Path(spool), carved, draft, prefix)
                    shards = mapper(write, starts) if len(starts) > 1 else [write(0)]  # one is not worth a cluster
                    for done, written in enumerate(shards, 1):
                        tally.add(written)
                        bar.update(min(done * _SHARD_ROWS, listing.rows))
            skips = [
                f"{n} {reason} (first: {'; '.join(tally.examples[reason])})" for reason, n in tally.skipped.items()
            ]
            if not tally.files:
                raise InputError(f"the source has no usable row. Skipped: {'; '.join(skips) or 'none'}.")
    for line in skips:
        say(f"skipped {line}")
    if (models := listing.labellers - {"people", "sensor", "renderer"}) and not origin.labelled_by:
        origin = replace(origin, labelled_by=", ".join(sorted(models)), labeller_licence="not stated")
    return store.publish(name, _manifest(origin, tally))


def revise(dataset: Dataset, store: Store, changes: Mapping[int, Sample | None]) -> Dataset:
    """A new version, in which the rows of these ids have new labels, or are gone. It shares the unchanged files."""
    before, prefix = dataset.manifest, f"data/{uuid.uuid4().hex}"
    tally = Tally(groups={(split, name) for split, names in before.groups.items() for name in names})
    with _unpublished(dataset.folder, prefix) as draft:
        for file, groups in zip(before.files, by_file(replace(dataset, split=None).row_groups), strict=True):
            if not any(row.id in changes for row in read_rows(groups, pictures=False)):
                tally.files.append(file)
                continue
            relabelled = ((row, changes.get(row.id, row.sample)) for row in read_rows(groups, whole=True))
            if rows := [replace(row, sample=new, box_px=np.asarray(new.box_px)) for row, new in relabelled if new]:
                tally.files.append(write_file(rows, draft, f"{prefix}/{Path(file.path).name}"))
        if not tally.files:
            raise InputError(f"that would leave {dataset} with no rows")
        draft.write(f"{prefix}/revises.txt", f"{dataset}\n".encode())
    return store.publish(dataset.name, replace(_manifest(before.origin, tally), skipped=before.skipped))


@contextmanager
def _unpublished(folder: Location, prefix: str) -> Iterator[Location]:
    """Where to write the files that are under `folder / prefix` once the block has ended well, and otherwise go.

    On a disk they go even after a kill, when the next ingest into that storage starts.
    """
    if folder.remote:
        try:
            yield folder
        except BaseException:
            (folder / prefix).delete()
            raise
        return
    datasets, final = Path(folder.path).parent, Path(folder.path, prefix)
    datasets.mkdir(parents=True, exist_ok=True)
    remove_abandoned(datasets, re.compile(r"\.ingest-[0-9a-f]{32}"))
    with held([datasets / f".ingest-{final.name}"], folder=True) as draft:
        try:
            yield Location(str(draft))
            final.parent.mkdir(parents=True, exist_ok=True)
            (draft / prefix).rename(final)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


@dataclass
class _Listing:
    """Items spooled to disk in shards, so that a million labels need not stay in memory."""

    spool: Path
    rows: int = 0
    carver: Carver = field(default_factory=Carver)
    labellers: set[str] = field(default_factory=set)
    tally: Tally = field(default_factory=Tally)

    def take(self, items: Iterable[Item | Skip], split: str | None, side: Side, labeller: str | None) -> None:
        shard: list[Item] = []
        for item in items:
            if isinstance(item, Skip):
                self.tally.skip(Skip(item.reason, _storable(item.source)))
                continue
            item.sample.split = split or item.sample.split
            item.sample.side = side if item.sample.side == "unknown" else item.sample.side
            item.sample.labeller = item.sample.labeller or labeller
            for name in ("source", "group", "subject", "track", "capture", "camera_name", "labeller"):
                if text := getattr(item.sample, name):
                    setattr(item.sample, name, _storable(text))
            self.carver.see(item)
            if item.sample.labeller:
                self.labellers.add(item.sample.labeller)
            shard.append(item)
            if len(shard) == _SHARD_ROWS:
                self._flush(shard)
        self._flush(shard)

    def _flush(self, shard: list[Item]) -> None:
        (self.spool / str(self.rows)).write_bytes(pickle.dumps(shard))
        self.rows += len(shard)
        shard.clear()


def _storable(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8, which Parquet refuses."""
    return text.encode(errors="backslashreplace").decode()


def _write(spool: Path, carved: Validation, folder: Location, prefix: str, start: int) -> Tally:
    items: list[Item] = pickle.loads((spool / str(start)).read_bytes())
    for item in items:
        carved.place(item)
    return write_shard(items, start, folder, prefix)


def _manifest(origin: Origin, tally: Tally) -> Manifest:
    files = sorted(tally.files, key=lambda file: (SPLITS.index(file.split), Path(file.path).name))
    groups: dict[str, Any] = {}
    for split, group in sorted(tally.groups):
        groups.setdefault(split, []).append(group)
    return Manifest(
        origin=origin,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        content_hash=hashlib.sha256("".join(file.sha256 for file in files).encode()).hexdigest(),
        files=files,
        groups=groups,
        skipped=dict(tally.skipped),
    )
