"""One model's, or one file's, result on one task."""

import re
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from handcore.estimator import Prediction
from handcore.predictor import Predictor
from handdata import sheets
from handdata.answers import NO_ANSWER, Answers
from handdata.compute import compute_scores
from handdata.protocols import Protocol, Scores, score_answers
from handdata.sample import Row
from handspan import cluster
from handspan.env.console import say
from handspan.env.settings import Settings
from handspan.evaluation.confidence import confidence_scores
from handspan.evaluation.estimates import Estimate, estimates, with_intervals
from handspan.evaluation.intervals import Units
from handspan.evaluation.matching import matched
from handspan.evaluation.predictions import on_ray, predict_dataset
from handspan.evaluation.predictions_file import Offer, PredictionsFile
from handspan.evaluation.tasks import Task, labels_of
from handspan.evaluation.whole import hands_found, score_whole
from handspan.store.datasets import Dataset
from handspan.store.reading import rows_at

__all__ = ["Entrant", "Result", "evaluate", "evaluate_all", "labels_of", "on_shared_rows", "own_labels"]

_LISTED_GROUPS = 20
_NOT_MODELS = {"people", "sensor", "renderer"}
_CORRECTED = "corrected by people"

Entrant = Predictor | PredictionsFile


@dataclass(frozen=True)
class Offered:
    """All the hands that an entrant gave for a task."""

    hands: Answers
    offers: list[Offer]  # for whole pictures, one for each of the task's
    predictions: list[Prediction] = field(default_factory=list)  # from a model that was given the boxes


@dataclass(frozen=True)
class Result:
    model: str
    task: Task
    offered: Offered
    answers: Answers  # one for each row
    scores: Scores
    extras: dict[str, float | None]  # scores that no protocol changes
    overlap: list[str] | None  # leakage groups that the model, or an ancestor, trained on; unknown of a file
    agreement: bool = False  # the labels are the model's own, so the scores are not accuracy

    @property
    def predictions(self) -> list[Prediction]:
        return self.offered.predictions

    @cached_property
    def units(self) -> Units:
        return Units.of(self.task.rows, self.scores.counted | self.task.protocol.whole)

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return estimates(self.scores, self.units)

    def only(self, kept: np.ndarray) -> "Result":
        """With errors over these rows alone."""
        confidence = confidence_scores([*compress(self.predictions, kept)], [*compress(self.task.samples, kept)])
        return replace(self, scores=self.scores.only(kept), extras=self.extras | confidence)

    def to_json(self) -> dict[str, Any]:
        dataset = self.task.dataset
        document = self.scores.to_json() | with_intervals(self.estimates) | self.extras
        if self.agreement:
            context = {key: document.pop(key) for key in ("samples", "missed", "unlabelled", "protocol")}
            document = context | dict.fromkeys(document) | {"agreement": document}
        overlap = self.overlap or []
        counts = {"groups": len(overlap), "of": len(dataset.groups), "first": overlap[:_LISTED_GROUPS]}
        return {
            "model": self.model,
            "data": str(dataset),
            "synthetic": dataset.manifest.origin.synthetic,
            "labelled_by": dataset.manifest.origin.labelled_by,
            **document,
            "resampled": str(self.units),
            "overlap": None if self.overlap is None else counts,
        }

    def sheet(self, places: Sequence[int]) -> np.ndarray:
        """These rows with their predictions in colour, their labels in white and their errors."""
        tiles = []
        for at, row in zip(places, rows_at(self.task.dataset.row_groups, places), strict=True):
            error = f"{self.scores.per_sample[at]:.1f} {self.scores.protocol.unit}"
            text = f"{row.sample.source}  {'missed' if self.scores.missed[at] else error}"
            tiles.append(sheets.row_tile(row, text, self.answers.joints_px[at]))
        return sheets.sheet(tiles)

    @property
    def warning(self) -> str | None:
        dataset = self.task.dataset
        if self.agreement:
            return (
                f"{dataset} has {self.model}'s own labels, or those of the model that it came from, "
                "so its scores show agreement with them and not accuracy."
            )
        if not self.overlap:
            return None
        return (
            f"{self.model} trained on {len(self.overlap)} of the {len(dataset.groups)} leakage groups in "
            f"{dataset} (first: {self.overlap[0]}), so this score does not show that it generalises."
        )


def evaluate(
    predictor: Predictor, dataset: Dataset, labels: list[Row], protocol: Protocol, settings: Settings
) -> Result:
    """A model against the labels as they are, whoever made them."""
    task = Task(dataset, labels, protocol)
    return _scored(predictor, task, _offered(predictor, task, settings))


