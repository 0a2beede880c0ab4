"""The paper's chain of balls through one logged row for each step, and the two bounds that rest on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar, NamedTuple, cast

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.interval_array import Interval
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.rounding import INF, float_up
from verified_bounds.knowledge.lipschitz.samples import lipschitz_rows
from verified_bounds.model.evaluation.boxes import BoxEvaluator
from verified_bounds.model.evaluation.exact import NoValue, Point
from verified_bounds.model.fields import Fields, Stored
from verified_bounds.model.numerals import numeral
from verified_bounds.model.problem import STEP, Problem, next_of
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.regions.floors import Ball, Metric, Region, around
from verified_bounds.proof.regions.infima import Infima
from verified_bounds.proof.start_bounds import StartBounds


def obstacle(objective: Objective, needs_reward: bool) -> str | None:
    """What keeps a chain of balls from bounding this problem, as the end of a sentence."""
    problem = objective.problem
    rule, graph = problem.lipschitz, problem.graph
    if rule is None or problem.log is None:
        return "needs logged steps and a Lipschitz constant: add [data] and [lipschitz]"
    wanted = {"reward": rule.reward, "policy": rule.policy} if needs_reward else {"policy": rule.policy}
    if missing := [key for key, constant in wanted.items() if constant is None]:
        return f"needs the Lipschitz constant of the {' and of the '.join(missing)}: add " + (
            f"{' and '.join(f'`{key}`' for key in missing)} to [lipschitz]"
        )
    formulas = graph.ancestors([problem.reward, *problem.policy.values()])
    features = {
        "[lipschitz] `around`": any(graph.value(node) != 0 for node in rule.around.values()),
        "[rate] or `reward_rate`": problem.flows,
        "[parameter]": problem.parameters,
        "[disturbance]": problem.disturbances,
        "a start with `values`": any(state.values for state in problem.states),
        "`terminal`": graph.value(problem.terminal) != 0,
        f'`return = "{problem.combine}"`': problem.combine != "sum",
        "`final_reward`": problem.final_reward is not None,
        "a network": any(graph[node].op is Op.NETWORK for node in formulas),
        "a reward that reads `next`": needs_reward
        and not graph.reads(problem.reward).isdisjoint(next_of(state.name) for state in problem.states),
        "`discrete_actions` with a policy that reads the state": rule.discrete_actions
        and not graph.reads(*problem.policy.values()) <= {STEP, *problem.policy},
        "--excursions": len(objective.system.states) > len(problem.states),
    }
    return next(
        (f"cannot take {feature}: leave that out" for feature, used in features.items() if used), None
    )


class Chain(NamedTuple):
    """By step: every run is in the ball, and its state and action are within `reach` of the row's."""

    centres: Interval
    radii: Floats
    reach: Floats


