"""A few rendered hands, to see that a model works at all and that two forms of it agree."""

from dataclasses import replace

import numpy as np

from handcore.errors import InputError
from handcore.hints import Hints
from handcore.predictor import FINE_BUDGET, Predictor
from handcore.skeleton import tight_box
from handdata.rendering.scene import Scene

_HANDS = 6


def probe_mm(predictor: Predictor) -> np.ndarray:
    """Its joints for left and right hands, in a batch, alone and as a stream. A model that gives NaN is refused."""
    requests = []
    for number in range(_HANDS):
        scene = Scene(number)
        box = tight_box(scene.camera.project(scene.joints_mm()))
        request = predictor.crop_request(scene.render(), Hints.of(box, scene.camera, ("left", "right")[number % 2]))
        requests.append(replace(request, wide=None))  # two forms would turn it upright to slightly different pixels
    outputs = predictor.run(requests)
    if predictor.detector:
        outputs["cells"] = predictor.detector.backend(np.ascontiguousarray(scene.render()[None, 64:160, 64:160]))
    if not all(np.isfinite(values).all() for values in outputs.values()):
        raise InputError(f"{predictor.name} is broken: its predictions are not finite")
    predictions = predictor.predict_crops(requests) + predictor.predict_crops(requests[:1])
    # Forced choices: two forms of a gate may differ on a close call.
    for budget in (0, 0, 1) if FINE_BUDGET in predictor.start else ():
        predictions += predictor.with_fine_budget(budget).predict_crops([requests[2].after(predictions[-1])])
    return np.array([prediction.hand.joints_mm for prediction in predictions])
