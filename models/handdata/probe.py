"""A few rendered hands, to see that a model works at all and that two forms of it agree."""

from dataclasses import replace

import numpy as np

from handcore.detector import Detector
from handcore.errors import InputError
from handcore.estimator import FINE_BUDGET, PoseEstimator
from handcore.hints import Hints
from handcore.predictor import Predictor
from handcore.requests import given_request
from handcore.skeleton import tight_box
from handdata.rendering.scene import Scene

_HANDS = 6


def require_sound(predictor: Predictor) -> None:
    """Refuses a model that gives NaN."""
    probes = [
        probe_pose(predictor.pose, hands=1),
        *([probe_detector(predictor.detector)] if predictor.detector else []),
    ]
    if not all(np.isfinite(values).all() for values in probes):
        raise InputError(f"{predictor.name} is broken: its predictions are not finite")


def probe_pose(pose: PoseEstimator, hands: int = _HANDS) -> np.ndarray:
    """[N, 21, 3] joints for left and right hands, in a batch, alone and as a stream. NaN if any output is."""
    requests = []
    for number in range(hands):
        scene = Scene(number)
        box = tight_box(scene.camera.project(scene.joints_mm()))
        request = given_request(scene.render(), Hints.of(box, scene.camera, ("left", "right")[number % 2]), pose.crop)
        requests.append(replace(request, wide=None))  # two forms would turn it upright to slightly different pixels
    if not all(np.isfinite(values).all() for values in pose.run(requests).values()):
        return np.full((1, 21, 3), np.nan)
    predictions = pose.estimate(requests) + pose.estimate(requests[:1])
    # The gate's choice is forced, since two forms of it may differ on a close call.
    for budget in (0, 0, 1) if FINE_BUDGET in pose.start else ():
        forced = replace(pose, start=pose.start | {FINE_BUDGET: np.array([budget], np.float32)})
        predictions += forced.estimate([predictions[-1].followed_by(requests[2 % hands])])
    return np.array([prediction.hand.joints_mm for prediction in predictions])


def probe_detector(detector: Detector) -> np.ndarray:
    return detector.cells(np.ascontiguousarray(Scene(0).render()[None, 32:192]))
