"""Models in the ONNX format. Nothing here needs torch."""
