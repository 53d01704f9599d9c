"""Natural poses within anatomical limits, in the rig's 22 angles."""

from functools import cache

import numpy as np

from handcore.rig import FLEXION_LIMITS, THUMB_LIMITS, Rig, cross, mean_rig
from handcore.skeleton import unit

KINDS = {
    "relaxed": 0.15,
    "flat": 0.11,
    "counting": 0.12,
    "sign": 0.18,
    "fist": 0.04,
    "pinch": 0.27,
    "grasp": 0.04,
    "free": 0.09,
}
_WRIST_LIMITS = np.array([(-60, -28), (65, 20)])
_FULL_CURL = np.array([76, 100, 62])
_FULL_SPREAD = np.array([17, 0, -14, -32])
_CLOSEST = np.array([0, 3, 4.5, 6])  # spreads at which straight fingers lie against each other
_CLEARANCE_MM = 14  # between the thumb's bones and a finger's
_TOUCHING_MM = (9, 16)  # between two tips whose pads meet
_NEAR_PINCHES = 0.22
_FINGER_SHAPES = {  # three flexions
    "I": (1, 2, 2),  # straight
    "L": (70, 8, 4),  # bent at the knuckle
    "K": (42, 6, 3),  # half so
    "C": (22, 42, 25),  # curved
    "O": (42, 56, 28),  # more so
    "X": (18, 70, 48),  # hooked
    "E": (12, 98, 64),  # clawed shut
    "A": (80, 92, 16),  # folded, with its last bone flat on the palm
    "S": (82, 100, 62),  # as in a fist
    "G": (58, 80, 38),  # loosely so
}
_OUT, _BESIDE, _ACROSS, _OPPOSED = (10, 58, -4, -12), (14, 20, 6, 0), (74, 26, 42, 36), (62, 50, 4, 8)
# The fingers' shapes, how far they spread, and the thumb's angles or the joint that it lies on.
_SIGNS: tuple[tuple[str, float, tuple[int, ...] | int], ...] = (
    *(("SSSS", 0, thumb) for thumb in (_OUT, _OUT, _BESIDE)),  # a thumb up
    *(("ISSS", 0.2, thumb) for thumb in (_OUT, 10, 11)),  # pointing
    *((fingers, 0.2, 11) for fingers in ("IGGG", "KGGG", "KSSS", "XSSS", "IOOO")),
    *((fingers, 0, _OPPOSED) for fingers in ("CCCC", "LLLL", "KKKK", "CSSS", "KSSS", "CGGG", "KKSS")),
    *(("IISS", spread, thumb) for spread in (0, 1.1) for thumb in (15, _OUT)),
    *((fingers, 0, 12) for fingers in ("OOOO", "LLLL")),
    *(("IIII", spread, _ACROSS) for spread in (0, 0.9)),
    *((fingers, 0.9, _OUT) for fingers in ("SSSI", "ISSI", "XXXX", "CCCC", "IKII")),
    ("AAAA", 0, _BESIDE),
    ("LLLL", 0, _OUT),
    ("EEEE", 0, _ACROSS),
    ("SSSI", 0.4, 11),
    ("IAAI", 0.7, 15),
    ("IKSS", 0.6, 10),
    ("IIIG", 0.9, 19),
    ("XXSS", 0.9, 15),
)


def random_pose(rng: np.random.Generator, rig: Rig | None = None) -> tuple[np.ndarray, str]:
    """A pose, and its kind. Where fingers touch, they do so on `rig`."""
    rig = rig or mean_rig()
    kind = str(rng.choice(list(KINDS), p=list(KINDS.values())))
    thumb: tuple[float, ...] | int | None
    if kind == "sign":
        shapes, apart, thumb = _SIGNS[rng.integers(len(_SIGNS))]
        flexion = np.array([_FINGER_SHAPES[shape] for shape in shapes]) + rng.normal(0, 4, 3)
        apart += rng.uniform(-0.1, 0.15)
    elif kind == "flat":  # from bent backwards to slightly cupped
        flexion = rng.normal((-2, 2, 1), (10, 4, 3)) + rng.normal(0, 2, (4, 1))
        apart = rng.uniform(-0.1, 0.12) if rng.random() < 0.45 else rng.uniform(0.2, 1.25)
        thumb = _BESIDE if rng.random() < 0.7 - apart else (rng.uniform(0, 25), rng.uniform(35, 65), 0, -5)
    else:
        curl, thumb = _curls(kind, rng)
        claw = rng.normal(0, 18 if kind in ("free", "grasp") else 9)  # bends the middle joints instead of the knuckles
        flexion = curl[:, None] * _FULL_CURL + (claw + rng.normal(0, 6, (4, 1))) * np.array([-1, 1, 0.6])
        apart = rng.beta(1.2, 1.5) * 1.15 - 0.1
    flexion = np.clip(flexion + rng.normal(0, 3, (4, 3)), *FLEXION_LIMITS)
    flexion[:, 0] = np.minimum(flexion[:, 0], _least_of_neighbours(flexion[:, 0]) + 70)  # their tendons are joined
    spread = _FULL_SPREAD * apart + rng.normal(0, 1 + 3 * abs(apart), 4) + rng.normal(-1, 4)
    spread = np.minimum.accumulate(spread - _CLOSEST) + _CLOSEST  # no crossing
    closing = np.clip(flexion[:, 0] / 100, 0, 1)
    spread = spread * (1 - closing) + closing * (2, 0, -3, -8)
    pose = np.concatenate([np.zeros(4), np.column_stack([spread, flexion]).ravel(), random_wrist(rng)])
    if kind == "pinch" and isinstance(thumb, int):
        return _pinched(pose, thumb, rig, rng), kind
    pose[:4] = _thumb(kind, thumb, rig, rig.posed_joints(pose), rng)
    return pose, kind


