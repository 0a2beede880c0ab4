"""Another name for `formulas/operations.py`."""

from ..formulas.operations import power_curve

__all__ = ["power_curve"]
