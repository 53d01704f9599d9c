"""Training runs: the data plan and stream, the Ray Train adapter, and the driver that ties them to MLflow."""
