"""One run over the real numbers, for where a tube of doubles cannot tell which way it goes."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from flint import ctx

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.graph import Graph
from verified_bounds.model.problem import STEP, Variable
from verified_bounds.proof.objective import Box, Objective
from verified_bounds.proof.runs.point_tube import admissible
from verified_bounds.proof.runs.reals import NotReal, Real, apply, ends, exactly, tidy

_PRECISIONS = (256, 4096)
_SHARP = 1e-12


class RealRun(NamedTuple):
    """The run exists, and its objective lies in [low, high]."""

    low: float
    high: float
    shown: Floats  # [step, node, end], for the nodes of `System.shown` in order


def real_run(objective: Objective, start: Floats, noise: Floats, seconds: float = math.inf) -> RealRun | None:
    """None if there is no such run, or no telling: at a tie between irrational numbers, or after `seconds`."""
    deadline = time.perf_counter() + seconds

    def poll() -> None:
        objective.watch.check()
        if time.perf_counter() > deadline:
            raise TimeoutError

    for precision in _PRECISIONS:
        try:
            with ctx.workprec(precision):
                run = _follow(objective, start, noise, poll)
        except NotReal:
            continue
        except TimeoutError:
            break
        if np.ptp(run.shown, axis=2).max() <= _SHARP * np.abs(run.shown).max():
            return run
    return None


def _follow(objective: Objective, start: Floats, noise: Floats, poll: Callable[[], None]) -> RealRun:
    system, nodes = objective.system, _Nodes(objective.system.graph)
    shown = [node for group in system.shown.values() for node in group.values()]
    names = [variable.name for variable in system.states + system.disturbances]
    states = _chosen(nodes, system.states, objective.start, start)
    total, weight, rows = exactly(0), exactly(1), []
    for step in range(objective.horizon):
        poll()
        values = states + _chosen(nodes, system.disturbances, objective.noise, noise[step])
        nodes.begin(dict(zip(names, values, strict=True)) | {STEP: exactly(step)})
        if nodes[system.allowed] != 1:
            raise NotReal
        total = tidy(total + weight * nodes[objective.reward])
        weight = tidy(weight * exactly(system.discount))
        rows.append([ends(nodes[node]) for node in shown])
        if step == objective.horizon - 1 or nodes[system.terminal] == 1:
            break
        states = [tidy(nodes[node]) for node in system.next]
    return RealRun(*ends(total), np.array(rows))


def _chosen(nodes: "_Nodes", variables: Sequence[Variable], box: Box, point: Floats) -> list[Real]:
    """The values that `admissible` encloses: a double, or an end of the range itself."""
    values = []
    for variable, top, low, high in zip(variables, box.high, *admissible(box, point), strict=True):
        if low != high and variable.whole:
            raise NotReal
        values.append(exactly(low) if low == high else nodes[variable.high if high == top else variable.low])
    return values


class _Nodes:
    """Values on demand. A constant stays one object, so that it is known to equal itself at a later step."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._inputs = graph, dict[str, Real]()
        self._constants: dict[int, Any] = {}
        self._values: dict[int, Any] = {}

    def begin(self, inputs: dict[str, Real]) -> None:
        self._inputs, self._values = inputs, dict(self._constants)

    def __getitem__(self, root: int) -> Real:
        values, pending = self._values, [root]
        while root not in values:
            op, operands, payload = self._graph[node := pending[-1]]
            if op is Op.SELECT:
                condition = operands[0]
                operands = (
                    operands[1 if values[condition] == 1 else 2] if condition in values else condition,
                )
            if missing := [operand for operand in operands if operand not in values]:
                pending.append(missing[0])
            elif op is Op.INPUT or op is Op.SELECT:
                values[pending.pop()] = self._inputs[payload] if op is Op.INPUT else values[operands[0]]
            else:
                values[pending.pop()] = apply(op, [values[operand] for operand in operands], payload)
                if all(operand in self._constants for operand in operands):
                    self._constants[node] = values[node]
        return values[root]
