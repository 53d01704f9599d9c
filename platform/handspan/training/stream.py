"""The training stream: the plan's rows, read a window at a time, then decoded and augmented a step at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from handdata.batches import Batch, clip_at
from handdata.sample import Row
from handspan.store.reading import RowGroup, read_rows, stored_bytes_per_row
from handspan.training.plan import Plan

if TYPE_CHECKING:
    from handnets.part_code import BatchMaker

# A longer window mixes better. A worker holds its share of one, undecoded, so large pictures make it shorter.
# The share is a nominal one, because the plan must not depend on the number of workers.
_WINDOW_BYTES, _NOMINAL_SHARE, _WINDOW_STEPS = 256 * 2**20, 96, (16, 128)
_MAKER_WINDOW_ROWS = 2048


@dataclass(frozen=True)
class Drawn:
    """Some columns of one step, still undecoded."""

    step: int  # from 0
    first_column: int
    sources: np.ndarray
    clips: list[list[Row]]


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
        clip_bytes = make.frames * np.average(list(map(stored_bytes_per_row, sources)), weights=weights)
        window_steps = int(np.clip(_WINDOW_BYTES // (min(batch_size, _NOMINAL_SHARE) * clip_bytes), *_WINDOW_STEPS))
        return cls(sources, Plan(sizes, weights, batch_size, seed, window_steps, make.frames), make, steps)

    def columns(self, share: int = 0, shares: int = 1) -> range:
        """The rows of each batch that fall to one of several workers."""
        return range(share * self.plan.batch_size // shares, (share + 1) * self.plan.batch_size // shares)

    def windows(self, done: int) -> range:
        return range(done // self.plan.window_steps, -(-self.steps // self.plan.window_steps))

    def batches(self, done: int = 0, columns: range | None = None) -> Iterator[Batch]:
        """Those columns of the batches from step `done` + 1 on, made in this process."""
        for window in self.windows(done):
            yield from map(self.decoded, self.read(window, done, columns or self.columns()))

    def read(self, window: int, done: int, columns: range) -> list[Drawn]:
        first = max(window * self.plan.window_steps, done)
        draws = self.plan.window(window)[first % self.plan.window_steps :][: self.steps - first, columns]
        wanted = [(source, group) for source, group in np.unique(draws[..., :2].reshape(-1, 2), axis=0).tolist()]
        flat = iter(read_rows([self.sources[source][group] for source, group in wanted]))
        rows = {(source, group): list(islice(flat, self.sources[source][group].rows)) for source, group in wanted}

        def clips(batch: np.ndarray) -> list[list[Row]]:
            return [clip_at(rows[source, group], row, self.make.frames) for source, group, row in batch.tolist()]

        return [Drawn(step, columns.start, batch[:, 0], clips(batch)) for step, batch in enumerate(draws, first)]

    def decoded(self, drawn: Drawn) -> Batch:
        """The batch also says which `source` every row came from."""
        # A maker draws from the generator's children, and the first of these belongs to the first column.
        seeds = np.random.SeedSequence([self.plan.seed, drawn.step], n_children_spawned=drawn.first_column)
        window = drawn.step * len(drawn.clips) // _MAKER_WINDOW_ROWS * self.plan.batch_size + drawn.first_column
        return self.make(drawn.clips, drawn.sources, window, np.random.default_rng(seeds)) | {"source": drawn.sources}
