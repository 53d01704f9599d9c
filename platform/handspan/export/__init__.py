"""Folders that run a model on ONNX Runtime, and the check that they agree with the original."""
