"""The monotone ranges of a first step, on their own."""

from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.forms.layout import HIGH, LOW
from verified_bounds.step.monotone import _bound_results, ranges_for


class Found(NamedTuple):
    ends: np.ndarray  # of the next states, then of the return
    quotients: np.ndarray  # of the return, by variable


def monotone_ranges(objective, low, high):
    tape = objective.step.tape([objective.step.total])
    space = objective.step.workspace(tape, 1)
    ranges, inputs = ranges_for(tape, space, objective.watch.require_room), space.frames[0]
    inputs[: tape.inputs, LOW] = [*low, *objective.noise.low, 0, 1, 0]
    inputs[: tape.inputs, HIGH] = [*high, *objective.noise.high, 0, 1, 0]
    _bound_results(tape, inputs, ranges, space.scratch)
    return Found(ranges.ends, ranges.quotients[:, tape.outputs[-1]])
