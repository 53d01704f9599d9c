"""Plausible poses, in the rig's 22 angles."""

import numpy as np

_OPEN, _BESIDE = (15, 55, -10, -10), (20, 25, 0, 0)
_PINCH, _FOLDED, _GRASP = (55, 42, 15, 20), (60, 35, 40, 45), (70, 50, 10, 15)
# The thumb's angles, and how curled (0-1) each finger is.
_GESTURES = (
    (_OPEN, (0, 0, 0, 0)),
    (_BESIDE, (0, 0, 0, 0)),
    (_BESIDE, (0.2, 0.25, 0.3, 0.35)),
    (_FOLDED, (1, 1, 1, 1)),
    (_OPEN, (1, 1, 1, 1)),
    (_FOLDED, (0, 1, 1, 1)),
    (_FOLDED, (0, 0, 1, 1)),
    (_FOLDED, (0, 0, 0, 0.9)),
    (_FOLDED, (0, 0, 0, 0)),
    (_OPEN, (0, 1, 1, 1)),
    (_OPEN, (0, 0.9, 0.9, 0)),
    (_OPEN, (1, 1, 0.9, 0)),
    (_PINCH, (0.55, 0.1, 0.05, 0)),
    (_PINCH, (0.55, 0.8, 0.9, 0.9)),
    (_GRASP, (0.35, 0.35, 0.4, 0.4)),
    (_GRASP, (0.6, 0.6, 0.65, 0.65)),
)
_FULL_CURL = np.array([80, 100, 65])
_FULL_SPREAD = np.array([16, 0, -13, -28])


def random_pose(rng: np.random.Generator) -> np.ndarray:
    """A point on the way from one gesture to another, with every angle loosened."""
    (thumb_a, curl_a), (thumb_b, curl_b) = (_GESTURES[i] for i in rng.integers(len(_GESTURES), size=2))
    way = rng.beta(0.4, 1.2)
    thumb = np.multiply(thumb_a, 1 - way) + np.multiply(thumb_b, way) + rng.normal(0, (7, 5, 8, 10))
    curl = np.clip(np.multiply(curl_a, 1 - way) + np.multiply(curl_b, way) + rng.normal(0, 0.06, 4), 0, 1)
    claw = rng.normal(0, 14)  # bends the middle joints instead of the knuckles, or the reverse
    flexion = curl[:, None] * _FULL_CURL + claw * np.array([-1, 1, 0.6]) + rng.normal(0, 4, (4, 3))
    flexion = np.clip(flexion, (-20, 0, -5), (90, 105, 75))
    spread = (_FULL_SPREAD * rng.uniform(0, 1) + rng.normal(0, 2, 4)) * (1 - flexion[:, 0] / 100)
    wrist = np.clip(rng.normal(0, (20, 8)), (-55, -25), (55, 18))
    return np.concatenate([thumb, np.c_[spread, flexion].ravel(), wrist])
