"""Which part of a requirement a run fails, and when. It is advice: the refutation does not rest on it."""

import math
from typing import Any

import numpy as np

from verified_bounds.advice.conditions import needed, split, stated
from verified_bounds.advice.margins import Margins
from verified_bounds.arithmetic.ops import Op
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.language.builders import all_of, logical_not
from verified_bounds.model.requirements import Atom, Formula, Junction, Temporal, last_time
from verified_bounds.model.rules.time_rules import requirement_of
from verified_bounds.search.runs.listing import is_tie
from verified_bounds.search.solution import Unlisted
from verified_bounds.writers.problem_text import formula_text

Failure = dict[str, Any]

_NEARLY_ZERO = 1e-9


def failure_of(knowledge: Knowledge, run: dict[str, Any], unlisted: Unlisted) -> Failure | None:
    """docs/commands.md lists the keys. None if the run meets the requirement, or no failing part is found."""
    if knowledge.problem.requirement is None or not run["return"] < 0 or not run["states"]:
        return None
    found = _Blame(knowledge, run, unlisted).whole()
    is_tied = is_tie(found["margin"]) or (is_tie(run["return"]) and abs(found["margin"]) < _NEARLY_ZERO)
    if is_tied:
        return found | {"margin": 0.0, "tie": True}
    return found if -math.inf < found["margin"] < 0 else None


class _Blame:
    """Times are in steps, until they are written down. An outermost operator has the time None."""

    def __init__(self, knowledge: Knowledge, run: dict[str, Any], unlisted: Unlisted) -> None:
        self._problem = problem = knowledge.problem
        self._graph, self._formula = problem.graph.copy(), requirement_of(problem)
        self._margins = Margins(knowledge, run, unlisted, self._graph, self._formula)

    def whole(self) -> Failure:
        return self._of(self._formula, None)

    def _of(self, formula: Formula, time: float | None) -> Failure:
        if isinstance(formula, Temporal):
            return self._of_operator(formula, time)
        if isinstance(formula, Junction):
            if formula.is_all:
                return self._of(self._ranked(formula.parts, time)[0], time)
            # `implies` puts its conclusion first.
            premises = [part for part in formula.parts[1:] if self._is_negated(part)]
            others = [part for part in formula.parts if part not in premises]
            found = self._of(self._ranked(others, time)[-1], time)
            return self._given(
                premises, time, found | {"alternatives": len(others) - 1} if others[1:] else found
            )
        atom = self._ranked(needed(self._graph, formula), time)[0]
        assert isinstance(atom, Atom)
        if (parts := split(self._graph, atom)) and parts.is_implication:
            return self._given(parts.parts[:1], time, self._of(parts.parts[1], time))
        return self._noted(atom, time or 0.0)

    def _of_operator(self, own: Temporal, time: float | None) -> Failure:
        margins, sign, guard = self._margins, 1 if own.is_all else -1, {}
        first, last = self._window(own, time)
        if own.guard is not None and (cut := margins.first_below(own.guard, -sign, time or 0.0)) < last:
            if cut < first and not own.is_all:
                return self._of(own.guard, margins.extreme(own.guard, 1, time or 0.0, self._before(first)))
            last = max(cut, first)
            guard = {"guard": {"part": self._text(own.guard), "time": self._clock(cut)}}
        when = margins.extreme(own.body, sign, first, last)
        if own.is_all:
            return self._of(own.body, when)
        last = max(first, margins.end) if last == math.inf else last
        return self._noted(own.body, when) | {"window": [self._clock(first), self._clock(last)]} | guard

    def _before(self, time: float) -> float:
        return time if self._problem.rates else time - 1

    def _window(self, own: Temporal, time: float | None) -> tuple[float, float]:
        if time is None:
            return float(own.start), float(last_time(own, self._problem.horizon))
        return time + float(own.start), math.inf if own.end is None else time + float(own.end)

    def _margin(self, formula: Formula, time: float | None) -> float:
        if time is None and isinstance(formula, Junction):
            return (min if formula.is_all else max)(self._margin(part, None) for part in formula.parts)
        if time is None and isinstance(formula, Temporal):
            window = np.minimum(self._window(formula, None), self._margins.end)
            return float(self._margins.over(formula, np.zeros(1), window[:1], window[1:])[0])
        return float(self._margins.at(formula, time or 0.0)[0])

    def _ranked(self, parts: "list[Any] | tuple[Formula, ...]", time: float | None) -> list[Formula]:
        return sorted(parts, key=lambda part: self._margin(part, time)) if parts[1:] else list(parts)

    def _is_negated(self, formula: Formula) -> bool:
        if isinstance(formula, Temporal):
            return formula.is_all != (self._graph[formula.node].op is Op.ALWAYS)
        return not formula.holds if isinstance(formula, Atom) else all(map(self._is_negated, formula.parts))

    def _given(self, negated: "list[Any]", time: float | None, found: Failure) -> Failure:
        """The outermost premise is the one that is told."""
        if not negated:
            return found
        premise = all_of(self._graph, [self._node(part, holds=False) for part in negated])
        text = formula_text(self._graph, premise, self._problem.labels)
        return found | {"premise": {"part": text, "time": self._clock(time or 0.0)}}

    def _node(self, formula: Formula, holds: bool = True) -> int:
        graph = self._graph
        if isinstance(formula, Atom):
            return stated(graph, formula.node, formula.holds == holds)
        if isinstance(formula, Temporal):
            return logical_not(graph, formula.node) if self._is_negated(formula) == holds else formula.node
        *firsts, node = (self._node(part, holds) for part in formula.parts)
        for part in reversed(firsts):
            sides = (node, graph.constant(0)) if formula.is_all == holds else (graph.constant(1), node)
            node = graph.add(Op.SELECT, part, *sides)
        return node

    def _text(self, formula: Formula) -> str:
        return formula_text(self._graph, self._node(formula), self._problem.labels)

    def _clock(self, time: float) -> float:
        """With no more digits than the search for it gave."""
        return float(f"{round(time, 4) * float(self._problem.period or 1):.12g}")

    def _noted(self, formula: Formula, time: float) -> Failure:
        graph, margins, instant = self._graph, self._margins, np.array([min(time, self._margins.end)])
        read = graph.reads(self._node(formula))
        return {
            "part": self._text(formula),
            "time": self._clock(time),
            "margin": self._margin(formula, time),
            "values": {
                name: float(margins.signals.at(graph.variable(name), instant)[0])
                for name in margins.names
                if name in read
            },
        }
