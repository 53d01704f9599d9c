"""The datasets of a run: pinned to versions, opened and checked before anything starts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from handcore.errors import InputError
from handcore.protocols import Protocol, first_supported, protocol_named
from handcore.sample import Row
from handcore.skeleton import known
from handspan.config.recipe import Recipe, Stage, Validation
from handspan.store.checks import unit_problem
from handspan.store.datasets import Dataset, Reference, Store
from handspan.store.reading import read_rows, spread

EMBEDDED = "synthetic"  # rendered on first use
_SAMPLED_ROWS = 2048


@dataclass(frozen=True)
class Scored:
    dataset: Dataset
    protocol: Protocol
    decides: bool


@dataclass(frozen=True)
class StageInputs:
    sources: list[Dataset]
    weights: list[float]
    labels: list[list[Row]]  # a sample of each source, without pictures
    scored: list[Scored]
    steps: int


def references(recipe: Recipe) -> Iterator[tuple[str, Reference]]:
    """Every dataset that a recipe names, with the key that names it."""
    for name, stage in recipe.all_stages.items():
        for key in ("train", "val", "watch"):
            for entry in getattr(stage.data, key):
                yield (f"stages.{name}.data.{key}" if recipe.stages else f"data.{key}", Reference.parse(entry.name))


def pin(recipe: Recipe, store: Store, pending: tuple[str, ...] = ()) -> dict[str, int]:
    """Today's version of each dataset named without one, except those `pending`."""
    pins = {}
    for key, reference in references(recipe):
        if reference.name not in pending:
            try:
                dataset = store.open(str(reference))
            except InputError as error:
                raise InputError(f"{key}: {error}") from None
            if reference.version is None:
                pins[reference.name] = dataset.version
    return pins


def stage_inputs(stage: Stage, store: Store, pins: dict[str, int]) -> StageInputs:
    def pinned(text: str, *prefer: str) -> Dataset:
        reference = Reference.parse(text)
        return store.open(str(replace(reference, version=reference.version or pins[reference.name])), prefer)

    def scored(dataset: Dataset, protocol: str | None, decides: bool) -> Scored:
        samples = [row.sample for row in read_rows(spread(dataset.row_groups, stage.data.val_rows), pictures=False)]
        chosen = protocol_named(protocol) if protocol else first_supported(samples, str(dataset))
        chosen.require(samples, str(dataset))
        return Scored(dataset, chosen, decides)

    def named(entries: tuple[Validation, ...], decides: bool, *prefer: str) -> list[Scored]:
        return [scored(pinned(entry.name, *prefer), entry.protocol, decides) for entry in entries]

    sources = [pinned(source.name, "train") for source in stage.data.train]
    labels = [read_rows(spread(source.row_groups, _SAMPLED_ROWS), pictures=False) for source in sources]
    for source, rows in zip(sources, labels, strict=True):
        if not any(known(row.sample.joints_px).any() for row in rows):
            raise InputError(f"data.train: {source} has no joint labels to learn from")
        if problem := unit_problem(np.array([row.sample.joints_mm for row in rows])):
            raise InputError(f"data.train: in {source}, {problem}. Correct the labels and ingest them again.")

    own = [
        replace(source, split="val")
        for source in sources
        if source.split == "train" and "val" in source.manifest.counts
    ]
    deciding = named(stage.data.val, True, "val") or [scored(dataset, None, True) for dataset in own]
    # Millimetres and per cent cannot be averaged, so 2D scores decide only where there are no others.
    if any(one.protocol.space == "3d" for one in deciding):
        deciding = [replace(one, decides=one.protocol.space == "3d") for one in deciding]
    rows = sum(source.rows for source in sources)
    return StageInputs(
        sources=sources,
        weights=[source.weight for source in stage.data.train],
        labels=labels,
        scored=sorted(deciding, key=lambda one: not one.decides)
        + named(stage.data.watch, False, "val", "test", "train"),
        steps=stage.train.steps or math.ceil(stage.train.epochs * rows / stage.train.batch_size),
    )
