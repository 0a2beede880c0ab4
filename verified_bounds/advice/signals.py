"""Formulas along a listed run, at any time. Times are in steps. Nothing here is rigorous."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.ops import Op
from verified_bounds.claims.lowering.draft import Draft
from verified_bounds.claims.lowering.excursions import BUDGET, EXCURSION
from verified_bounds.claims.lowering.temporal.readings import Readings
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.graph import Graph
from verified_bounds.model.language.builders import piecewise, select
from verified_bounds.model.problem import Problem, Variable
from verified_bounds.proof.maps.views import unpaid, view_of
from verified_bounds.proof.objective import Objective
from verified_bounds.search.runs.simulation import Simulator
from verified_bounds.search.solution import Unlisted

_WHICH, _FROM, _TO, _IS_END = _QUERY = "#formula", "#from", "#to", "#at the end"


class Signals:
    """Each reading takes one step afresh from the listed values, so it cannot drift from the run that is shown.

    The formulas are nodes of `graph`, a copy of the problem's.
    """

    def __init__(
        self, knowledge: Knowledge, run: dict[str, Any], unlisted: Unlisted, graph: Graph, formulas: Sequence[int]
    ) -> None:  # fmt: skip
        self.length, self._places = len(run["states"]), {f: i for i, f in enumerate(dict.fromkeys(formulas))}
        edges = [graph.constant(i) for i in range(1, len(self._places))]
        self._chosen = piecewise(graph, graph.variable(_WHICH), edges, list(self._places))
        problem = _open_loop(knowledge.problem, graph)
        system = view_of(problem, knowledge, unlisted.excursions, self._ask, self._answer)
        self._simulator = Simulator(Objective(problem, system), [self._reading])
        columns = _columns(run, unlisted)
        self._states, self._noise = (
            np.stack([columns.get(v.name, np.zeros(self.length)) for v in variables], axis=1)
            if variables
            else np.zeros((self.length, 0))
            for variables in (system.states, system.disturbances)
        )
        self._query = [[v.name for v in system.disturbances].index(name) for name in _QUERY]

    def _ask(self, draft: Draft) -> None:
        graph, readings, chosen = draft.graph, Readings(draft), self._chosen
        start, end, is_end = map(graph.variable, (_FROM, _TO, _IS_END))
        is_later = graph.add(Op.LT, graph.constant(0), end)
        within = select(graph, is_later, readings.least(chosen, start, end), readings.now(chosen))
        self._readings, self._reading = readings, select(graph, is_end, readings.after(chosen), within)

    def _answer(self, _: Draft) -> None:
        (self._reading,) = self._readings.resolved([self._reading])

    def least(self, formula: int, start: Floats, end: Floats) -> Floats:
        """Over stretches that each lie within one step. NaN where the formula has no value."""
        steps = np.minimum(start, self.length - 1).astype(np.int64)
        noise, place = self._noise[steps], np.full(len(steps), self._places[formula])
        parts = np.clip([start - steps, end - steps], 0, 1)
        noise[:, self._query] = np.stack([place, *parts, start >= self.length], axis=1)
        return self._simulator.run(self._states[steps], noise[:, np.newaxis], steps, trace=True).trace[
            :, 0, -1
        ]

    def at(self, formula: int, times: Floats) -> Floats:
        return self.least(formula, times, times)


def _taken(action: str) -> str:
    return f"#listed {action}"


def _open_loop(problem: Problem, graph: Graph) -> Problem:
    """Runs of one step, whose actions and query are given like disturbances."""
    zero, one = graph.constant(0), graph.constant(1)
    states, parameters, disturbances = (
        tuple(replace(variable, values=()) for variable in group)
        for group in (problem.states, problem.parameters, problem.disturbances)
    )
    given = (Variable(name, zero, one) for name in (*map(_taken, problem.policy), *_QUERY))
    return unpaid(
        problem, graph, states=states, parameters=parameters, disturbances=(*disturbances, *given), laws={},
        policy={action: graph.variable(_taken(action)) for action in problem.policy}, assume=(), terminal=one,
    )  # fmt: skip


def _columns(run: dict[str, Any], unlisted: Unlisted) -> dict[str, Floats]:
    length = len(run["states"])
    columns = {name: values[:length] for name, values in unlisted.noise.items()}
    columns |= {name: np.full(length, value) for name, value in run["parameters"].items()}
    for group in ("states", "actions", "disturbances"):
        for name in run[group][0]:
            columns[_taken(name) if group == "actions" else name] = np.array(
                [row[name] for row in run[group]]
            )
    if (taken := columns.get(EXCURSION)) is not None:
        columns[BUDGET] = np.maximum((unlisted.excursions or 0) - (taken.cumsum() - taken), 0)
    return columns
