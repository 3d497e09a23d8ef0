"""ONNX and OpenVINO files, run as they are on the CPU."""
