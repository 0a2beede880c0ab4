"""Each ONNX operator, as a runtime may compute it."""
