"""One model's result on one dataset."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from handcore.estimator import Prediction
from handcore.predictor import Predictor
from handdata import sheets
from handdata.compute import compute_scores
from handdata.protocols import Protocol, Scores, first_supported, score
from handdata.sample import Sample
from handspan import cluster
from handspan.env.console import say
from handspan.env.settings import Settings
from handspan.evaluation.confidence import confidence_scores
from handspan.evaluation.predictions import on_ray, predict_dataset
from handspan.store.datasets import Dataset
from handspan.store.reading import iter_rows, rows_at

_LISTED_GROUPS = 20


@dataclass(frozen=True)
class Result:
    model: str
    dataset: Dataset
    labels: list[Sample]
    scores: Scores
    extras: dict[str, float | None]  # scores that no protocol changes
    predictions: list[Prediction]
    overlap: list[str]  # leakage groups that the model, or an ancestor, trained on

    def to_json(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "data": str(self.dataset),
            "synthetic": self.dataset.manifest.origin.synthetic,
            **self.scores.to_json(),
            **self.extras,
            "overlap": {
                "groups": len(self.overlap),
                "of": len(self.dataset.groups),
                "first": self.overlap[:_LISTED_GROUPS],
            },
        }

    def sheet(self, places: Sequence[int]) -> np.ndarray:
        """These rows with their predictions in colour, their labels in white and their errors."""
        unit = self.scores.protocol.unit
        tiles = [
            sheets.row_tile(
                row,
                f"{row.sample.source}  {self.scores.per_sample[at]:.1f} {unit}",
                self.predictions[at].hand.joints_px,
            )
            for at, row in zip(places, rows_at(self.dataset.row_groups, places), strict=True)
        ]
        return sheets.sheet(tiles)

    @property
    def warning(self) -> str | None:
        if not self.overlap:
            return None
        return (
            f"{self.model} trained on {len(self.overlap)} of the {len(self.dataset.groups)} leakage groups in "
            f"{self.dataset} (first: {self.overlap[0]}), so this score does not show that it generalises."
        )


def labels_of(dataset: Dataset) -> list[Sample]:
    return [row.sample for row in iter_rows(dataset.row_groups, pictures=False)]


def evaluate(
    predictor: Predictor, dataset: Dataset, labels: list[Sample], protocol: Protocol, settings: Settings
) -> Result:
    predictions = predict_dataset(predictor, dataset, protocol, settings)
    overlap = predictor.lineage.training_groups.among(dataset.groups)
    extras = compute_scores(predictions, predictor.pose.cost) | confidence_scores(predictions, labels)
    return Result(predictor.name, dataset, labels, score(predictions, labels, protocol), extras, predictions, overlap)


@dataclass(frozen=True)
class Task:
    """A dataset whose labels are known to support a protocol."""

    dataset: Dataset
    labels: list[Sample]
    protocol: Protocol

    @classmethod
    def of(cls, dataset: Dataset, protocol: Protocol | None) -> "Task":
        """With no `protocol`, the first that the labels support."""
        labels = labels_of(dataset)
        protocol = protocol or first_supported(labels, str(dataset))
        protocol.require(labels, str(dataset))
        return cls(dataset, labels, protocol)


def evaluate_all(predictors: Sequence[Predictor], tasks: Sequence[Task], settings: Settings) -> list[Result]:
    """By task, then by model. Ray is joined once for all of them, and any overlap with training data is said."""
    with cluster.connected(settings) if any(on_ray(task.dataset, settings) for task in tasks) else nullcontext():
        results = [
            evaluate(predictor, task.dataset, task.labels, task.protocol, settings)
            for task in tasks
            for predictor in predictors
        ]
    for result in results:
        if result.warning:
            say(f"note: {result.warning}")
    return results