def random_wrist(rng: np.random.Generator) -> np.ndarray:
    return np.clip(rng.normal((-6, 0), (23, 10)), *_WRIST_LIMITS)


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
    limits = np.c_[THUMB_LIMITS, (-14, 12), FLEXION_LIMITS]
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
    """Angles spread over the thumb's range, and the directions that each gives its bones."""
    angles = np.random.default_rng(0).uniform(THUMB_LIMITS[0], THUMB_LIMITS[1], (800, 4))
    joints = mean_rig().posed_joints(np.pad(angles, ((0, 0), (0, 18))))
    return angles, unit(np.diff(joints[:, 1:5], axis=1)).swapaxes(1, 2).reshape(-1, 3)


def thumbs_of(rig: Rig) -> np.ndarray:
    """[N, 3, 3]: the last three joints of each thumb that there is to choose from."""
    reach = _thumbs()[1] @ (np.triu(np.ones((3, 3))) * rig.lengths_mm[0, :, None])
    return reach.reshape(-1, 3, 3).swapaxes(1, 2) + rig.joints_mm[1]


def thumb_cost(wish: np.ndarray) -> np.ndarray:
    """How far each of those thumbs is from the angles wished for."""
    return np.sqrt((_thumbs()[0] - wish) ** 2 @ (1, 2.25, 0.36, 0.25))


def clear_thumb(cost: np.ndarray, thumbs: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """The angles of the thumb that costs least, among those that go through no finger."""
    best = np.argpartition(cost, 60)[:60]
    fingers = joints[5:].reshape(4, 4, 3)
    points = np.concatenate([fingers, (fingers[:, 1:] + fingers[:, :-1]) / 2], axis=1).reshape(-1, 3)
    ends = (np.array([(0, 1, 0), (0, 0.5, 0.5), (0, 0, 1)]) @ thumbs[best]).reshape(-1, 3)
    apart2 = (ends**2).sum(axis=1)[:, None] - 2 * ends @ points.T + (points**2).sum(axis=1)
    nearest = np.sqrt(np.abs(apart2.reshape(len(best), -1).min(axis=1)))
    return _thumbs()[0][best[np.argmin(cost[best] + 6 * np.maximum(_CLEARANCE_MM - nearest, 0))]]


def _thumb(
    kind: str, asked: tuple[float, ...] | int | None, rig: Rig, joints: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The thumb nearest to the angles, or to the joint, that the pose asks for."""
    if isinstance(asked, tuple):
        wish = rng.normal(asked, (7, 4, 7, 10))
    elif kind == "free":
        wish = rng.uniform(THUMB_LIMITS[0], THUMB_LIMITS[1])
    else:
        usual = (
            (rng.uniform(35, 80), rng.uniform(35, 62), 12, 15) if kind == "grasp" else (26, rng.uniform(18, 60), 5, 2)
        )
        wish = rng.normal(usual, (14, 4, 13, 18))
    cost, thumbs = thumb_cost(wish), thumbs_of(rig)
    if isinstance(asked, int):
        cost = 0.1 * cost + np.linalg.norm(thumbs[:, 2] - joints[asked] - (0, 0, 16), axis=1)
    return np.clip(clear_thumb(cost, thumbs, joints) + rng.normal(0, 1.5, 4), *THUMB_LIMITS)
