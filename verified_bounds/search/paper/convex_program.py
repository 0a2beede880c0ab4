"""States the least of a convex formula as a conic program, and reads a proof's multipliers off CVXPY's duals."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.arithmetic.ops import Op
from verified_bounds.proof.regions.atoms import Atom, Between, Carried, Linear, Stage
from verified_bounds.proof.regions.floors import Ball, Multipliers, Region
from verified_bounds.proof.regions.quadratic import completed_squares, factors_of
from verified_bounds.proof.regions.sweep import root_of, source_of, weight_of

Key = tuple[int, int | str]  # a step, and a node or a variable's name

_TOLERANCE = 1e-11
_ORDERS: dict[str, int | str] = {"l1": 1, "l2": 2, "linf": "inf"}
_TRENDS = {"max": 1, "exp": 1, "logsumexp": 1, "neglog": -1, "inverse": -1, "root": -1, "entropy": 0}


class NotConvex(Exception):
    """The rules of composition do not show the formula to be convex."""


class Solution(NamedTuple):
    multipliers: Multipliers
    values: dict[tuple[int, str], float]  # of the variables that matter, by step and name


class _Placed(NamedTuple):
    key: tuple[int, int]
    column: int
    factor: float
    trends: list[int]


class _Rows:
    """Affine expressions in the program's variables."""

    def __init__(self) -> None:
        self.entries: list[tuple[float, int, int]] = []
        self.constants: list[float] = []

    def add(self, terms: Iterable[tuple[int, float]], constant: float = 0.0) -> None:
        self.entries += [(weight, len(self.constants), column) for column, weight in terms]
        self.constants.append(constant)

    def at(self, variables: Any) -> Any:
        from scipy.sparse import csr_matrix

        weights, rows, columns = np.array(self.entries).reshape(-1, 3).T
        shape = (len(self.constants), variables.size)
        return (
            csr_matrix((weights, (rows.astype(int), columns.astype(int))), shape) @ variables + self.constants
        )


class Program:
    """One variable for each node at each step. Unless `linked`, each step is minimised over its own region.

    Building it raises `NotConvex` if need be, and does not import CVXPY.
    """

    def __init__(self, stages: Sequence[Stage], regions: Sequence[Region], linked: bool) -> None:
        self._regions, self._linked = regions, linked
        self._columns: dict[Key, int] = {}
        self._pushed: dict[Key, set[int]] = defaultdict(set)  # the signs that each coefficient may have
        self._cost, self._zero, self._negative = _Rows(), _Rows(), _Rows()
        self._atoms: dict[tuple[str, Fraction, int], tuple[list[_Placed], _Rows]] = {}
        self._sums: set[Key] = set()  # the nodes that a reward or an atom takes whole
        self._balls: list[tuple[Ball, list[int]]] = []
        for stage in reversed(stages):
            stage.loop.objective.watch.check()
            self._add_stage(stage)
        numbers = [
            x for rows in self._all_rows() for x in (*rows.constants, *(entry[0] for entry in rows.entries))
        ]
        if not np.isfinite(numbers).all():
            raise NotConvex

    @property
    def is_linear(self) -> bool:
        return not self._atoms

    def _all_rows(self) -> list[_Rows]:
        return [self._cost, self._zero, self._negative, *(rows for _, rows in self._atoms.values())]

    def _column(self, key: Key, signs: Iterable[int] = ()) -> int:
        self._pushed[key].update(signs)
        return self._columns.setdefault(key, len(self._columns))

    def _terms(self, step: int, line: Linear, signs: set[int]) -> list[tuple[int, float]]:
        weights = [(node, float(weight)) for node, weight in line.terms if not weight.is_zero()]
        return [(self._column((step, u), (s if w > 0 else -s for s in signs)), w) for u, w in weights]

    def _add_stage(self, stage: Stage) -> None:
        objective, step = stage.loop.objective, stage.step
        self._cost.add(self._terms(step, Linear([(root_of(stage), weight_of(objective, step))]), {1}))
        self._sums.add((step, root_of(stage)))
        for node in reversed(range(len(stage.loop.nodes))):
            if (step, node) in self._columns:
                self._add_node(stage, node, self._columns[step, node], self._pushed[step, node])
        names = [state.name for state in objective.system.states]
        if step < len(self._regions) and (ball := self._regions[step].ball):
            self._balls.append((ball, [self._column((step, name)) for name in names]))
            return
        for i, name in enumerate(names):
            if (step, name) not in self._columns:
                continue
            if step == 0 or not self._linked:
                self._bound(
                    self._columns[step, name], self._regions[step].low[i], self._regions[step].high[i]
                )
            elif (source := source_of(stage, name)) is not None:
                self._equate((step, name), (step - 1, source))
            else:
                raise NotConvex

    def _add_node(self, stage: Stage, node: int, column: int, signs: set[int]) -> None:
        rule, step = stage.rule(node), stage.step
        if isinstance(rule, Linear) and (step, node) in self._sums and _has_cross_terms(stage, node):
            rule = completed_squares(stage, node)
        op, _, name = stage.loop.graph[stage.loop.nodes[node]]
        if isinstance(rule, Linear):
            self._zero.add([(column, -1.0), *self._terms(step, rule, signs)], float(rule.constant))
        elif isinstance(rule, Carried):
            self._equate((step, node), (step, rule.name))
        elif isinstance(rule, Between):
            self._equate((step, node), (step, name))  # so that the solution names it
            for sign in signs:
                end = self._column((step, rule.low if sign > 0 else rule.high), [sign])
                self._negative.add([(end, sign), (column, -sign)])
        elif isinstance(rule, Atom) and all(sign * rule.factor > 0 for sign in signs):
            trends = _trends(stage, rule)
            self._sums.update((step, u) for argument in rule.arguments for u, _ in argument.terms)
            placed, rows = self._atoms.setdefault((rule.shape, rule.exponent, len(trends)), ([], _Rows()))
            placed.append(_Placed((step, node), column, float(rule.factor), trends))
            for argument, trend in zip(rule.arguments, trends, strict=True):
                rows.add(self._terms(step, argument, {trend} if trend else {1, -1}), float(argument.constant))
        elif op is Op.INPUT and np.isfinite(stage.high[node] - stage.low[node]):
            self._equate((step, node), (step, name))
            self._bound(column, stage.low[node], stage.high[node])
        else:
            raise NotConvex

    def _equate(self, key: Key, source: Key) -> None:
        self._zero.add([(self._columns[key], 1.0), (self._column(source, self._pushed[key]), -1.0)])

    def _bound(self, column: int, low: float, high: float) -> None:
        if high - low <= 1e-14 * abs(high):
            self._zero.add([(column, 1.0)], -low)
        else:
            self._negative.add([(column, -1.0)], low)
            self._negative.add([(column, 1.0)], -high)

    def solve(self) -> Solution | None:
        import cvxpy as cp

        v = cp.Variable(len(self._columns))
        constraints = [
            self._zero.at(v) == 0,
            *([self._negative.at(v) <= 0] if self._negative.constants else []),
        ]
        for ball, columns in self._balls:
            offsets = (v[columns] - ball.centre.low) / np.array(ball.metric.scale, float)
            constraints.append(cp.norm(offsets, _ORDERS[ball.metric.norm]) <= ball.radius)
        priced = []
        for (shape, exponent, arity), (placed, rows) in self._atoms.items():
            z = cp.Variable((len(placed), arity))
            heights = v[[atom.column for atom in placed]] / np.array([atom.factor for atom in placed])
            priced.append((placed, cp.vec(z, order="C") == rows.at(v), _apply(shape, exponent, z) <= heights))
            constraints += priced[-1][1:]
        _run(cp.Problem(cp.Minimize(cp.sum(self._cost.at(v))), constraints))
        if v.value is None:
            return None
        point = np.ravel(v.value).tolist()
        values = {
            (step, name): point[i] for (step, name), i in self._columns.items() if isinstance(name, str)
        }
        return Solution({key: own for group in priced for key, own in _multipliers(*group)}, values)


