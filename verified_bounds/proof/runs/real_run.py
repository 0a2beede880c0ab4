"""One run over the real numbers, for where a tube of doubles cannot tell which way it goes."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from flint import ctx

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.evaluation.exact import NoValue, Real, Undefined
from verified_bounds.model.problem import STEP, Variable
from verified_bounds.proof.objective import Box, Objective
from verified_bounds.proof.runs.point_tube import admissible
from verified_bounds.proof.runs.reals import StepValues, ends

_PRECISIONS = (256, 4096)
_SHARP = 1e-12
_SHOWN_SECONDS = 1e-5


class RealRun(NamedTuple):
    """The run exists, and its objective lies in [low, high]."""

    low: float
    high: float
    shown: Floats  # [step, node, end], for the nodes of `System.shown` in order


def real_run(objective: Objective, start: Floats, noise: Floats, seconds: float = math.inf) -> RealRun | None:
    """None if there is no such run, or no telling: at a tie between irrational numbers, or after `seconds` of work."""
    deadline = objective.watch.work + seconds

    def poll() -> None:
        objective.watch.check()
        if objective.watch.work > deadline:
            raise TimeoutError

    for precision in _PRECISIONS:
        try:
            with ctx.workprec(precision):
                run = _follow(objective, start, noise, precision, poll)
        except NoValue:
            continue
        except TimeoutError:
            break
        if np.ptp(run.shown, axis=2).max() <= _SHARP * np.abs(run.shown).max():
            return run
    return None


def _follow(
    objective: Objective, start: Floats, noise: Floats, precision: int, poll: Callable[[], None]
) -> RealRun:
    system, nodes = objective.system, StepValues(objective.system.graph, precision)
    shown = [node for group in system.shown.values() for node in group.values()]
    names = [variable.name for variable in system.states + system.disturbances]
    states = _chosen(nodes, system.states, objective.start, start)
    total, weight, rows = Fraction(0), Fraction(1), []
    for step in range(objective.horizon):
        objective.watch.charge(nodes.seconds + _SHOWN_SECONDS * len(shown))
        poll()
        values = states + _chosen(nodes, system.disturbances, objective.noise, noise[step])
        nodes.begin(dict(zip(names, values, strict=True)) | {STEP: Fraction(step)})
        if nodes[system.allowed] != 1:
            raise Undefined("the step is not allowed")
        total = nodes.apply(Op.ADD, total, nodes.apply(Op.MUL, weight, nodes[objective.reward]))
        weight = nodes.apply(Op.MUL, weight, Fraction(system.discount))
        rows.append([ends(nodes[node]) for node in shown])
        if step == objective.horizon - 1 or nodes[system.terminal] == 1:
            break
        states = [nodes[node] for node in system.next]
    return RealRun(*ends(total), np.array(rows))


def _chosen(nodes: StepValues, variables: Sequence[Variable], box: Box, point: Floats) -> list[Real]:
    """The values that `admissible` encloses: a double, or an end of the range itself."""
    values = []
    for variable, top, low, high in zip(variables, box.high, *admissible(box, point), strict=True):
        if low != high and variable.whole:
            raise Undefined("a whole variable is not whole")
        values.append(Fraction(low) if low == high else nodes[variable.high if high == top else variable.low])
    return values
