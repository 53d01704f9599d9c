"""Natural poses within anatomical limits, in the rig's 22 angles."""

from functools import cache

import numpy as np

from handcore.rig import Rig, cross, mean_rig, unit

KINDS = {"relaxed": 0.18, "counting": 0.22, "fist": 0.07, "pinch": 0.22, "grasp": 0.21, "free": 0.1}
_THUMB_LIMITS = np.array([(0, 15, -12, -25), (85, 65, 55, 75)])
_FINGER_LIMITS = np.array([(-25, -5, -8), (90, 108, 80)])
_WRIST_LIMITS = np.array([(-60, -28), (65, 20)])
_FULL_CURL = np.array([76, 100, 62])
_FULL_SPREAD = np.array([17, 0, -14, -32])
_CLEARANCE_MM = 14  # between the thumb's bones and a finger's
_TOUCHING_MM = (9, 16)  # between two tips whose pads meet
_NEAR_PINCHES = 0.22


def random_pose(rng: np.random.Generator, rig: Rig | None = None) -> tuple[np.ndarray, str]:
    """A pose, and its kind. Where fingers touch, they do so on `rig`."""
    rig = rig or mean_rig()
    kind = str(rng.choice(list(KINDS), p=list(KINDS.values())))
    curl, touched = _curls(kind, rng)
    claw = rng.normal(0, 20 if kind in ("free", "grasp") else 11)  # bends the middle joints instead of the knuckles
    flexion = curl[:, None] * _FULL_CURL + (claw + rng.normal(0, 7, (4, 1))) * np.array([-1, 1, 0.6])
    flexion = np.clip(flexion + rng.normal(0, 4, (4, 3)), *_FINGER_LIMITS)
    flexion[:, 0] = np.minimum(flexion[:, 0], _least_of_neighbours(flexion[:, 0]) + 70)  # their tendons are joined
    spread = _FULL_SPREAD * (rng.beta(1.2, 1.5) * 1.15 - 0.15) + rng.normal(0, 3, 4) + rng.normal(-2, 4)
    spread = np.minimum.accumulate(spread + 4 * np.arange(-1, -5, -1)) - 4 * np.arange(-1, -5, -1)  # no crossing
    closing = np.clip(flexion[:, 0] / 100, 0, 1)
    spread = spread * (1 - closing) + closing * (2, 0, -3, -8)
    wrist = np.clip(rng.normal(0, (24, 10)), *_WRIST_LIMITS)
    pose = np.concatenate([np.zeros(4), np.c_[spread, flexion].ravel(), wrist])
    if kind == "pinch" and touched:
        return _pinched(pose, touched, rig, rng), kind
    pose[:4] = _thumb(kind, touched, mean_rig().posed_joints(pose), rng)
    return pose, kind


def _pinched(pose: np.ndarray, tip: int, rig: Rig, rng: np.random.Generator) -> np.ndarray:
    """The pose with the thumb's tip on the pad of `tip`, or nearly, by damped Gauss-Newton steps on both digits."""
    finger, moving = (tip - 8) // 4, np.r_[:4, tip - 4 : tip]
    arch, pose = rng.random(), pose.copy()  # from flat pads to a ring
    pose[:4] = rng.normal((48 + 12 * finger, 42 - 2 * finger, 8 + 14 * arch + 6 * finger, 40 * arch), (7, 5, 7, 9))
    pose[tip - 3 : tip] = rng.normal((58 - 20 * arch + 3 * finger, 25 + 40 * arch, 5 + 35 * arch), 6)
    pose[tip - 4] = rng.normal((0, 0, 0, -2)[finger], 3)
    for beside in (at for at in (tip - 7, tip + 1) if 5 <= at <= 17):
        pose[beside] = max(pose[beside], pose[tip - 3] - rng.uniform(30, 65))  # their tendons are joined
    gap_mm = rng.uniform(20, 45) if rng.random() < _NEAR_PINCHES else rng.uniform(*_TOUCHING_MM)
    limits = np.c_[_THUMB_LIMITS, (-14, 12), _FINGER_LIMITS]
    nudges, ease = np.r_[np.zeros((1, 22)), np.eye(22)[moving]], np.array([1.5, 1, 1, 1, 0.1, 1, 1, 0.5])
    for _ in range(8):
        pose[moving] = np.clip(pose[moving], *limits)
        joints = rig.posed_joints(pose + nudges)
        along = unit(joints[:, tip] - joints[:, tip - 1])
        pad = unit(cross(np.array([1.0, 0, 0]), along) + (0.8 * arch - 0.1) * along + (0.1 * finger, 0, 0))
        miss = joints[:, 4] - joints[:, tip] - gap_mm * pad
        if miss[0] @ miss[0] < 1:
            break
        slopes = miss[1:] - miss[0]
        downhill = -slopes @ miss[0]
        stuck = np.where(downhill > 0, pose[moving] >= limits[1], pose[moving] <= limits[0])
        give = slopes * (ease * ~stuck)[:, None]
        pose[moving] -= give @ np.linalg.solve(slopes.T @ give + 0.02 * np.eye(3), miss[0])
    pose[moving] = np.clip(pose[moving], *limits)
    return pose


