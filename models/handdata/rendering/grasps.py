"""A hand closed on an object: the object is laid in it, and each digit takes the pose that touches it best."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from handcore.rig import Rig, mean_rig, rotation
from handcore.skeleton import unit
from handdata.rendering.objects import Solid
from handdata.rendering.poses import clear_thumb, random_wrist, thumb_cost, thumbs_of

_GRIPS = {
    "mug": ("wrap", "wrap", "wrap", "end"),
    "bottle": ("wrap",),
    "can": ("wrap", "wrap", "end"),
    "box": ("edge", "edge", "wrap", "pads"),
    "phone": ("palm", "palm", "edge", "pads"),
    "card": ("pads", "pads", "edge"),
    "ball": ("wrap", "wrap", "pads"),
    "tool": ("wrap", "wrap", "wrap", "pads"),
    "pen": ("pads", "pads", "wrap"),
}
_SPREAD = np.array([10, 0, -8, -19])
_DIGIT_RADIUS_MM, _PALM_RADIUS_MM = 7.5, 13
_STEPS_MM = np.arange(0, 150, 3)


@dataclass(frozen=True)
class Grasp:
    pose: np.ndarray
    solid: Solid
    axes: np.ndarray  # of the solid, in the hand's frame
    centre_mm: np.ndarray

    @classmethod
    def random(cls, rng: np.random.Generator, rig: Rig) -> "Grasp":
        solid = Solid.random(rng)
        grip = _GRIPS[solid.kind][rng.integers(len(_GRIPS[solid.kind]))]
        grasp = cls(np.r_[np.zeros(20), random_wrist(rng)], solid, *_laid(solid, grip, rig, rng))
        spread = _SPREAD * (rng.uniform(0.3, 1.3) if solid.kind == "ball" or grip == "end" else rng.uniform(0, 0.7))
        grasp._close_fingers(grip, spread * min(max(solid.half_mm[1:]) / 35, 1), rig, rng)
        thumbs = thumbs_of(rig)
        wish = (25, 45, 5, 5) if rng.random() < (0.7 if grip == "palm" else 0.2) else (68, 48, 12, 18)
        cost = 0.25 * thumb_cost(rng.normal(wish, 10)) + grasp._misfit(thumbs, (0, 0.2, 1), 60)
        grasp.pose[:4] = clear_thumb(cost, thumbs, rig.posed_joints(grasp.pose))
        return grasp

    def distance_mm(self, points_mm: np.ndarray) -> np.ndarray:
        """From the solid's surface to [..., 3] points in the hand's frame; negative inside."""
        own = self.axes.T @ points_mm.reshape(-1, 3).T - (self.centre_mm @ self.axes)[:, None]
        return self.solid.distance_mm(own.astype(np.float32)).reshape(points_mm.shape[:-1])

    def _misfit(self, digits: np.ndarray, weights: tuple[float, ...], reach_mm: float | np.ndarray) -> np.ndarray:
        """For the last three joints of digits: how far they go into the solid, and how far they stay from it."""
        gaps = self.distance_mm(_WITH_MIDDLES @ digits) - _DIGIT_RADIUS_MM
        return 6 * np.maximum(-gaps, 0) @ np.ones(5) + np.minimum(np.maximum(gaps[..., :3], 0) @ weights, reach_mm)

    def _close_fingers(self, grip: str, spread: np.ndarray, rig: Rig, rng: np.random.Generator) -> None:
        flexions, directions = _fingers()
        bones = (directions @ rotation((0, 0, 1), spread)).reshape(4, -1, 3, 3)
        digits = rig.joints_mm[5::4, None, None] + (bones * rig.lengths_mm[1:, None, :, None]).cumsum(axis=2)
        wish = np.tile(rng.normal((45, 25, 14) if grip in ("edge", "pads") else (45, 55, 32), 12), (4, 1))
        reach_mm = np.full((4, 1), 60.0)
        if grip == "pads":  # the last fingers take no part, and are curled or raised
            idle = rng.integers(1, 5)
            wish[idle:], reach_mm[idle:] = np.array([70, 90, 50]) * rng.uniform(0.15, 1), 0
        elif rng.random() < 0.15:  # a forefinger that points along it
            wish[0], reach_mm[0] = rng.normal((20, 15, 8), 8), 4
        cost = 0.1 * np.abs(flexions - rng.normal(wish, 5)[:, None]) @ (1, 1, 0.5)
        cost += self._misfit(digits, (0, 0.2, 1) if grip in ("edge", "pads", "end") else (0.4, 0.5, 1), reach_mm)
        self.pose[4:20] = np.c_[spread, flexions[cost.argmin(axis=1)]].ravel()


_WITH_MIDDLES = np.r_[np.eye(3), [(0.5, 0.5, 0), (0, 0.5, 0.5)]]


@cache
def _fingers() -> tuple[np.ndarray, np.ndarray]:
    """Flexions over a finger's range, and the directions that they give its three bones, one after another."""
    knuckle, middle = (grid.ravel() for grid in np.meshgrid(np.linspace(-12, 86, 17), np.linspace(0, 100, 15)))
    last = np.clip(0.6 * middle + np.random.default_rng(0).normal(0, 9, len(middle)), -8, 75)
    flexions = np.c_[knuckle, middle, last]
    joints = mean_rig().posed_joints(np.pad(flexions, ((0, 0), (5, 14))))
    return flexions, unit(np.diff(joints[:, 5:9], axis=1)).reshape(-1, 3)


def _laid(solid: Solid, grip: str, rig: Rig, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The solid's axes and centre, as near the palm as the grip lets it come."""
    (length, width, _), knuckle_mm = solid.half_mm, rig.joints_mm[9, 1]
    slant, pitch, start, out = rng.normal(18, 10), rng.normal(0, 10), (0, knuckle_mm - 12, 0), (0, 0.15, 1.0)
    if grip == "palm":
        slant, start, out = rng.normal(38, 14), (0, knuckle_mm - 12, 0), (0, 0, 1)
    elif grip in ("edge", "pads"):
        slant, pitch, start, out = rng.normal(8, 12), rng.normal(55, 10), (8, knuckle_mm - 20, 0), (0, 0.55, 0.83)
    axes = rotation((0, 0, 1), slant) @ rotation((1, 0, 0), pitch)
    centre = rng.normal(start, 4) + axes[:, 0] * rng.uniform(-0.15, 0.5) * max(length - 25, 0)
    if grip == "pads":
        axes = axes @ rotation((0, 0, 1), rng.normal(35, 25) if solid.kind in ("pen", "tool") else 0)
        centre = rng.normal((20, knuckle_mm + 10, 58), 5) + axes[:, 1] * max(width - 22, 0)
        centre += axes[:, 0] * rng.uniform(-0.2, 0.6) * max(length - 20, 0)
    elif grip == "end":
        axes = rotation((1, 0, 0), rng.normal(-20, 10)) @ rotation((0, 1, 0), 90)
        centre, out = rng.normal((5, knuckle_mm - 8, rng.uniform(15, 45) + length), 4), (0, 0.3, 1)
    elif rng.random() < 0.15:
        axes = axes * (-1, -1, 1)  # upside down
    knuckles = rig.joints_mm[5::4]
    palm = np.r_[knuckles, 0.7 * knuckles + (0, 0, 4), rig.joints_mm[:2], [rig.joints_mm[1] + (6, 12, 10)]]
    centres = centre + _STEPS_MM[:, None] * np.array(out)
    free = solid.distance_mm(((palm - centres[:, None]) @ axes).T).min(axis=0) > _PALM_RADIUS_MM
    return axes, centres[free.argmax()]
