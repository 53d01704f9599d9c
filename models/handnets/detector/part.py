"""The detector as a part of a model, as `handnets.part_code.PartCode` describes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from handcore.backends import Backend
from handcore.detector import Detector, DetectorThresholds
from handdata.batches import Augmentation
from handdata.detection import detector_scores
from handdata.probe import probe_detector
from handnets.backend import TorchBackend
from handnets.detector.batches import Collages
from handnets.detector.model import DetectorNet
from handnets.loop.fit import Report, Validate
from handnets.part_code import Signature, ValidationRows

THRESHOLDS = DetectorThresholds()
TOLERANCE = 0.02  # of a probability, and in pixels


def batch_maker(network: DetectorNet, augmentation: Augmentation, rendered: Sequence[bool], seed: int) -> Collages:
    return Collages(rendered, seed)


def validator(network: DetectorNet, sets: Sequence[ValidationRows]) -> Validate:
    """Only watches: real sets leave hands unlabelled, so their scores could not choose a checkpoint."""

    def validate(net: DetectorNet, step: int) -> Report:
        scores = {one.prefix: detector_scores(Detector(TorchBackend(net)), one.rows) for one in sets}
        return Report(step, {f"{at}/{name}": value for at, one in scores.items() for name, value in one.items()})

    return validate


def signature(network: DetectorNet) -> Signature:
    return Signature("pictures", (128, 192), any_size=True)


def facts(network: DetectorNet) -> dict[str, Any]:
    return {}


def probe(backend: Backend, facts: Mapping[str, Any]) -> np.ndarray:
    return probe_detector(Detector.described(backend, facts))[..., None]
