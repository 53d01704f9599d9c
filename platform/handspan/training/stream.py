"""The training stream: the plan's rows, read, decoded and augmented. Plain, and also as a Ray dataset."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import cv2
import numpy as np

from handdata.batches import Batch, clip_at
from handspan.store.reading import RowGroup, read_rows
from handspan.training.plan import Plan

if TYPE_CHECKING:
    import ray.data

    from handnets.part_code import BatchMaker

# Far below a window, so that the first batch need not wait for one, yet large enough to hide the cost of a block.
_BLOCK_BYTES = 8 * 2**20


@dataclass(frozen=True)
class BatchStream:
    sources: Sequence[Sequence[RowGroup]]
    plan: Plan
    make: "BatchMaker"
    steps: int

    @classmethod
    def of(
        cls,
        sources: Sequence[Sequence[RowGroup]],
        weights: Sequence[float],
        make: "BatchMaker",
        *,
        steps: int,
        batch_size: int,
        seed: int,
    ) -> "BatchStream":
        sizes = [np.array([group.rows for group in groups]) for groups in sources]
        return cls(sources, Plan(sizes, weights, batch_size, seed), make, steps)

    def windows(self, done: int) -> range:
        return range(done // self.plan.window_steps, -(-self.steps // self.plan.window_steps))

    def batches(self, done: int = 0) -> Iterator[Batch]:
        """Global batches from step `done` + 1 on, made in this process."""
        for window in self.windows(done):
            yield from self.window_batches(window, done)

    def window_batches(self, window: int, done: int = 0) -> Iterator[Batch]:
        """One window's batches. Each also says which `source` every row came from."""
        first = window * self.plan.window_steps
        skip = max(done - first, 0)
        draws = self.plan.window(window)[skip : self.steps - first]
        wanted = [(source, group) for source, group in np.unique(draws[..., :2].reshape(-1, 2), axis=0).tolist()]
        flat = iter(read_rows([self.sources[source][group] for source, group in wanted]))
        rows = {(source, group): list(islice(flat, self.sources[source][group].rows)) for source, group in wanted}
        for step, batch in enumerate(draws, first + skip):
            chosen = [clip_at(rows[source, group], row, self.make.frames) for source, group, row in batch.tolist()]
            rng = np.random.default_rng([self.plan.seed, step])
            yield self.make(chosen, batch[:, 0], window, rng) | {"source": batch[:, 0]}

    def on_ray(self, done: int) -> "ray.data.Dataset":
        """The same rows as `batches`, made by a task per window."""
        import ray.data

        windows = self.windows(done)
        shared = ray.put(self)

        def make(batch: dict[str, np.ndarray]) -> Iterator[Batch]:
            cv2.setNumThreads(1)
            for index in batch["id"].tolist():
                yield from ray.get(shared).window_batches(windows[index], done)

        dataset = ray.data.range(len(windows), override_num_blocks=len(windows))
        dataset.context.target_max_block_size = _BLOCK_BYTES
        return dataset.map_batches(make, batch_size=None)
