"""What a set of answers cost."""

from collections.abc import Sequence

import numpy as np

from handcore.estimator import Cost, Prediction


def compute_scores(predictions: Sequence[Prediction], cost: Cost | None) -> dict[str, float | None]:
    """Null where the model has no fine encoder to skip, or was exported without its count."""
    gated = predictions[0].fine is not None
    fine, crops = np.array([(prediction.fine is not False, prediction.crops) for prediction in predictions], float).T
    macs = float(np.mean(crops * (cost.skipping + fine * (cost.whole - cost.skipping)))) if cost else None
    return {
        "fine_share": float(fine.mean()) if gated else None,
        "macs_per_frame": macs,
        "compute_share": macs / (cost.whole * float(crops.mean())) if macs and cost and gated else None,
        "ms_per_frame": 1000 * float(np.mean([prediction.seconds for prediction in predictions])),
    }
