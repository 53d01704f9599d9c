"""Which rows each step trains on. Pure and seeded: it depends on neither the workers nor where a run resumed.

Steps are grouped in windows, each read and shuffled by one task. A source is an endless sequence of rows:
its row groups in a fresh random order for every pass. A window takes the next stretch of each source, by
weight, so a small source repeats and a large one is never cut short.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_WINDOW_ROWS = 2048
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Plan:
    group_rows: Sequence[np.ndarray]  # for each source, the number of rows in each row group
    weights: Sequence[float]
    batch_size: int
    seed: int

    @property
    def window_steps(self) -> int:
        return max(_WINDOW_ROWS // self.batch_size, 1)

    def window(self, index: int) -> np.ndarray:
        """[steps, batch, 3]: the source, row group and row within it of every sample."""
        rng = np.random.default_rng([self.seed, 0, index])
        counts = self._counts(index + 1)
        draws, order = [], []
        for source, (start, count) in enumerate(zip(counts[:-1].sum(axis=0), counts[-1], strict=True)):
            draws.append(rng.permutation(self._stretch(source, int(start), int(count))))
            # Evenly spaced through the window, so that every batch has its share of every source.
            order.append((np.arange(count) + rng.random()) / max(count, 1))
        batches = np.concatenate(draws)[np.argsort(np.concatenate(order))].reshape(-1, self.batch_size, 3)
        return np.stack([rng.permutation(batch) for batch in batches])

    def _counts(self, windows: int) -> np.ndarray:
        """[windows, sources] rows. The rounding moves from window to window, so that it evens out."""
        rows = self.window_steps * self.batch_size
        edges = np.cumsum(self.weights)[:-1] / np.sum(self.weights) * rows
        rounded = np.floor(edges + (np.arange(windows)[:, None] * _GOLDEN + 0.5) % 1).astype(int)
        return np.diff(rounded, prepend=0, append=rows)

    def _stretch(self, source: int, start: int, count: int) -> np.ndarray:
        sizes = self.group_rows[source]
        passes, places = np.divmod(np.arange(start, start + count), sizes.sum())
        draws = np.full((count, 3), source)
        for number in np.unique(passes):
            order = np.random.default_rng([self.seed, 1 + source, number]).permutation(len(sizes))
            ends, mine = np.cumsum(sizes[order]), passes == number
            at = np.searchsorted(ends, places[mine], side="right")
            draws[mine, 1], draws[mine, 2] = order[at], places[mine] - (ends - sizes[order])[at]
        return draws
