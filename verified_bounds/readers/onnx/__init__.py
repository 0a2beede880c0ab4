"""Reads ONNX files into the graph, and writes them."""
