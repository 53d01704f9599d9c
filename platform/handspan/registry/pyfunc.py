"""What `mlflow.pyfunc.load_model` runs. `handspan.load` never does."""

import base64
import inspect
from typing import Any

import numpy as np
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel

import handspan
from handspan.photos import decode_photo


class HandspanModel(PythonModel):
    def load_context(self, context: Any) -> None:
        self._predictor = handspan.load(context.artifacts["model"])
        self._hints = list(inspect.signature(self._predictor.predict).parameters)[1:]

    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        """A list of hands for each record: `image`, and optionally any other argument of `predict`.

        `image` is an RGB array, or an encoded picture as bytes or base64 text. MLflow would read type
        hints here as a schema.
        """
        if hasattr(model_input, "to_dict"):
            model_input = model_input.to_dict("records")
        elif isinstance(model_input, dict):
            model_input = [model_input]
        elif isinstance(model_input, np.ndarray):
            model_input = [{"image": image} for image in (model_input if model_input.ndim == 4 else [model_input])]
        results = []
        for record in model_input:
            # A DataFrame fills the fields that a record lacks with NaN.
            given = {key: value for key, value in record.items() if not (isinstance(value, float) and value != value)}
            image = base64.b64decode(given["image"]) if isinstance(given["image"], str) else given["image"]
            image = decode_photo(image) if isinstance(image, bytes) else image
            hands = self._predictor.predict(image, **{name: given[name] for name in self._hints if name in given})
            results.append([hand.to_json() for hand in hands])
        return results


set_model(HandspanModel())
