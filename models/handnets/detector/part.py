"""The detector as a part of a model, as `handnets.part_code.PartCode` describes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from handcore.backends import Backend
from handcore.detector import Detector, DetectorThresholds
from handdata.batches import Augmentation, Batch
from handdata.collages import Layer, make_collages
from handdata.detection import detector_scores
from handdata.probe import probe_detector
from handdata.rendering.scene import Scene
from handdata.sample import OTHER_HAND, Row
from handnets.backend import TorchBackend
from handnets.detector.model import DetectorNet
from handnets.loop.fit import Report, Validate
from handnets.part_code import Signature, ValidationRows

THRESHOLDS = DetectorThresholds()
TOLERANCE = 0.02  # of a probability, and in pixels

_HANDS_PER_WINDOW = 160  # rendering takes as long as a training step does, so each is laid down about nine times


@dataclass(frozen=True)
class Collages:
    rendered: Sequence[bool]  # for each source; a photo may show hands that have no label
    seed: int
    frames: int = 1

    def __call__(
        self, clips: Sequence[Sequence[Row]], sources: np.ndarray, window: int, rng: np.random.Generator
    ) -> Batch:
        rows = [clip[0] for clip in clips]
        complete = [
            self.rendered[at] and not row.sample.source.endswith(OTHER_HAND)
            for at, row in zip(sources, rows, strict=True)
        ]
        return make_collages(rows, complete, _rendered(self.seed, window), rng)


@lru_cache(maxsize=1)
def _rendered(seed: int, window: int) -> list[Layer]:
    return [Layer.rendered(Scene(seed, window, number, 1)) for number in range(_HANDS_PER_WINDOW)]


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
