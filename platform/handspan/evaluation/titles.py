"""What tables and plots call each score."""

TITLES = {
    "mpjpe_mm": "MPJPE (mm)",
    "coarse_mpjpe_mm": "Coarse (mm)",
    "pa_mpjpe_mm": "Aligned (mm)",
    "answered_mpjpe_mm": "MPJPE without misses (mm)",
    "auc": "AUC",
    "coarse_auc": "Coarse AUC",
    "pa_auc": "Aligned AUC",
    "accel_mm": "Acceleration error (mm)",
    "occluded_mpjpe_mm": "Occluded (mm)",
    "wrist_error_mm": "Wrist position (mm)",
    "error_2d_px": "2D error (px)",
    "error_2d_percent": "2D error (% of box)",
    "found": "Found",
    "false_hands": "False hands",
    "false_per_picture": "False per picture",
    "identity_switches": "Identity switches",
    "side_accuracy": "Side right",
    "compute_share": "Compute share",
    "ms_per_frame": "Time (ms)",
}


def decimals_of(score: str) -> int:
    if score == "macs_per_frame":
        return 0
    return 1 if score.endswith(("_mm", "_px", "_percent", "_per_frame")) else 3
