"""The prediction runtime, on NumPy, OpenCV and ONNX Runtime alone. An export carries a copy of it."""
