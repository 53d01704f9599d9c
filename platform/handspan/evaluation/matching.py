"""Which of a picture's hands answers for which of its labelled ones."""

from collections.abc import Sequence

import numpy as np

from handdata.answers import NO_ANSWER, Answers
from handdata.sample import Row

_LEAST_EXTENT, _MOST_EXTENT = 1 / 3, 2  # of a hand that finds a box, in the box's longer sides
_OTHER_SIDE = 0.25  # costs as much as corners this far off, in box sides
_NO_PIXELS, _BARRED = 1e3, 1e9


def matched(rows: Sequence[Row], hands: Answers, among: np.ndarray, *, whole: bool) -> np.ndarray:
    """For each row one of `among`, the places of its picture's hands, or `NO_ANSWER`. No hand answers twice.

    The nearest are paired. In a `whole` picture a hand must also find the box: its joints' mean lies in it, and its
    extent is from a third to twice the box's longer side. As many boxes are found as can be.
    """
    if len(rows) == len(among) == 1 and not whole:
        return among
    chosen = np.full(len(rows), NO_ANSWER)
    if not (len(among) and len(rows)):
        return chosen
    boxes = np.array([row.box_px for row in rows])[:, None]  # [rows, 1, 4]
    sizes = (boxes[..., 2:] - boxes[..., :2]).max(axis=-1)
    joints = hands.joints_px[among]
    low, high = np.fmin.reduce(joints, axis=1), np.fmax.reduce(joints, axis=1)
    cost = np.nan_to_num(np.abs(np.hstack([low, high]) - boxes).mean(axis=-1) / sizes, nan=_NO_PIXELS)
    if whole:
        given = ~np.isnan(joints)
        means = np.where(given, joints, 0).sum(axis=1) / np.maximum(given.sum(axis=1), 1)
        inside = ((boxes[..., :2] <= means) & (means <= boxes[..., 2:])).all(axis=-1)
        extents = (high - low).max(axis=-1)
        cost[~(inside & (_LEAST_EXTENT * sizes <= extents) & (extents <= _MOST_EXTENT * sizes))] = _BARRED
    else:
        cost += _OTHER_SIDE * (np.array([[row.sample.side] for row in rows], object) != hands.side[among])
    if len(rows) == 1:
        pairs = [(0, cost.argmin())]
    else:
        from scipy.optimize import linear_sum_assignment  # slow to import, and most pictures have one hand

        pairs = list(zip(*linear_sum_assignment(cost), strict=True))
    for row, hand in pairs:
        if cost[row, hand] < _BARRED:
            chosen[row] = among[hand]
    return chosen
