"""Scores and pictures during training, through the same estimator that serves."""

from collections.abc import Sequence

import numpy as np
import torch

from handcore.estimator import Prediction
from handcore.requests import CropRequest
from handcore.skeleton import JOINT_NAMES, TIPS, WRIST
from handdata import sheets
from handdata.compute import compute_scores
from handdata.protocols import as_cost, score
from handdata.sample import Row
from handdata.walk import Walk, crop_requests_of
from handnets.contract import PoseModel, as_clips
from handnets.loop.fit import Report
from handnets.part_code import ValidationRows
from handnets.pose.facts import estimator_of

_PICTURED_ROWS = 12
_ATTENTION_ROWS = 4


class Validator:
    """Crops its rows once. The score is the mean objective of the deciding sets, weighted by their rows."""

    def __init__(self, network: PoseModel, sets: Sequence[ValidationRows]) -> None:
        self._sets = sets
        self._requests = [crop_requests_of(one.rows, network.crop, one.protocol) for one in sets]

    def __call__(self, model: PoseModel, step: int) -> Report:
        report, estimator = Report(step), estimator_of(model)
        objectives, weights = [], []
        for one, requests in zip(self._sets, self._requests, strict=True):
            samples = [row.sample for row in one.rows]
            predictions = Walk(estimator).predictions(requests, samples)
            numbers = score(predictions, samples, one.protocol).numbers
            if share := compute_scores(predictions, estimator.cost)["compute_share"]:
                numbers["compute_share"] = share
            report.metrics |= {f"{one.prefix}/{name}": value for name, value in numbers.items()}
            report.pictures = report.pictures or _pictures(model, one.rows, requests, predictions)
            if one.objective:
                objectives.append(as_cost(one.objective, numbers[one.objective]))
                weights.append(len(samples))
        if objectives:
            report.score = report.metrics["val/objective"] = float(np.average(objectives, weights=weights))
        return report


@torch.inference_mode()
def _pictures(
    model: PoseModel, rows: Sequence[Row], requests: Sequence[CropRequest], predictions: Sequence[Prediction]
) -> dict[str, np.ndarray]:
    shown = sheets.evenly(_PICTURED_ROWS, len(rows))
    tiles = [sheets.row_tile(rows[at], rows[at].sample.source, predictions[at].hand.joints_px) for at in shown]
    pictures = {"predictions": sheets.sheet(tiles)}
    crops = np.stack([requests[at].pixels[0] for at in shown[:: _PICTURED_ROWS // _ATTENTION_ROWS]])
    if (maps := model.joint_maps(as_clips(torch.from_numpy(crops).to(model.template_mm.device)))) is not None:
        pictures["attention"] = sheets.sheet(
            [
                sheets.heat_tile(crop, joint_maps[joint], JOINT_NAMES[joint])
                for crop, joint_maps in zip(crops, maps.cpu().numpy(), strict=True)
                for joint in (WRIST, *TIPS)
            ]
        )
    return pictures
