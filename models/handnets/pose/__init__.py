"""The pose part, whichever network it has: its batches, validation and ONNX signature."""
