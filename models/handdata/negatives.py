"""Boxes that hold no hand, from which a network learns presence: a face, a room, a forearm, half a hand."""

import cv2
import numpy as np

from handcore.skeleton import JOINTS, MIDDLE_MCP, WRIST, known
from handdata.sample import Row

_MOST_JOINTS = 8  # a box with more than these near it has found its hand
_NEAR = 0.65  # in box sides from its centre, which is about what a crop shows
_TRIES = 8
_SPOTS, _PX_PER_SPOT = 16, 8  # along each side of a picture


def busy_spot(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random x and y, as shares of the picture, likelier where it has detail. A bare wall teaches little."""
    side = _SPOTS * _PX_PER_SPOT
    edges = cv2.convertScaleAbs(cv2.Laplacian(cv2.resize(image, (side, side))[..., 1], cv2.CV_16S))
    detail = cv2.resize(edges, (_SPOTS, _SPOTS), interpolation=cv2.INTER_AREA).ravel() + 1.0
    down, across = divmod(rng.choice(len(detail), p=detail / detail.sum()), _SPOTS)
    return (rng.random(2) + np.array([across, down])) / _SPOTS


def box_without_hand(row: Row, image: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """None if too little is known of the row's hand to keep clear of it. `image` is the row's."""
    if not row.sample.has_hand:
        return _anywhere(np.array(row.size), image, rng)
    joints_px = row.sample.joints_px
    if not known(joints_px)[[WRIST, MIDDLE_MCP]].all():
        return None
    middle, extent = (row.box_px[:2] + row.box_px[2:]) / 2, (row.box_px[2:] - row.box_px[:2]).max()
    on_forearm = rng.random() < 0.4
    for _ in range(_TRIES):
        if on_forearm:
            side = extent * rng.uniform(0.35, 0.8)
            centre = joints_px[WRIST] + (joints_px[WRIST] - joints_px[MIDDLE_MCP]) * rng.uniform(0.2, 0.9)
        else:
            side, turn = extent * rng.uniform(0.4, 1.1), rng.uniform(0, 2 * np.pi)
            centre = middle + extent * rng.uniform(0.45, 0.9) * np.array([np.cos(turn), np.sin(turn)])
        near = np.linalg.norm(joints_px - centre, axis=1) < _NEAR * side
        if near.sum() + JOINTS - known(joints_px).sum() <= _MOST_JOINTS:
            return _square(centre, side)
    return None


def _anywhere(size: np.ndarray, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """In an upright or square picture, half are round the middle, where a portrait has its face."""
    if size[0] <= size[1] and rng.random() < 0.5:
        return _square(size * rng.normal(0.5, 0.06, 2), size.min() * rng.uniform(0.25, 0.7))
    side = size.min() * 0.5 * 0.15 ** rng.random()
    return _square(np.clip(size * busy_spot(image, rng), 0.7 * side, size - 0.7 * side), side)


def _square(centre: np.ndarray, side: float) -> np.ndarray:
    return np.concatenate([centre - side / 2, centre + side / 2])
