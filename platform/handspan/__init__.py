"""Handspan: 3D hand pose from one RGB camera. Importing the package imports nothing heavy."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from handcore.errors import InputError
from handspan.env.release import __version__

if TYPE_CHECKING:
    from handcore.predictor import Predictor

__all__ = ["InputError", "__version__", "load"]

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
    from handspan.registry.models import fetched, predictor_from

    given = model if isinstance(model, str) else str(Path(model).expanduser().absolute())
    with explaining_missing_libraries(), fetched(given) as (name, folder):
        predictor = predictor_from(folder, name, device, threads, runtime)
    return predictor if fine_budget is None else predictor.with_fine_budget(fine_budget)
