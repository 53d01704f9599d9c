"""How well a model's expected errors foretell its real ones. The wrist, whose error is zero, never counts."""

from collections.abc import Sequence

import numpy as np

from handcore.estimator import Prediction
from handcore.skeleton import WRIST
from handdata.metrics import joint_errors
from handdata.sample import Sample

_DROPPED = 0.2


def expected_and_real(
    predictions: Sequence[Prediction], samples: Sequence[Sample]
) -> tuple[np.ndarray, np.ndarray] | None:
    """For every labelled joint, wrist-relative and at true size. None without such labels, or such a model."""
    if not predictions or predictions[0].hand.expected_error_mm is None:
        return None
    truth = np.array([sample.joints_mm - sample.joints_mm[WRIST] for sample in samples])
    real = joint_errors(np.array([prediction.hand.joints_mm for prediction in predictions]), truth)[:, 1:]
    expected = np.array([prediction.hand.expected_error_mm for prediction in predictions])[:, 1:]
    labelled = ~np.isnan(real)  # [rows, 20]
    return (expected[labelled], real[labelled]) if labelled.any() else None


def kept_error(ranking: np.ndarray, real: np.ndarray, dropped: float) -> float:
    """A point of the sparsification curve: the mean error once the share `dropped` that ranks worst is left out."""
    return float(real[np.argsort(ranking)[: max(round(len(real) * (1 - dropped)), 1)]].mean())


def confidence_scores(predictions: Sequence[Prediction], samples: Sequence[Sample]) -> dict[str, float]:
    if (pairs := expected_and_real(predictions, samples)) is None:
        return {}
    return {
        "expected_error_mm": float(pairs[0].mean()),
        "real_error_mm": float(pairs[1].mean()),
        "trusted_error_mm": kept_error(*pairs, _DROPPED),
    }
