"""The datasets of a run: pinned to versions, opened and checked before anything starts."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from handcore.cards import POSE
from handcore.errors import InputError
from handcore.skeleton import hand_length_of, known
from handdata.metrics import consecutive_triples
from handdata.protocols import Protocol, first_supported, protocol_named
from handdata.sample import Row, Sample
from handspan.config.recipe import Data, Recipe, Stage, Train, Validation
from handspan.store.checks import unit_problem
from handspan.store.datasets import Dataset, Reference, Store
from handspan.store.reading import read_rows, spread

SYNTHETIC = "synthetic"  # rendered on first use
REHEARSED = "3d:"  # begins the pin of the 3D source that is mixed in with 2D labels
_SAMPLED_ROWS = 2048

Pins = dict[str, int]  # the version of each dataset that a recipe names without one


@dataclass(frozen=True)
class Scored:
    dataset: Dataset
    protocol: Protocol
    objective: str | None  # the score that counts towards choosing a checkpoint; None if only watched


@dataclass(frozen=True)
class StageInputs:
    sources: list[Dataset]
    weights: list[float]
    labels: list[list[Row]]  # a sample of each source, without pictures
    scored: list[Scored]

    def rehearsal_validation(self) -> Dataset | None:
        """The validation split of the last source that has 3D labels and one."""
        pairs = zip(self.sources[::-1], self.labels[::-1], strict=True)
        found = (source for source, rows in pairs if has_3d_labels(rows) and "val" in source.manifest.counts)
        return next((replace(source, split="val") for source in found), None)

    def hand_length_mm(self) -> float | None:
        """The mean over the mixture's hands, if any has its whole middle finger labelled in 3D."""
        each = (hand_length_of(np.array([row.sample.joints_mm for row in rows])) for rows in self.labels)
        means = {at: lengths[np.isfinite(lengths)].mean() for at, lengths in enumerate(each) if (lengths > 0).any()}
        return float(np.average([*means.values()], weights=np.take(self.weights, [*means]))) if means else None

    def steps(self, train: Train) -> int:
        steps = train.steps or train.epochs * sum(source.rows for source in self.sources) / train.batch_size
        return math.ceil(steps * train.steps_factor)


def references(recipe: Recipe) -> Iterator[tuple[str, Reference]]:
    """Every dataset that a recipe names, with the key that names it."""
    for name, stage in recipe.every_stage.items():
        for key in ("train", "val", "watch"):
            for entry in getattr(stage.data, key):
                yield f"{recipe.prefix(name)}data.{key}", Reference.parse(entry.name)


def pin(recipe: Recipe, store: Store, pending: Collection[str] = ()) -> Pins:
    """Today's versions, except of the datasets still `pending`."""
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


def recipe_inputs(recipe: Recipe, store: Store, pins: Pins) -> dict[str, StageInputs]:
    def data_of(stage: Stage) -> Data:
        """Another part inherits the pose network's objective, and has no use for it."""
        return stage.data if stage.part == POSE else stage.data.model_copy(update={"objective": None})

    return {name: _inputs(data_of(stage), store, frozenset(pins.items())) for name, stage in recipe.every_stage.items()}


def label_sample(dataset: Dataset) -> list[Row]:
    return read_rows(spread(dataset.row_groups, _SAMPLED_ROWS), pictures=False)


def has_3d_labels(rows: Iterable[Row]) -> bool:
    return any(known(row.sample.joints_mm).any() for row in rows)


@lru_cache(maxsize=16)
def _inputs(data: Data, store: Store, pins: frozenset[tuple[str, int]]) -> StageInputs:
    def pinned(text: str, *prefer: str) -> Dataset:
        reference = Reference.parse(text)
        return store.open(str(replace(reference, version=reference.version or dict(pins)[reference.name])), prefer)

    def named(entries: tuple[Validation, ...], *prefer: str) -> list[Scored]:
        return [_watched(pinned(entry.name, *prefer), entry.protocol, data) for entry in entries]

    sources = [pinned(source.name, "train") for source in data.train]
    labels = list(map(label_sample, sources))
    for source, rows in zip(sources, labels, strict=True):
        if not any(known(row.sample.joints_px).any() or not row.sample.has_hand for row in rows):
            raise InputError(f"data.train: {source} has no joint labels to learn from")
        if problem := unit_problem(row.sample.joints_mm for row in rows):
            raise InputError(f"data.train: in {source}, {problem}. Correct the labels and ingest them again.")
    if not any(rows[0].sample.has_hand for rows in labels):
        raise InputError("data.train has only photos with no hand: add a dataset of hands")

    scored = named(data.val, "val") or [
        _watched(replace(source, split="val"), None, data)
        for source, rows in zip(sources, labels, strict=True)
        if source.split == "train" and "val" in source.manifest.counts and rows[0].sample.has_hand
    ]
    # Millimetres and per cent cannot be averaged, so 2D scores decide only where there are no others.
    space = "3d" if any(one.protocol.space == "3d" for one in scored) else "2d"
    scored = [_deciding(one, data) if one.protocol.space == space else one for one in scored]
    scored.sort(key=lambda one: one.objective is None)
    scored += named(data.watch, "val", "test", "train")
    weights = [source.weight for source in data.train]
    mixed_in = [(name.removeprefix(REHEARSED), version) for name, version in pins if name.startswith(REHEARSED)]
    for name, version in mixed_in if data.share_3d and not any(map(has_3d_labels, labels)) else ():
        sources.append(store.open(str(replace(Reference.parse(name), version=version)), ("train",)))
        labels.append(label_sample(sources[-1]))
        weights.append(sum(weights) * data.share_3d / (1 - data.share_3d))
    return StageInputs(sources, weights, labels, scored)


def _samples(dataset: Dataset, data: Data) -> list[Sample]:
    return [row.sample for row in read_rows(spread(dataset.row_groups, data.val_rows), pictures=False)]


def _watched(dataset: Dataset, protocol: str | None, data: Data) -> Scored:
    samples = _samples(dataset, data)
    chosen = protocol_named(protocol) if protocol else first_supported(samples, str(dataset))
    chosen.require(samples, str(dataset))
    return Scored(dataset, chosen, None)


def _deciding(scored: Scored, data: Data) -> Scored:
    dataset, objective = scored.dataset, data.objective or scored.protocol.objective
    if scored.protocol.space == "2d" and (objective.endswith("_mm") or objective == "pa_auc"):
        raise InputError(f"the objective {objective} needs 3D labels, and {dataset} is scored in 2D")
    if objective == "accel_mm" and not len(consecutive_triples(_samples(dataset, data))):
        raise InputError(f"the objective accel_mm needs consecutive frames, and {dataset} has none")
    return replace(scored, objective=objective)
