"""Cuts a branch's results to their monotone ranges, and stores the hints that ask for it."""

from typing import Any

from verified_bounds.arithmetic.compiled.jit import Floats, inlined, routine
from verified_bounds.arithmetic.forms.affine import SPREAD, clamp, write_range
from verified_bounds.arithmetic.forms.layout import ERROR, HIGH, LOW
from verified_bounds.model.fields import Fields
from verified_bounds.step.interface import CONTINUES, ENDS

OVERHANG = 3.17  # not round, so that no symmetric system lands on it
MOST_OVERHANG = 1e6


def stored_monotone(monotone: bool, overhang: float) -> dict[str, Any]:
    return {"monotone": True, "overhang": overhang} if monotone else {}


def read_monotone(fields: Fields) -> tuple[bool, float]:
    if fields.has("monotone") and fields.value("monotone", bool):
        return True, fields.real("overhang", MOST_OVERHANG)
    return False, OVERHANG


@inlined
def _written(kind: int, states: int) -> range:
    """Which of the next states and the return a branch has."""
    return range(0 if kind & CONTINUES else states, states + 1 if kind & (CONTINUES | ENDS) else states)


@routine
def cut(results: Floats, kind: int, ends: Floats) -> None:
    for row in _written(kind, len(ends) - 1):
        clamp(results, row, ends[row, 0], ends[row, 1])


@routine
def shed(results: Floats, kind: int, states: int, symbols: int, overhang: float) -> None:
    """Flatten the forms that have outgrown their ranges."""
    for row in _written(kind, states):
        low, high = results[row, LOW], results[row, HIGH]
        if 2.0 * (results[row, SPREAD] + results[row, ERROR]) > overhang * (high - low):
            write_range(results, row, low, high, symbols)
