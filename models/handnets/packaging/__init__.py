"""A trained network as a model folder, a prediction backend or an ONNX graph."""
