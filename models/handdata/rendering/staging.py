"""How hands stand before a camera. Axes are a right hand's, as columns in the camera's frame."""

import numpy as np

from handcore.rig import cross, forearm_of, rotation
from handcore.skeleton import unit

_MOST_ARM_IN_FRONT = 0.72  # a cosine; beyond it the forearm hides the hand
_APART_MM = 21  # between two hands' bones
_MOST_HIDDEN = 7  # of the first hand's joints, behind the second


def any_view(pose: np.ndarray, rng: np.random.Generator, *, palm_on: bool = False) -> np.ndarray:
    """Any roll, and palm, edge or back to the camera; fingers point at it a little less often than by chance."""
    forearm = forearm_of(pose)[:, 1]
    while True:
        roll, tilt, turn = rng.uniform(0, 360), rng.normal(-5, 35), rng.uniform(0, 360)
        turn = rng.normal(180, 30) if palm_on else turn
        axes = rotation((0, 0, 1), roll) @ rotation((1, 0, 0), tilt) @ rotation((0, 1, 0), turn)
        if axes[2] @ forearm < _MOST_ARM_IN_FRONT:
            return axes


def own_view(pose: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As its owner sees it: the forearm comes from below and from the right, and leads away."""
    roll, away = 180 - np.clip(rng.normal(30, 22), -15, 80), np.clip(rng.normal(35, 13), 5, 58)
    turn = rng.uniform(-170, -110) if rng.random() < 0.15 else rng.normal(-45, 35)  # 0 shows the back, -90 the thumb
    return rotation((0, 0, 1), roll) @ rotation((1, 0, 0), away) @ rotation((0, 1, 0), turn) @ forearm_of(pose).T


def facing(direction: np.ndarray) -> np.ndarray:
    """Turns a view that was chosen for the middle of the picture, so that it is the same along `direction`."""
    z = unit(direction)
    x = unit(cross(np.array([0.0, 1, 0]), z))
    return np.stack([x, cross(z, x), z], axis=-1)


def beside(first_mm: np.ndarray, second_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A move that brings the second hand over, behind or next to the first, neither in it nor hiding much of it.

    Each is given as its 21 joints and then points along its forearm, in the camera's frame.
    """
    centre, own_centre = first_mm[:21].mean(axis=0), second_mm[:21].mean(axis=0)
    across, towards = facing(centre), unit(centre)
    first, second = (first_mm - centre) @ across, (second_mm - own_centre) @ across
    way = unit(unit(second[-1, :2]) + rng.normal(0, 0.6, 2))  # to its own arm's side, so that it reaches in
    in_front, apart_mm = rng.random() < 0.5, rng.uniform(40, 125)
    depths = second[None, :, 2] - first[:, None, 2]
    while True:
        shift = apart_mm * way
        flat = np.linalg.norm(second[None, :, :2] + shift - first[:, None, :2], axis=-1)
        near = flat < _APART_MM
        if not in_front or (flat[:21] < 14).any(axis=1).sum() <= _MOST_HIDDEN:
            break
        apart_mm += 15
    sign = -1 if in_front else 1
    clear = np.max((np.sqrt(np.maximum(_APART_MM**2 - flat**2, 0)) - sign * depths)[near], initial=-10)
    depth = sign * (clear + rng.exponential(12))
    return centre - own_centre + across[:, :2] @ shift + depth * towards


def past_an_edge(joints_px: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """A move in pixels that leaves up to a third of the joints outside a square picture."""
    axis, far = rng.integers(2), rng.random() < 0.5
    outside, shift = rng.uniform(0.06, 0.33), np.zeros(2)
    shift[axis] = far * size - 0.5 - np.quantile(joints_px[:, axis], 1 - outside if far else outside)
    return shift
