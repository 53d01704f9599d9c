"""What tables and plots call each score."""

TITLES = {
    "mpjpe_mm": "MPJPE (mm)",
    "coarse_mpjpe_mm": "Coarse (mm)",
    "pa_mpjpe_mm": "Aligned (mm)",
    "auc": "AUC",
    "accel_mm": "Acceleration error (mm)",
    "occluded_mpjpe_mm": "Occluded (mm)",
    "wrist_error_mm": "Wrist position (mm)",
    "error_2d_px": "2D error (px)",
    "compute_share": "Compute share",
    "ms_per_frame": "Time (ms)",
}
