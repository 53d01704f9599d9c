"""95% intervals for a mean error, by leaving out each independent unit of the data in turn (the jackknife).

It needs no seed and only one pass over the rows, and with Student's t it keeps its coverage
on a few units, where a bootstrap's percentiles are too narrow.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from handdata.sample import Row

_Z = 1.96
_BLOCK_IN_CORRELATION_TIMES = 8
_LEAST_BLOCKS, _LEAST_BLOCKS_OF_GROUPS = 4, 20

Interval = tuple[float, float]


@dataclass(frozen=True)
class Units:
    """What is resampled. Neighbouring units are joined in blocks where their errors are alike."""

    kind: str  # groups, blocks of time or blocks of rows
    of_row: np.ndarray  # [N] numbers, in the units' order

    @classmethod
    def of(cls, rows: Sequence[Row], scored: np.ndarray) -> "Units":
        """The `scored` rows' leakage groups; in a lone group its moments, or its pictures if they have no times."""
        if len(groups := dict.fromkeys(row.sample.group for row in compress(rows, scored))) > 1:
            numbers = {group: at for at, group in enumerate(groups)}
            return cls("groups", np.array([numbers.get(row.sample.group, 0) for row in rows]))
        firsts: dict[object, int] = {}
        moments = [
            (one.capture or "", one.frame if one.time_s is None else one.time_s, 0)
            if one.track or one.frame or one.time_s is not None
            else ("", 0, firsts.setdefault(row.picture_key, at + 1))
            for at, row in enumerate(rows)
            for one in [row.sample]
        ]
        order = {moment: at for at, moment in enumerate(sorted(set(moments)))}
        kind = "blocks of rows" if len(firsts) == len(order) else "blocks of time"
        return cls(kind, np.array([order[moment] for moment in moments]))

    def __str__(self) -> str:
        return f"{self.of_row.max() + 1} groups" if self.kind == "groups" else f"{self.kind} in one group"


def interval(term: np.ndarray, units: Units, *, share: bool = False) -> Interval | None:
    """For the mean of an [N, columns] term, or of a difference of two. None without two units, or if it is infinite.

    A `share` is of yes or no, for which no spread at all does not mean certainty.
    """
    counted = ~np.isnan(term)
    rows = counted.any(axis=1)
    _, unit = np.unique(units.of_row[rows], return_inverse=True)
    if not unit.any() or np.isinf(term).any():
        return None
    columns = counted.any(axis=0)
    sums, counts = (
        np.stack([np.bincount(unit, column) for column in values[rows][:, columns].T], axis=1)
        for values in (np.where(counted, term, 0), counted)
    )
    mean = float((sums.sum(axis=0) / counts.sum(axis=0)).mean())
    pulls = _pulls(sums, counts)
    if (blocks := _block_count(pulls, units.kind == "groups")) < len(pulls):
        starts = np.arange(blocks) * len(pulls) // blocks
        sums, counts = np.add.reduceat(sums, starts), np.add.reduceat(counts, starts)
        pulls = _pulls(sums, counts)
    weights = counts.sum(axis=1) / counts.sum()
    freedom = max(1 / (weights @ weights) - 1, 1)  # units of unequal sizes count as fewer
    t, squares = students_t(freedom), float(pulls @ pulls)
    error = math.sqrt(squares * (blocks - 1) / blocks)
    if share:
        trials = min(mean * (1 - mean) / error**2, rows.sum()) if error > 1e-12 else blocks
        return _wilson(mean, trials * (_Z / t) ** 2 if error > 1e-12 else trials)
    # Errors have a long tail, so the truth is more often on that side (Johnson, 1978).
    skew = (2 * _Z**2 + 1) * float((pulls**3).sum()) / (6 * squares**1.5) if error > 1e-12 else 0
    return mean - (t + max(-skew, 0)) * error, mean + (t + max(skew, 0)) * error


def _pulls(sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How far each unit raises the mean, about their own average."""
    left = counts.sum(axis=0) - counts
    without = np.nanmean((sums.sum(axis=0) - sums) / np.where(left, left, np.nan), axis=1)
    return without.mean() - without


def _block_count(pulls: np.ndarray, of_groups: bool) -> int:
    """Few enough that each block is many times as long as errors stay alike.

    Groups are taken to be independent unless neighbours plainly are not, as when each frame of a video is one.
    """
    count = len(pulls)
    covariance = np.fft.irfft(np.abs(np.fft.rfft(pulls, 2 * count)) ** 2)[:count]
    correlation = covariance / max(covariance[0], 1e-300)
    if of_groups and correlation[1] < 3 / math.sqrt(count):
        return count
    lasting = 2 * correlation[: np.argmax(correlation <= 0)].sum() - 1
    blocks = count / (_BLOCK_IN_CORRELATION_TIMES * max(lasting, 1))
    if of_groups:
        return min(max(int(blocks), _LEAST_BLOCKS_OF_GROUPS), count)
    return min(max(int(min(blocks, math.sqrt(count))), _LEAST_BLOCKS), count)


def _wilson(share: float, trials: float) -> Interval:
    pull = _Z**2 / trials
    centre, half = share + pull / 2, math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return max((centre - half) / (1 + pull), 0.0), min((centre + half) / (1 + pull), 1.0)


def students_t(freedom: float) -> float:
    """Its 97.5% point. Training ends with intervals, and must run on a machine that has no SciPy.

    With t = sqrt(freedom) tan(angle), the density of the angle is a power of its cosine.
    """
    edges = np.linspace(0, min(math.pi / 2, 8 / math.sqrt(freedom)), 1001)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(0.95 * mass[-1], mass, edges[1:]))
