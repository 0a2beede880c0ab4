"""Another name for `formulas/evaluation.py`."""

from ..formulas.evaluation import Limits, constant_ranges

__all__ = ["Limits", "constant_ranges"]
