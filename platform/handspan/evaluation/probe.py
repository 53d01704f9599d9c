"""A few rendered hands, to see that a model works at all and that two forms of it agree."""

import numpy as np

from handcore.errors import InputError
from handcore.hints import Hints
from handcore.predictor import Predictor
from handcore.rendering.scene import Scene
from handcore.skeleton import tight_box

_HANDS = 6


def probe_mm(predictor: Predictor) -> np.ndarray:
    """Its joints for left and right hands, in a batch and alone. A model that gives NaN is refused."""
    queries = []
    for number in range(_HANDS):
        scene = Scene(number)
        box = tight_box(scene.camera.project(scene.joints_mm()))
        queries.append(predictor.query(scene.render(), Hints.of(box, scene.camera, ("left", "right")[number % 2])))
    outputs = predictor.backend(np.stack([query.pixels[0] for query in queries]))
    if not all(np.isfinite(values).all() for values in outputs.values()):
        raise InputError(f"{predictor.name} is broken: its predictions are not finite")
    return np.array([answer.hand.joints_mm for answer in predictor.answer(queries) + predictor.answer(queries[:1])])