def _least_of_neighbours(values: np.ndarray) -> np.ndarray:
    return np.minimum(values[[1, 0, 1, 2]], values[[1, 2, 3, 2]])


def _curls(kind: str, rng: np.random.Generator) -> tuple[np.ndarray, int | None]:
    """How curled each finger is, from 0 to 1, and the joint that the thumb goes to."""
    slope, touched = np.arange(4) - 1.5, None
    if kind == "relaxed":
        level = rng.beta(1, 2.5) * 0.8 - 0.04
        curl = level + slope * level * rng.normal(0.15, 0.2)
    elif kind == "counting":
        down = np.roll(np.arange(4) >= rng.integers(1, 4), rng.choice(4, p=(0.55, 0.17, 0.08, 0.2)))
        down = rng.random(4) < 0.5 if rng.random() < 0.3 else down
        curl = np.where(down, rng.uniform(0.65, 1.02), rng.uniform(-0.03, 0.15))
        touched = 7 + 4 * int(down.argmax()) if down.any() and rng.random() < 0.65 else None
    elif kind == "fist":
        curl, touched = np.full(4, rng.uniform(0.8, 1.05)), (6, 7, 11, None)[rng.integers(4)]
    elif kind == "pinch":
        finger = int(rng.integers(4))
        curl = rng.uniform(-0.05, 0.3) * rng.random() ** 0.5 + slope * rng.normal(0, 0.04)
        if finger < 2 and rng.random() < 0.4 - 0.25 * finger:  # the fingers beyond it curl too
            curl[finger:] = rng.uniform(0.4, 1)
        touched = 8 + 4 * finger
    elif kind == "grasp":
        curl = rng.uniform(0.2, 0.68) + slope * rng.normal(0.03, 0.06)
    else:
        curl = np.convolve(rng.uniform(-0.25, 1.2, 6), (0.15, 0.7, 0.15), "valid")
    return np.clip(curl + rng.normal(0, 0.045, 4), -0.05, 1.05), touched


@cache
def _thumbs() -> tuple[np.ndarray, np.ndarray]:
    """Angles spread over the thumb's range, and where each puts its last two joints."""
    angles = np.random.default_rng(0).uniform(_THUMB_LIMITS[0], _THUMB_LIMITS[1], (600, 4))
    return angles, mean_rig().posed_joints(np.pad(angles, ((0, 0), (0, 18))))[:, 3:5].astype(np.float32)


def _thumb(kind: str, touched: int | None, joints: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The thumb nearest to what the pose asks for, among those that go through no finger."""
    angles, ends = _thumbs()
    wish = (rng.uniform(35, 80), rng.uniform(35, 62), 12, 15) if kind == "grasp" else (22, rng.uniform(18, 60), 5, 0)
    wished = rng.uniform(_THUMB_LIMITS[0], _THUMB_LIMITS[1]) if kind == "free" else rng.normal(wish, (14, 4, 13, 18))
    cost = np.linalg.norm((angles - wished) * (1, 1.5, 0.6, 0.5), axis=1)
    if touched:
        aim = joints[touched] + (0, 0, 18)
        cost = 0.1 * cost + np.linalg.norm(ends[:, 1] - aim, axis=1)
    best = np.argsort(cost)[:40]
    fingers = joints[5:].reshape(4, 4, 3)
    points = np.concatenate([fingers, (fingers[:, 1:] + fingers[:, :-1]) / 2], axis=1).reshape(-1, 3)
    nearest = np.linalg.norm(ends[best, :, None] - points, axis=-1).min(axis=(1, 2))
    chosen = best[np.argmin(cost[best] + 5 * np.maximum(_CLEARANCE_MM - nearest, 0))]
    return np.clip(angles[chosen] + rng.normal(0, 2.5, 4), *_THUMB_LIMITS)
