"""Which rows each step trains on. Pure and seeded: it depends on neither the workers nor where a run resumed.

A source is an endless sequence of rows: its row groups in a fresh random order for every pass. Steps are grouped in
windows. A window takes the next stretch of each source, by weight, so a small source repeats and a large one is never
cut short.

A window is a grid of steps by columns, one for each row of a batch. The stretches fill it column by column, and each
column is then shuffled. So the neighbouring frames in a row group go to different batches, and a worker that takes some
of the columns reads only their row groups.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Plan:
    group_rows: Sequence[np.ndarray]  # for each source, the number of rows in each row group
    weights: Sequence[float]
    batch_size: int
    seed: int
    window_steps: int
    frames: int = 1  # in the clip that begins at each row; a pass takes only as many clips as cover a group

    def window(self, index: int) -> np.ndarray:
        """[steps, batch, 3]: the source, row group and row within it of every sample."""
        rng = np.random.default_rng([self.seed, 0, index])
        counts = self._counts(index + 1)
        stretches = zip(counts[:-1].sum(axis=0).tolist(), counts[-1].tolist(), strict=True)
        draws = np.concatenate([self._stretch(source, *stretch, rng) for source, stretch in enumerate(stretches)])
        places = rng.permuted(np.arange(len(draws)).reshape(self.batch_size, -1), axis=1)
        return draws[rng.permutation(places).T]

    def _counts(self, windows: int) -> np.ndarray:
        """[windows, sources] rows. The rounding moves from window to window, so that it evens out."""
        rows = self.window_steps * self.batch_size
        edges = np.cumsum(self.weights)[:-1] / np.sum(self.weights) * rows
        rounded = np.floor(edges + (np.arange(windows)[:, None] * _GOLDEN + 0.5) % 1).astype(int)
        return np.diff(rounded, prepend=0, append=rows)

    def _stretch(self, source: int, start: int, count: int, rng: np.random.Generator) -> np.ndarray:
        rows = self.group_rows[source]
        clips = -(-rows // self.frames)
        passes, places = np.divmod(np.arange(start, start + count), clips.sum())
        groups, within = np.zeros((2, count), int)
        for number in np.unique(passes):
            order = np.random.default_rng([self.seed, 1 + source, number]).permutation(len(rows))
            ends, mine = np.cumsum(clips[order]), passes == number
            at = np.searchsorted(ends, places[mine], side="right")
            groups[mine], within[mine] = order[at], places[mine] - (ends - clips[order])[at]
        firsts = rng.integers(within * self.frames, np.minimum((within + 1) * self.frames, rows[groups]))
        return np.stack([np.full(count, source), groups, firsts], axis=1)
