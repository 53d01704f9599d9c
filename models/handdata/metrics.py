"""Errors between [N, 21, axes] predictions and labels. Unknown labels are NaN and never count."""

from collections.abc import Sequence

import numpy as np

from handcore.skeleton import known
from handdata.sample import Sample


def joint_errors(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """[N, 21] distances: NaN where the label is unknown, infinite where only the prediction is."""
    errors = np.linalg.norm(predicted - truth, axis=-1)
    return np.where(known(truth) & np.isnan(errors), np.inf, errors)


def per_joint_mean(values: np.ndarray) -> np.ndarray:
    """The mean down each column; NaN for a column with no data."""
    counts = (~np.isnan(values)).sum(axis=0)
    return np.nansum(values, axis=0) / np.where(counts, counts, np.nan)


def mean_error(errors: np.ndarray) -> float:
    """The mean of each joint, averaged over the joints with data, as the publishers' scorers do."""
    return float(np.nanmean(per_joint_mean(errors)))


def pck(errors: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """The share of errors at or below each threshold, per joint and then averaged."""
    columns = [np.sort(column[~np.isnan(column)]) for column in errors.T]
    curves = [np.searchsorted(c, thresholds, side="right") / len(c) for c in columns if len(c)]
    return np.mean(curves, axis=0) if curves else thresholds * np.nan


def areas(errors: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """The area under each error's own PCK curve, from 0 to 1. Their mean is the area under the mean curve."""
    steps = np.triu(np.ones((len(thresholds) + 1, len(thresholds))))
    by_step = np.trapezoid(steps, thresholds) / (thresholds[-1] - thresholds[0])
    return np.where(np.isnan(errors), np.nan, by_step[np.searchsorted(thresholds, errors)])


def centroid(joints: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """[N, 1, 3] mean of the joints where [N, 21] `mask` holds."""
    return np.where(mask[..., None], joints, 0).sum(axis=1, keepdims=True) / mask.sum(axis=1)[:, None, None]


def procrustes(predicted: np.ndarray, truth: np.ndarray, *, reflections: bool = False) -> np.ndarray:
    """Each prediction moved, turned and scaled onto its known labels."""
    mask = known(truth)
    centre = centroid(truth, mask)
    source = predicted - centroid(predicted, mask)
    a, b = (np.nan_to_num(np.where(mask[..., None], x, 0)) for x in (source, truth - centre))
    u, singular, vt = np.linalg.svd(a.transpose(0, 2, 1) @ b)
    if not reflections:
        sign = np.sign(np.linalg.det(u @ vt))
        u[:, :, -1] *= sign[:, None]
        singular[:, -1] *= sign
    scale = singular.sum(axis=1) / np.maximum((a**2).sum(axis=(1, 2)), 1e-12)
    return scale[:, None, None] * source @ u @ vt + centre


def consecutive_triples(samples: Sequence[Sample]) -> np.ndarray:
    """[M, 3] indices of every three consecutive frames of one track. Gaps break a run."""
    at = {(s.track, s.frame): index for index, s in enumerate(samples) if s.track is not None}
    triples = [
        (at.get((s.track, s.frame - s.frame_step)), index, at.get((s.track, s.frame + s.frame_step)))
        for index, s in enumerate(samples)
        if s.track is not None
    ]
    return np.array([triple for triple in triples if None not in triple], dtype=int).reshape(-1, 3)


def acceleration_errors(predicted: np.ndarray, truth: np.ndarray, triples: np.ndarray) -> np.ndarray:
    """[N, 21] distances between predicted and true second differences, at the middle frame of each triple."""
    before, now, after = triples.T
    errors = np.full(truth.shape[:2], np.nan)
    errors[now] = joint_errors(*(x[before] - 2 * x[now] + x[after] for x in (predicted, truth)))
    return errors
