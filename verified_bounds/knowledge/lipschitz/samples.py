"""A log as `[lipschitz]` sees it: points, residuals, and one group of rows for each discrete action."""

import functools
import weakref
from fractions import Fraction
from typing import Any

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.lipschitz.envelope import Envelope
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.rounding import float_down, float_up
from verified_bounds.errors import InputError
from verified_bounds.model.evaluation.columns import RowFormula
from verified_bounds.model.evaluation.exact import NoValue
from verified_bounds.model.logs.column import Exact, group_rows
from verified_bounds.model.logs.log import Log
from verified_bounds.model.problem import Lipschitz, Problem, next_of

Span = tuple[Fraction, Fraction]
Action = tuple[Fraction, ...]


class LipschitzRows:
    def __init__(self, problem: Problem, rule: Lipschitz, log: Log) -> None:
        self.graph, self.rule, self.log = problem.graph, rule, log
        self.states = [state.name for state in problem.states]
        self.actions = list(dict.fromkeys([*problem.policy, *problem.choices, *rule.scale]))
        self.actions = [name for name in self.actions if name not in self.states]
        self.grouped = rule.discrete_actions and bool(self.actions)
        self.coordinates = self.states if self.grouped else self.states + self.actions
        needed = [*self.states, *self.actions, *map(next_of, self.states)]
        for name in (*needed, *sorted(self.graph.reads(*rule.around.values()))):
            if name not in log.values:
                raise InputError(f"[lipschitz] needs `{name}` at every logged row; add it to [data] columns")

        self.conflicts: Any = None  # kept here, so that problems which share the rows examine them once
        self._residuals = [self._residual(state) for state in self.states]
        self.group: Ints | None = None
        self.group_actions: list[Action] = []
        if self.grouped:
            self.group, self.group_actions = self._groups()
        self.envelope = Envelope(
            self._table([log.columns[name] for name in self.coordinates]),
            self._table([residual.ends() for residual in self._residuals]),
            rule.transition,
            [rule.scale[name] for name in self.coordinates],
            [rule.noise[state] for state in self.states],
            rule.norm,
            self.group,
        )

    def point(self, row: int) -> list[Span]:
        """A row's coordinates, exactly where they are known so."""
        spans = []
        for name in self.coordinates:
            value, (low, high) = self.log.exact(name, row), self.log.columns[name]
            spans.append((Fraction(low[row]), Fraction(high[row])) if value is None else (value, value))
        return spans

    def residual(self, row: int) -> list[Span]:
        """A row's next − around, exactly where that is rational."""
        try:
            return [residual.at(row) for residual in self._residuals]
        except InputError:  # it reads a computed column, or sits on a tie between irrational numbers
            faces = self.envelope.arrays.faces[self._places[row]].tolist()
            return [
                (-Fraction(low), Fraction(high)) for low, high in zip(faces[::2], faces[1::2], strict=True)
            ]

    @functools.cached_property
    def action_ends(self) -> tuple[Floats, Floats]:
        """The doubles around each group's action."""
        low, high = (
            np.array([[rounded(value) for value in action] for action in self.group_actions]).reshape(
                -1, len(self.actions)
            )
            for rounded in (float_down, float_up)
        )
        return low, high

    @functools.cached_property
    def _places(self) -> Ints:
        return np.argsort(self.envelope.order)

    def _residual(self, state: str) -> RowFormula:
        def refusal(row: int, error: NoValue) -> InputError:
            return InputError(
                f"{self.log.where(row)}: [lipschitz] around.{state} has no value here ({error}); change the "
                "formula, or exclude the row"
            )

        node = self.graph.add(Op.SUB, self.graph.variable(next_of(state)), self.rule.around[state])
        return RowFormula(self.graph, node, self.log.values, len(self.log), refusal)

    def _table(self, columns: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
        low, high = (np.column_stack([column[end] for column in columns]) for end in (0, 1))
        if (vast := np.flatnonzero(~(np.isfinite(low) & np.isfinite(high)).all(axis=1))).size:
            raise InputError(
                f"{self.log.where(vast[0])}: a value is too large for [lipschitz]; use other units, or "
                "exclude the row"
            )
        return low, high

    def _groups(self) -> tuple[Ints, list[Action]]:
        """Each row's group, and each group's action."""
        values, places = [], []
        for name in self.actions:
            column = self.log.values[name]
            if not isinstance(column, Exact):
                raise InputError(
                    f"[lipschitz] discrete_actions: the computed column `{name}` is not an exact decimal, so "
                    "equal actions cannot be told; log the action itself, or round it"
                )
            distinct, place = column.distinct()
            values.append(distinct)
            places.append(place)
        first, group = group_rows(places[::-1])
        return group, [tuple(own[at[row]] for own, at in zip(values, places, strict=True)) for row in first]


# Problems that differ only in policy or start share their rows, for as long as any of them lives.
_HELD: weakref.WeakKeyDictionary[Problem, LipschitzRows] = weakref.WeakKeyDictionary()


def lipschitz_rows(problem: Problem) -> LipschitzRows:
    if problem not in _HELD:
        rule, log = problem.lipschitz, problem.log
        if rule is None or log is None:
            raise InputError("[lipschitz] and [data] need each other here; add the one that is missing")
        alike = (r for r in _HELD.values() if r.log is log and r.graph is problem.graph and r.rule == rule)
        _HELD[problem] = next(alike, None) or LipschitzRows(problem, rule, log)
    return _HELD[problem]
