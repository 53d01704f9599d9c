"""MLflow: runs, their curves and pictures, and registered models."""
