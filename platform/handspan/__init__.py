"""Handspan: 3D hand pose from one RGB camera. Importing the package imports nothing heavy."""

import os
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from handcore.errors import InputError
from handspan.env.release import __version__

if TYPE_CHECKING:
    from collections.abc import Sequence

    import numpy as np

    from handcore.angles import ANGLE_LIMITS_DEG
    from handcore.calibration import Calibration
    from handcore.hand import Hand
    from handcore.images import Picture
    from handcore.predictor import Predictor
    from handcore.skeleton import BONES, JOINT_NAMES

__all__ = ["ANGLE_LIMITS_DEG", "BONES", "JOINT_NAMES", "InputError", "__version__", "draw", "load", "load_calibration"]

# Ray and MLflow read these on import, so they are set before any module of this package can import either.
for _name, _value in {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}.items():
    os.environ.setdefault(_name, _value)


def load(
    model: "str | os.PathLike[str]" = "builtin",
    device: str = "cpu",
    fine_budget: float | None = None,
    threads: int | None = None,
    *,
    runtime: str | None = None,
) -> "Predictor":
    """A predictor for `builtin`, `builtin-fast`, `models:/NAME@ALIAS`, `models:/NAME/VERSION` or a folder.

    `fine_budget` is the share of a stream's frames on which a model that can skip its fine encoder may run it.
    `threads` is by default every core. A CPU runs the model's ONNX graphs if it has them, unless `runtime` is "torch".
    """
    from handspan.env.installation import explaining_missing_libraries
    from handspan.media.photos import decode_photo
    from handspan.registry.models import fetched, predictor_from

    given = model if isinstance(model, str) else str(Path(model).expanduser().absolute())
    with explaining_missing_libraries(), fetched(given) as (name, folder):
        predictor = replace(predictor_from(folder, name, device, threads, runtime), decode=decode_photo)
    return predictor if fine_budget is None else predictor.with_fine_budget(fine_budget)


def load_calibration(path: "str | os.PathLike[str]", camera: str | None = None) -> "Calibration":
    """One camera of an OpenCV, ROS or Anipose file, to give as `intrinsics`. `camera` picks it from several."""
    from handspan.media.calibrations import one_camera, read_calibrations

    return one_camera(read_calibrations(Path(path)), camera)


def draw(picture: "Picture", hands: "Sequence[Hand]", mesh: bool = False) -> "np.ndarray":
    """An RGB copy of a picture, given as to `predict`, with each hand's skeleton on it, or its mesh."""
    from handcore.drawing import with_hands
    from handcore.images import pixels_of
    from handcore.requests import checked_image
    from handspan.media.photos import decode_photo

    return with_hands(checked_image(pixels_of(picture, decode_photo)), hands, mesh)


def __getattr__(name: str) -> Any:
    modules = {"ANGLE_LIMITS_DEG": "angles", "BONES": "skeleton", "JOINT_NAMES": "skeleton"}
    if name not in modules:
        raise AttributeError(f"module 'handspan' has no attribute '{name}'")
    return getattr(import_module(f"handcore.{modules[name]}"), name)
