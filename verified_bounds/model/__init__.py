"""The problem as one expression graph, its readers and its evaluators."""
