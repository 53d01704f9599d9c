"""The detector's stage: its stream of collages, and its validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from handcore.detector import Detector
from handdata.batches import Batch
from handdata.collages import Layer, make_collages
from handdata.rendering.scene import Scene
from handdata.sample import Row
from handnets.detector.model import DetectorNet
from handnets.loop.fit import Report, Validate
from handnets.packaging.backend import TorchDetectorBackend
from handspan.evaluation.detection import detector_scores
from handspan.store.reading import read_rows
from handspan.training.job import Job

_HANDS_PER_WINDOW = 160  # rendering takes as long as a training step does, so each is laid down about nine times


@dataclass(frozen=True)
class Collages:
    complete: Sequence[bool]  # for each source: whether all the hands in its pictures are labelled
    seed: int
    frames: int = 1

    def __call__(
        self, clips: Sequence[Sequence[Row]], sources: np.ndarray, window: int, rng: np.random.Generator
    ) -> Batch:
        complete = [self.complete[source] for source in sources]
        return make_collages([clip[0] for clip in clips], complete, _rendered(self.seed, window), rng)


@lru_cache(maxsize=1)
def _rendered(seed: int, window: int) -> list[Layer]:
    return [Layer.rendered(Scene(seed, window, number, 1)) for number in range(_HANDS_PER_WINDOW)]


@dataclass(frozen=True)
class DetectorJob(Job):
    def validator(self, model: Any) -> Validate:
        """Only watches: real sets leave hands unlabelled, so their scores could not choose a checkpoint."""
        sets = {one.prefix: read_rows(one.groups) for one in self.validation}

        def validate(net: DetectorNet, step: int) -> Report:
            scores = {
                prefix: detector_scores(Detector(TorchDetectorBackend(net)), rows) for prefix, rows in sets.items()
            }
            return Report(step, {f"{at}/{name}": value for at, one in scores.items() for name, value in one.items()})

        return validate