def _has_cross_terms(stage: Stage, node: int) -> bool:
    return any(stage.rule(term) is None and factors_of(stage, term) for term, _ in stage.terms(node).terms)


def _trends(stage: Stage, atom: Atom) -> list[int]:
    """For each argument: 1 if the shape rises with it, −1 if it falls, and 0 if it may do either."""
    if atom.shape == "squares":
        return [1] + [0] * (len(atom.arguments) - 1)
    return [
        _TRENDS[atom.shape] if atom.shape in _TRENDS else _sign(stage, argument)
        for argument in atom.arguments
    ]


def _sign(stage: Stage, argument: Linear) -> int:
    if not argument.terms:
        return 1
    ((node, weight),) = argument.terms
    return (1 if stage.low[node] >= 0 else -1 if stage.high[node] <= 0 else 0) * (1 if weight > 0 else -1)


def _apply(shape: str, exponent: Fraction, z: Any) -> Any:
    """The shape of each row of z."""
    import cvxpy as cp

    a: Any = float(exponent)
    first = z[:, 0]
    return {
        "max": lambda: cp.max(z, axis=1),
        "exp": lambda: cp.exp(first),
        "logsumexp": lambda: cp.log_sum_exp(z, axis=1),
        "neglog": lambda: -cp.log(first),
        "entropy": lambda: -cp.entr(first),
        "cosh": lambda: (cp.exp(first) + cp.exp(-first)) / 2,
        "squares": lambda: first + cp.sum(cp.square(z[:, 1:]), axis=1),
        "norm": lambda: cp.norm(z, 2, axis=1) if a == 2 else cp.hstack([cp.pnorm(row, a) for row in z]),
        "power": lambda: cp.square(first) if a == 2 else cp.power(cp.abs(first), a),
        "inverse": lambda: cp.power(first, a),
        "root": lambda: -cp.power(first, a),
    }[shape]()


def _run(problem: Any) -> None:
    import cvxpy as cp

    tolerances = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), _TOLERANCE)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # an inaccurate answer only gives a weaker proof
        try:
            problem.solve(solver=cp.CLARABEL, accept_unknown=True, **tolerances)
        except cp.SolverError:
            return
        finally:
            require_safe_arithmetic()


def _multipliers(
    placed: list[_Placed], tie: Any, cap: Any
) -> Iterable[tuple[tuple[int, int], dict[int, float]]]:
    """The price of an argument, over the price of the atom's height, is the slope of its plane."""
    slopes: Floats = -np.reshape(tie.dual_value, (len(placed), -1)) / np.reshape(cap.dual_value, (-1, 1))
    for atom, own in zip(placed, slopes, strict=True):
        if np.isfinite(own).all():
            yield atom.key, dict(enumerate(np.where(own * atom.trends < 0, 0.0, own).tolist()))
