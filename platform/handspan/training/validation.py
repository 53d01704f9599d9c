"""Scores and pictures during training, through the same predictor that serves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from handcore.crop import CropSettings
from handcore.predictor import CropRequest, Prediction
from handcore.skeleton import JOINT_NAMES, TIPS, WRIST
from handdata import sheets
from handdata.protocols import Protocol, as_cost, score
from handdata.sample import Row
from handnets.contract import PoseModel
from handnets.loop.fit import Report
from handnets.packaging.backend import TorchBackend
from handnets.packaging.folder import predictor_of
from handspan.evaluation.compute import compute_scores
from handspan.evaluation.predictions import crop_requests_of
from handspan.evaluation.walk import Walk
from handspan.store.reading import RowGroup, evenly, read_rows

_PICTURED_ROWS = 12
_ATTENTION_ROWS = 4


@dataclass(frozen=True)
class ValidationSet:
    prefix: str  # of its metrics
    groups: Sequence[RowGroup]
    protocol: Protocol
    objective: str | None  # the score that counts towards choosing the best checkpoint


class Validator:
    """Crops its rows once. The score is the mean objective of the deciding sets, weighted by their rows."""

    def __init__(self, sets: Sequence[ValidationSet], crop: CropSettings) -> None:
        self._sets = sets
        self._rows = [read_rows(one.groups) for one in sets]
        self._queries = [crop_requests_of(rows, crop, one.protocol) for one, rows in zip(sets, self._rows, strict=True)]

    def __call__(self, model: PoseModel, step: int) -> Report:
        report, objectives, weights = Report(step), [], []
        predictor = predictor_of(model)
        for one, rows, requests in zip(self._sets, self._rows, self._queries, strict=True):
            samples = [row.sample for row in rows]
            predictions = Walk(predictor).predictions(requests, samples)
            numbers = score(predictions, samples, one.protocol).numbers
            if share := compute_scores(predictions, predictor.cost)["compute_share"]:
                numbers["compute_share"] = share
            report.metrics |= {f"{one.prefix}/{name}": value for name, value in numbers.items()}
            report.pictures = report.pictures or _pictures(model, rows, requests, predictions)
            if one.objective:
                objectives.append(as_cost(one.objective, numbers[one.objective]))
                weights.append(len(rows))
        if objectives:
            report.score = report.metrics["val/objective"] = float(np.average(objectives, weights=weights))
        return report


def _pictures(
    model: PoseModel, rows: Sequence[Row], requests: Sequence[CropRequest], predictions: Sequence[Prediction]
) -> dict[str, np.ndarray]:
    shown = evenly(_PICTURED_ROWS, len(rows))
    tiles = [sheets.row_tile(rows[at], rows[at].sample.source, predictions[at].hand.joints_px) for at in shown]
    pictures = {"predictions": sheets.sheet(tiles)}
    crops = np.stack([requests[at].pixels[0] for at in shown[:: _PICTURED_ROWS // _ATTENTION_ROWS]])
    if (maps := TorchBackend(model).joint_maps(crops)) is not None:
        pictures["attention"] = sheets.sheet(
            [
                sheets.heat_tile(crop, joint_maps[joint], JOINT_NAMES[joint])
                for crop, joint_maps in zip(crops, maps, strict=True)
                for joint in (WRIST, *TIPS)
            ]
        )
    return pictures