def evaluate_all(entrants: Sequence[Entrant], tasks: Sequence[Task], settings: Settings) -> list[list[Result]]:
    """For each task, each entrant's result, all on the same rows.

    Files are read first, so that a bad one costs no model's time. Ray is joined once, and protocols that show a model
    the same pictures share its answers.
    """
    offered: dict[tuple[Any, ...], Offered] = {}

    def offer(entrant: Entrant, task: Task) -> Offered:
        key = (id(entrant), str(task.dataset), task.protocol.shown)
        if key not in offered:
            offered[key] = _offered(entrant, task, settings)
        return offered[key]

    files = [entrant for entrant in entrants if isinstance(entrant, PredictionsFile)]
    for file in files:
        file.require_fit(tasks)
        for task in tasks:
            offer(file, task)
    distributed = any(on_ray(task.dataset, settings) for task in tasks if not task.protocol.whole)
    with cluster.connected(settings) if distributed and len(files) < len(entrants) else nullcontext():
        scored = [[_scored(entrant, task, offer(entrant, task)) for entrant in entrants] for task in tasks]
    return [_without_own_labels(results, entrants) for results in scored]


def on_shared_rows(results: Sequence[Result]) -> list[Result]:
    """One task's results, over the rows that none of them missed."""
    kept = ~np.any([result.scores.missed for result in results], axis=0)
    return [result.only(kept) for result in results]


def own_labels(entrant: Entrant, task: Task) -> np.ndarray:
    """The rows that this model labelled, or one that it was fine-tuned from, and that nobody then corrected."""

    def is_own(labeller: str) -> bool:
        if labeller in _NOT_MODELS or labeller.endswith(_CORRECTED):
            return False
        if isinstance(entrant, Predictor):
            named = labeller in (entrant.name, Path(entrant.name).name)
            return named or entrant.lineage.generations_since(labeller) is not None
        return bool(_marks(labeller) & set().union(*map(_marks, entrant.makers)))

    stated = task.dataset.manifest.origin.labelled_by
    labellers = [sample.labeller or stated for sample in task.samples]
    own = {labeller for labeller in set(labellers) if labeller and is_own(labeller)}
    return np.array([labeller in own for labeller in labellers])


def _marks(maker: str) -> set[str]:
    """What tells a model from others: its fingerprint, and its name without a release's number or its folders."""
    name = re.sub(r" (#\w+|v?[0-9][0-9.]*)$", "", maker.casefold())
    name = name if name.startswith("models:") else Path(name).name
    return {*re.findall(r"#\w+", maker), name} - {"a model folder"}


def _without_own_labels(results: list[Result], entrants: Sequence[Entrant]) -> list[Result]:
    """Without the rows that an entrant labelled. If that leaves none, its scores are called agreement."""
    task, counted = results[0].task, results[0].scores.counted
    own = [own_labels(entrant, task) & counted for entrant in entrants]
    kept = ~np.any(own, axis=0)
    if task.protocol.whole or not (kept & counted).any():
        return [replace(result, agreement=bool(rows.any())) for result, rows in zip(results, own, strict=True)]
    if kept.all():
        return results
    say(f"note: {(~kept).sum()} rows of {task.dataset} have a scored model's own labels, and are left out")
    return [result.only(kept) for result in results]


def _offered(entrant: Entrant, task: Task, settings: Settings) -> Offered:
    if isinstance(entrant, PredictionsFile):
        offers = entrant.offers(task)
        return Offered(entrant.hands, _by_picture(entrant.hands, offers, task) if task.protocol.whole else offers)
    if task.protocol.whole:
        found = hands_found(entrant, task)
        among = [np.arange(*ends) for ends in pairwise(np.cumsum([0, *map(len, found)]))]
        hands = Answers.of_hands([hand for hands in found for hand in hands])
        return Offered(hands, list(zip(task.pictures, among, strict=True)))
    predictions = predict_dataset(entrant, task.dataset, task.protocol, settings)
    return Offered(Answers.of(predictions), [([at], np.array([at])) for at in range(len(predictions))], predictions)


def _by_picture(hands: Answers, offers: list[Offer], task: Task) -> list[Offer]:
    """The hands on the lines of each picture's rows. One that several of those lines give stands once."""
    by_row, joined = {places[0]: among for places, among in offers}, []
    for places in task.pictures:
        among: list[int] = []
        for line in (by_row[at] for at in places if at in by_row):
            earlier = {hands.joints_px[hand].tobytes() for hand in among}
            among += [hand for hand in line if hands.joints_px[hand].tobytes() not in earlier]
        joined.append((places, np.array(among, int)))
    return joined


def _scored(entrant: Entrant, task: Task, offered: Offered) -> Result:
    whole, chosen = task.protocol.whole, np.full(len(task.rows), NO_ANSWER)
    for places, among in offered.offers:
        boxed = [at for at in places if task.samples[at].has_hand or not whole]
        chosen[boxed] = matched([task.rows[at] for at in boxed], offered.hands, among, whole=whole)
    answers = offered.hands.at(chosen)
    if whole:
        scores = score_whole(task, answers, [len(among) for _, among in offered.offers])
    else:
        scores = score_answers(answers, task.samples, task.protocol)
    if isinstance(entrant, PredictionsFile):
        return Result(entrant.name, task, offered, answers, scores, {}, None)
    extras: dict[str, float | None] = {}
    if predictions := offered.predictions:
        extras = compute_scores(predictions, entrant.pose.cost) | confidence_scores(predictions, task.samples)
    overlap = entrant.lineage.training_groups.among(task.dataset.groups)
    return Result(entrant.name, task, offered, answers, scores, extras, overlap)
