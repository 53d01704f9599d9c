"""Scores with their intervals, and paired differences between two models' scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from handdata.metrics import mean_error
from handdata.protocols import Scores
from handspan.evaluation.intervals import Interval, Units, interval

_SHARES = ("found", "side_accuracy", "switch_rate", "false_per_picture")  # the last, while no picture has two


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: Interval | None = None


def estimates(scores: Scores, units: Units) -> dict[str, Estimate]:
    terms, found = scores.detection | scores.terms, {}
    for name, value in scores.numbers.items():
        ends = None
        if name in terms:
            ends = interval(terms[name], units, share=name in _SHARES and np.nanmax(terms[name]) <= 1)
        most = 1.0 if name.endswith("auc") else np.inf
        found[name] = Estimate(value, ends and (max(ends[0], 0.0), min(ends[1], most)))
    return found


def differences(scores: Scores, other: Scores, units: Units) -> dict[str, Estimate]:
    """Each score less the other's, row by row, so that what makes a row hard for both cancels out."""
    mine, theirs = scores.detection | scores.terms, other.detection | other.terms
    with np.errstate(invalid="ignore"):
        gaps = {name: term - theirs[name] for name, term in mine.items() if name in theirs}
    return {name: _difference(name, gap, units) for name, gap in gaps.items() if not np.isnan(gap).all()}


def _difference(name: str, gap: np.ndarray, units: Units) -> Estimate:
    if name in _SHARES and not np.nan_to_num(gap).any():  # never differing here is no proof that they never do
        ends = interval(gap, units, share=True)
        return Estimate(0.0, ends and (-ends[1], ends[1]))
    return Estimate(mean_error(gap), interval(gap, units))


def with_intervals(found: Mapping[str, Estimate]) -> dict[str, Any]:
    """For JSON."""
    intervals = {name: list(one.interval) for name, one in found.items() if one.interval}
    return {name: one.value for name, one in found.items()} | {"intervals": intervals}
