"""A depth picture beside the colour one fixes a hand's distance and size, and corrects its joints' depths.

The fitted hand's visible skin is compared with the readings. The ratio that most of it agrees on scales the hand
about the camera, which moves no pixel. Each joint then moves along its ray by what is left over on the skin near it.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from handcore.errors import InputError
from handcore.hand import Hand
from handcore.hints import Hints
from handcore.images import depths_of
from handcore.skeleton import WRIST, lengths_of, unit
from handcore.surface import vertex_areas

DEPTH_HELP = "A depth picture that is aligned with the colour one: 16-bit millimetres, or floating-point metres."
_FARTHEST_M = 30  # floating-point readings beyond this are millimetres
_LENGTHS_MM = (90, 270)  # a reading that would make the hand's length another is of something else
_SQUARE_ON = 0.3  # the least cosine at which skin is read
_CELL_MM, _BEHIND_MM = 10, 15  # skin is hidden if it is this far behind other skin in its cell
_AGREEING_MM, _LEAST_AGREEING = 50, 0.2  # this share of the visible skin must be read, within a band this deep
_REACH_MM, _OUTLIER_MM, _DOUBT = 28, 15, 0.0025  # of the skin that corrects a joint; doubt is in shares of all of it
_UNUSED = "not used: too few of its readings on this hand fit a hand. Check its alignment and its unit"


@dataclass(frozen=True)
class DepthPicture:
    readings: np.ndarray  # [h, w] along the camera's axis; zero or NaN where there is none
    unit_mm: float
    zoom: np.ndarray  # its pixels for each of the colour picture's, along x and y

    @classmethod
    def beside(cls, image: np.ndarray, depth: Any, hints: Hints) -> "DepthPicture | None":
        """`depth` is an array or a path, with the picture's view at any resolution, or None."""
        if depth is None:
            return None
        if hints.camera is None:
            raise InputError("a depth picture needs the colour camera's intrinsics, which its driver reports")
        readings = np.asarray(depths_of(depth))
        readings = readings[..., 0] if readings.shape[2:] == (1,) else readings
        if readings.ndim != 2 or not readings.size or readings.dtype.kind not in "uif" or readings.itemsize < 2:
            raise InputError(
                f"depth must be one channel of 16-bit millimetres or floating-point metres, not {readings.dtype} "
                f"{readings.shape}. A coloured or 8-bit view of it has lost the distances"
            )
        size, own = np.array(image.shape[1::-1]), np.array(readings.shape[::-1])
        if abs(own[1] - size[1] * own[0] / size[0]) > 1:
            raise InputError(
                f"the depth picture is {own[0]}x{own[1]} and the colour one {size[0]}x{size[1]}, so they are not one "
                "view: align depth to colour in the camera's driver"
            )
        return cls(readings, _unit_mm(readings), own / size)

    def at(self, points_px: np.ndarray) -> np.ndarray:
        """Millimetres at the colour picture's pixels; zero outside it."""
        places = np.floor((points_px + 0.5) * self.zoom)
        inside = ((places >= 0) & (places < self.readings.shape[::-1])).all(axis=1)
        columns, rows = np.where(inside[:, None], places, 0).astype(int).T
        return np.nan_to_num(self.readings[rows, columns].astype(float), posinf=0, neginf=0) * inside * self.unit_mm


def _unit_mm(readings: np.ndarray) -> float:
    if readings.dtype.kind != "f":
        return 1.0
    some = readings.ravel()[:: readings.size // 4096 | 1]
    some = some[np.isfinite(some) & (some > 0)]
    return 1.0 if some.size and some.min() > _FARTHEST_M else 1000.0


def with_depth(hand: Hand, depth: DepthPicture, hints: Hints) -> tuple[Hand, float | None]:
    """The hand as measured, and the factor on its size; or, with no usable reading, a note in `assumed` and None."""
    skin_mm, areas = _visible_skin(hand)
    read_mm = depth.at(hand.to_px(skin_mm))
    lengths_mm = read_mm / skin_mm[:, 2] * hand.fit.shape.length_mm
    usable = (lengths_mm > _LENGTHS_MM[0]) & (lengths_mm < _LENGTHS_MM[1])
    skin_mm, read_mm, shares = skin_mm[usable], read_mm[usable], areas[usable] / areas.sum()
    if (scale := _agreed_ratio(read_mm, skin_mm[:, 2], shares)) is None:
        return replace(hand, assumed=hand.assumed | {"depth": _UNUSED}), None
    joints_mm, skin_mm = scale * (hand.joints_mm + hand.wrist_mm), scale * skin_mm
    joints_mm *= 1 + _left_over_mm(joints_mm, skin_mm, read_mm - skin_mm[:, 2], shares)[:, None] / joints_mm[:, 2:]
    if hints.hand_length_mm:  # the caller knows the size
        return replace(hand, wrist_mm=joints_mm[WRIST]), 1.0
    assumed = {key: text for key, text in hand.assumed.items() if key != "hand_length"}
    return replace(hand, joints_mm=joints_mm - joints_mm[WRIST], wrist_mm=joints_mm[WRIST], assumed=assumed), scale


def _visible_skin(hand: Hand) -> tuple[np.ndarray, np.ndarray]:
    """The vertices that the camera sees, and how much of its picture each stands for."""
    mesh = hand.mesh()
    points_mm, normals = mesh.vertices_mm, vertex_areas(mesh)
    depths_mm = np.maximum(points_mm[:, 2], 1)
    cells = (points_mm[:, :2] * (depths_mm.mean() / _CELL_MM / depths_mm)[:, None]).round()
    cell = np.unique(cells @ (1, 1j), return_inverse=True)[1]
    nearest_mm = np.full(cell.max() + 1, np.inf)
    np.minimum.at(nearest_mm, cell, depths_mm)
    areas = -np.vecdot(normals, unit(points_mm))
    seen = (areas > _SQUARE_ON * lengths_of(normals)) & (depths_mm < nearest_mm[cell] + _BEHIND_MM) & (depths_mm > 1)
    return points_mm[seen], areas[seen]


def _agreed_ratio(read_mm: np.ndarray, expected_mm: np.ndarray, shares: np.ndarray) -> float | None:
    """The mean in the band that holds most of the skin, which leaves out what is behind the hand and what it holds."""
    if not len(shares):
        return None
    order = np.argsort(read_mm / expected_mm)
    ratios, shares = (read_mm / expected_mm)[order], shares[order]
    ends = np.searchsorted(ratios, ratios * (1 + _AGREEING_MM / expected_mm.mean()))
    totals = np.concatenate([[0], shares.cumsum()])
    first = int((totals[ends] - totals[:-1]).argmax())
    band = slice(first, ends[first])
    return float(np.average(ratios[band], weights=shares[band])) if shares[band].sum() >= _LEAST_AGREEING else None


def _left_over_mm(joints_mm: np.ndarray, skin_mm: np.ndarray, misses_mm: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """For each joint, a robust mean of the misses near it, drawn towards zero where few are."""
    near = shares / shares.sum() * np.exp(-((lengths_of(joints_mm[:, None] - skin_mm) / _REACH_MM) ** 2) / 2)
    left_mm = np.zeros(len(joints_mm))
    for _ in range(3):
        weights = near / (1 + ((misses_mm - left_mm[:, None]) / _OUTLIER_MM) ** 2) ** 2
        left_mm = weights @ misses_mm / (weights.sum(axis=1) + _DOUBT)
    return left_mm
