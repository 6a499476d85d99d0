"""Traces of the PyTorch profiler, which its library Kineto writes as JSON in Chrome's trace event format."""
