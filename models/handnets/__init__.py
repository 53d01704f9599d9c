"""The networks and their training loop, on torch and timm. Importing the package imports neither."""