class Rows:
    """A problem without an `obstacle`, as the chain sees it. Tables of intervals are [row, variable]."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.logged = problem, lipschitz_rows(problem)
        self.rule, self.log = self.logged.rule, self.logged.log
        self.states, self.actions = self.logged.states, self.logged.actions
        self.state_metric, self.action_metric = (
            Metric(self.rule.norm, [self.rule.scale[name] for name in names])
            for names in (self.states, self.actions)
        )
        self.stretch = Fraction(1) if self.rule.discrete_actions else 1 + (self.rule.policy or 0)
        self._graph = graph = problem.graph.copy()
        meanings: dict[int, int] = {}
        for action, formula in problem.policy.items():
            meanings[graph.variable(action)] = graph.substitute([formula], meanings)[0]
        self._policy = [meanings[graph.variable(action)] for action in self.actions]

    def table(self, names: Sequence[str], rows: Ints) -> Interval:
        ends = np.array([[end[rows] for end in self.log.columns[name]] for name in names])
        return Interval(*ends.reshape(len(names), 2, len(rows)).transpose(1, 2, 0))

    def outcomes(self, rows: Ints) -> Interval:
        return self.table([next_of(state) for state in self.states], rows)

    def start(self) -> tuple[Interval, float]:
        """The first ball's centre and radius."""
        ends = [[state.low for state in self.problem.states], [state.high for state in self.problem.states]]
        low, high = (self._enclose(nodes, [], Interval(np.zeros((1, 0))), np.zeros(1)) for nodes in ends)
        is_point = np.equal(ends[0], ends[1])
        middle, half = low / 2 + high / 2, high / 2 - low / 2
        radius = self.state_metric.length(Interval(*np.where(is_point, 0.0, [half.low, half.high])))
        return middle, float(radius.high[0])

    def policy(self, steps: Ints, states: Interval) -> Interval:
        return self._enclose(self._policy, self.states, states, steps)

    def reward(self, steps: Ints, points: Interval) -> Interval:
        """At states and actions."""
        return self._enclose([self.problem.reward], self.states + self.actions, points, steps)[:, 0]

    def _enclose(
        self, nodes: Sequence[int], names: Sequence[str], points: Interval, steps: np.ndarray
    ) -> Interval:
        """The whole line where a node may be undefined."""
        if not nodes:
            return Interval(np.zeros((len(points), 0)))
        clock = np.broadcast_to(steps, len(points)).astype(np.float64)
        inputs = {name: (points.low[:, i], points.high[:, i]) for i, name in enumerate(names)}
        found = BoxEvaluator(self._graph, nodes)(inputs | {STEP: (clock, clock)})
        return Interval(
            np.where(found.undefined, -INF, found.low).T, np.where(found.undefined, INF, found.high).T
        )

    def group(self, step: int) -> int | None:
        """With discrete actions: the group of rows that take exactly the policy's action."""
        point = Point(self._graph, {STEP: step})
        try:
            ends = [point.enclose(node) for node in self._policy]
        except NoValue:
            return None
        action, logged = tuple(low for low, high in ends if low == high), self.logged.group_actions
        return logged.index(action) if action in logged else None

    def chain(self, rows: Ints) -> Chain | None:
        """None if some row cannot serve its step, or the balls outgrow the doubles."""
        steps, (first, radius) = np.arange(len(rows)), self.start()
        centres = cast(Interval, np.concatenate([first, self.outcomes(rows[:-1])]))
        apart = self.state_metric.length(centres - self.table(self.states, rows))
        if self.logged.group is None:
            apart = apart + self.action_metric.length(
                self.policy(steps, centres) - self.table(self.actions, rows)
            )
        elif any(self.group(step) != group for step, group in enumerate(self.logged.group[rows].tolist())):
            return None
        noise = self.state_metric.length(around([2 * self.rule.noise[state] for state in self.states])).high
        radii, reach = np.empty((2, len(rows)))
        for step, distance in enumerate(apart.high.tolist()):
            if not max(distance, radius, noise) < INF:
                return None
            exact = Fraction(distance) + self.stretch * Fraction(radius)
            radii[step], reach[step] = radius, float_up(exact)
            radius = float_up(self.rule.transition * exact + Fraction(float(noise)))
        return Chain(centres, radii, reach) if reach.max() < INF else None

    def regions(self, rows: Ints) -> list[Region]:
        chain = self.chain(rows)
        return [
            Region.of(
                Ball(chain.centres[step], float(chain.radii[step]), self.state_metric), step == len(rows) - 1
            )
            for step in range(len(rows))
            if chain is not None
        ]


def _read_rows(fields: Fields, objective: Objective) -> Ints:
    rows, log = fields.array("rows", np.int64, objective.horizon), objective.problem.log
    if log is None or rows.min() < 0 or rows.max() >= len(log):
        fields.refuse("rows", "a row is not in the log")
    return rows


def _trusted(problem: Problem, needs_reward: bool) -> list[str]:
    rule = problem.lipschitz
    if rule is None:
        return []
    constants = [("reward", "the state and action", rule.reward)] if needs_reward else []
    return [
        f"At every step, the {name} is a function of {inputs} with Lipschitz constant {numeral(constant)} in the "
        f"{rule.norm} norm."
        for name, inputs, constant in [*constants, ("policy", "the state", rule.policy)]
        if constant is not None
    ]


@dataclass(frozen=True, eq=False)
class BallHints:
    kind: ClassVar[str] = "ball"

    rows: Ints
    infima: Infima

    def prove(self, objective: Objective) -> StartBounds:
        regions = [] if obstacle(objective, False) else Rows(objective.problem).regions(self.rows)
        return self.infima.prove(objective, regions)

    def assumptions(self, problem: Problem) -> list[str]:
        return _trusted(problem, needs_reward=False)

    def to_data(self) -> Stored:
        data, arrays = self.infima.to_data()
        return data, {"rows": self.rows, **arrays}

    @classmethod
    def from_data(cls, fields: Fields, objective: Objective) -> "BallHints":
        return cls(_read_rows(fields, objective), Infima.read(fields, objective))


@dataclass(frozen=True, eq=False)
class FonteneauHints:
    kind: ClassVar[str] = "fonteneau"

    rows: Ints

    def prove(self, objective: Objective) -> StartBounds:
        logged = None if obstacle(objective, True) else Rows(objective.problem)
        if logged is None or (chain := logged.chain(self.rows)) is None:
            return StartBounds.flat(objective.start, -INF)
        rewards = logged.reward(
            np.arange(len(self.rows)), logged.table(logged.states + logged.actions, self.rows)
        )
        floors = objective.sign * rewards - around([logged.rule.reward or Fraction(0)]) * chain.reach
        return StartBounds.flat(objective.start, float((floors * Interval(*objective.weights.T)).sum().low))

    def assumptions(self, problem: Problem) -> list[str]:
        return _trusted(problem, needs_reward=True)

    def to_data(self) -> Stored:
        return {}, {"rows": self.rows}

    @classmethod
    def from_data(cls, fields: Fields, objective: Objective) -> "FonteneauHints":
        return cls(_read_rows(fields, objective))
