"""The detector's batch maker. Ray's decoders unpickle it, so it imports no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from handdata.batches import Batch
from handdata.collages import SIZE, Layer, make_collages
from handdata.rendering.scene import Scene
from handdata.sample import OTHER_HAND, Row

_HANDS_PER_WINDOW = 160  # rendering takes as long as a training step does, so each is laid down about nine times
_FIRST_PERSON_EVERY = 3


@dataclass(frozen=True)
class Collages:
    rendered: Sequence[bool]  # for each source; a photo may show hands that have no label
    seed: int
    frames: int = 1
    row_bytes: int = 3 * SIZE**2

    def __call__(
        self, clips: Sequence[Sequence[Row]], sources: np.ndarray, window: int, rng: np.random.Generator
    ) -> Batch:
        rows = [clip[0] for clip in clips]
        complete = [
            self.rendered[at] and not row.sample.source.endswith(OTHER_HAND)
            for at, row in zip(sources, rows, strict=True)
        ]
        return make_collages(rows, complete, _rendered(self.seed, window), rng.spawn(1)[0])


@lru_cache(maxsize=1)
def _rendered(seed: int, window: int) -> list[Layer]:
    return [
        Layer.rendered(Scene(seed, window, number, 1, staged=() if number % _FIRST_PERSON_EVERY else ["first-person"]))
        for number in range(_HANDS_PER_WINDOW)
    ]
