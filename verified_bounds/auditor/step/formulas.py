"""Another name for `formulas/graph.py`."""

from ..formulas.graph import Graph, fold

__all__ = ["Graph", "fold"]
