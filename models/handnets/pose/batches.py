"""The pose part's batch maker. It imports no torch, so the processes that decode start quickly."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from handcore.crop import CropSettings
from handdata.batches import Augmentation, Batch, make_batch
from handdata.sample import Row


@dataclass(frozen=True)
class Crops:
    crop: CropSettings
    augmentation: Augmentation

    @property
    def frames(self) -> int:
        return self.augmentation.frames

    @property
    def row_bytes(self) -> int:
        return self.augmentation.views * self.frames * 3 * self.crop.size**2

    def __call__(
        self, clips: Sequence[Sequence[Row]], sources: np.ndarray, window: int, rng: np.random.Generator
    ) -> Batch:
        return make_batch(clips, self.crop, self.augmentation, rng)
