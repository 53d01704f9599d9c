"""A registered version, through MLflow's own loader."""

import mlflow
import numpy as np

import handspan
from handdata.rendering.scene import Scene
from handspan.env.settings import Settings
from helpers import encoded, registered, tiny_model


def test_mlflow_loads_a_version_and_agrees(monkeypatch):
    uri, image = registered(tiny_model()), Scene(0).render()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Settings.from_environment().tracking_uri)
    hints = {"box": "40,40,180,180", "side": "left", "hand_length": 175.5}
    [[hand]] = mlflow.pyfunc.load_model(uri).predict({"image": encoded(image, "PNG"), **hints})
    np.testing.assert_allclose(hand["wrist_mm"], handspan.load(uri).predict(image, **hints)[0].wrist_mm, atol=0.01)
