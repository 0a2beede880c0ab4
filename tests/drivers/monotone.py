"""The monotone ranges of a step, on their own."""

from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.forms.layout import HIGH, LOW
from verified_bounds.step.monotone import _bound_results, ranges_for


class Found(NamedTuple):
    ends: np.ndarray  # of the next states, then of the return
    quotients: np.ndarray  # of the return, by variable


def monotone_ranges(objective, low, high, step=0, so_far=(0, 0)):
    tape = objective.step.tape([objective.step.total])
    space = objective.step.workspace(tape, 1)
    ranges, inputs = ranges_for(tape, space, objective.watch.require_room), space.frames[0]
    inputs[: tape.inputs, LOW] = [*low, *objective.noise.low, step, objective.weights[step, 0], so_far[0]]
    inputs[: tape.inputs, HIGH] = [*high, *objective.noise.high, step, objective.weights[step, 1], so_far[1]]
    _bound_results(tape, inputs, ranges, space.scratch)
    return Found(ranges.ends, ranges.quotients[:, tape.outputs[-1]])
