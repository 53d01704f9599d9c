"""Hand geometry, crops, scores and prediction, on NumPy and OpenCV alone."""
