"""Folds a problem's policy, sources and conveniences into a System."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property

from verified_bounds.arithmetic.ops import Op
from verified_bounds.claims.lowering.span import span
from verified_bounds.knowledge.sources import EQUATIONS, Source, known_beforehand
from verified_bounds.model.graph import Graph
from verified_bounds.model.language.builders import all_of, ceil, clip, piecewise, select
from verified_bounds.model.names import dependency_order
from verified_bounds.model.problem import STEP, Problem, Variable, next_of
from verified_bounds.model.rules.validation import require_policy
from verified_bounds.model.whole import WholeNodes
from verified_bounds.step.system import Limits, Range, System

# No formula can spell these, so they never collide with a user's names.
BUDGET = "#excursions left"
EXCURSION = "#excursion"
EXTREME = "#extreme so far"


def index_of(name: str) -> str:
    """The helper that picks a value from a finite set."""
    return f"#index of {name}"


def lower(
    problem: Problem, sources: Sequence[Source], excursions: int = 0, chance: Fraction | None = None
) -> System:
    """Per-step sources lapse at up to `excursions` steps or, with `chance`, at any."""
    require_policy(problem)
    return _Lowering(problem, sources).build(excursions, chance)


def _in_dependency_order(problem: Problem, sources: Sequence[Source]) -> list[Variable]:
    """The states, each after those whose next value its sources read."""
    states = {next_of(state.name): state for state in problem.states}
    needs: dict[str, set[str]] = {name: set() for name in states}
    for source in sources:
        for name, ends in source.ranges.items():
            needs[next_of(name)] |= problem.graph.reads(source.when, *ends)
    return [states[name] for name in dependency_order({name: sorted(read) for name, read in needs.items()})]


class _Lowering:
    """Builds in a fresh graph, in an order that depends on the formulas alone and not on how the problem's
    nodes are numbered. So a problem read back from a certificate gives the very same system."""

    def __init__(self, problem: Problem, sources: Sequence[Source]) -> None:
        self.problem = problem
        self.sources = sources
        self.graph = Graph()
        self.known = known_beforehand(problem)
        self.whole = WholeNodes(
            self.graph, [variable.name for variable in problem.variables if variable.whole]
        )
        self.step = self.graph.variable(STEP)
        self.meanings = {STEP: self.step}  # of the problem's inputs
        self.copies: dict[int, int] = {}
        self.states: list[Variable] = []
        self.disturbances: list[Variable] = []
        self.next: dict[str, int] = {}
        self.limits: dict[int, Limits] = {}
        self.compatible: list[int] = []

    def build(self, excursions: int, chance: Fraction | None) -> System:
        problem, graph = self.problem, self.graph
        self.declare_variables()
        for action, formula in problem.policy.items():
            self.meanings[action] = self.copy(formula)
        likely = self.likely_condition(excursions, chance)
        for state in _in_dependency_order(problem, self.sources):
            self.next[state.name] = self.meanings[next_of(state.name)] = self.reached(state, likely)
        if excursions or chance is not None:
            self.disturbances.append(self.helper(EXCURSION, 0, 1, whole=True))
        own_reward, terminal = self.copy(problem.reward), self.copy(problem.terminal)
        reward = self.paid(own_reward, terminal)
        assumed = all_of(graph, [graph.constant(1), *map(self.copy, problem.assume)])
        return System(
            graph=graph,
            horizon=problem.horizon,
            discount=problem.discount if problem.combine == "sum" else Fraction(1),
            states=tuple(self.states),
            disturbances=tuple(self.disturbances),
            next=tuple(self.next[state.name] for state in self.states),
            reward=reward,
            terminal=terminal,
            allowed=self.at_start(assumed, graph.constant(1)),
            shown=self.shown(own_reward),
            chance=chance,
            limits=self.limits,
            genuine=all_of(graph, self.compatible) if self.compatible else None,
        )

    def copy(self, root: int) -> int:
        """A formula of the problem, under the policy."""
        pending = [root]
        while pending:
            op, operands, payload = self.problem.graph[pending[-1]]
            if missing := [operand for operand in operands if operand not in self.copies]:
                pending += missing
            elif op is Op.INPUT:
                self.copies[pending.pop()] = self.meanings[payload]
            else:
                copied = (self.copies[operand] for operand in operands)
                self.copies[pending.pop()] = self.graph.add(op, *copied, payload=payload)
        return self.copies[root]

    def helper(self, name: str, low: int, high: int, whole: bool = False) -> Variable:
        return Variable(name, self.graph.constant(low), self.graph.constant(high), whole)

    def at_start(self, first: int, later: int) -> int:
        if first == later:
            return first
        return select(self.graph, self.graph.add(Op.LT, self.graph.constant(0), self.step), later, first)

    def declare_variables(self) -> None:
        for state in self.problem.states:
            self.declare_state(state)
        for parameter in self.problem.parameters:
            held, self.meanings[parameter.name] = self.carrier(parameter)
            self.states.append(held)
            self.next[held.name] = self.graph.variable(held.name)
        for disturbance in self.problem.disturbances:
            held, self.meanings[disturbance.name] = self.carrier(disturbance)
            self.disturbances.append(held)

    def carrier(self, variable: Variable) -> tuple[Variable, int]:
        """The system's variable for one of the user's, and the user's value. A finite set gets an index."""
        if not variable.values:
            held = replace(variable, low=self.copy(variable.low), high=self.copy(variable.high))
            return held, self.graph.variable(variable.name)
        index = self.helper(index_of(variable.name), 0, len(variable.values) - 1, whole=True)
        values = [self.copy(value) for value in variable.values]
        edges = [self.graph.constant(edge) for edge in range(1, len(values))]
        return index, piecewise(self.graph, self.graph.variable(index.name), edges, values)

    def declare_state(self, state: Variable) -> None:
        held, value = self.carrier(state)
        if state.values:
            # The index stands in at the first step, and then collapses to a point.
            placeholder = self.copy(state.values[0])
            self.states.append(Variable(state.name, placeholder, placeholder, state.whole))
            self.next[held.name] = self.graph.constant(0)
        self.states.append(held)
        self.meanings[state.name] = self.at_start(value, self.graph.variable(state.name))

    def likely_condition(self, excursions: int, chance: Fraction | None) -> int:
        """Whether the per-step sources hold at this step."""
        graph = self.graph
        zero, one = graph.constant(0), graph.constant(1)
        if not excursions and chance is None:
            return one
        declined = graph.add(Op.LE, graph.variable(EXCURSION), zero)
        if chance is not None:
            return declined
        budget = graph.variable(BUDGET)
        likely = select(graph, graph.add(Op.LE, budget, zero), one, declined)
        self.states.append(self.helper(BUDGET, excursions, excursions, whole=True))
        self.next[BUDGET] = select(graph, likely, budget, graph.add(Op.SUB, budget, one))
        return likely

    def reached(self, state: Variable, likely: int) -> int:
        graph = self.graph
        sources = [source for source in self.sources if state.name in source.ranges]
        ranges = [self.range_of(state, source, likely) for source in sources]
        exact = [found for found in ranges if found.source == EQUATIONS and found.low == found.high]
        if exact and len(ranges) == 1:
            return exact[0].low
        value = exact[0].low if exact else self.anywhere_in(state, ranges)
        loose = [not self.problem.graph.reads(*source.ranges[state.name]) <= self.known for source in sources]
        if any(loose) and len(ranges) > 1:
            # Ranges that move with a disturbance may miss each other without any contradiction. Clipping
            # keeps every value that all allow and, unlike forbidding the disturbance, leaves a successor.
            self.compatible.append(graph.add(Op.LE, *self.intersection(ranges)))
            firm = [found for found, moves in zip(ranges, loose, strict=True) if not moves]
            if against := [found for found in ranges if found not in exact] if exact else firm:
                value = clip(graph, value, *self.intersection(against))
            kept = set(firm)
            ranges = [
                found if found in kept else self.swept(found, source, state)
                for found, source in zip(ranges, sources, strict=True)
            ]
        node = graph.add(Op.WITHIN, value, *self.intersection(ranges))
        self.limits[node] = Limits(state.name, tuple(ranges))
        if state.whole and not exact:
            return graph.add(Op.FLOOR, graph.add(Op.ADD, node, graph.constant(Fraction(1, 2))))
        return node

    def range_of(self, state: Variable, source: Source, likely: int) -> Range:
        graph = self.graph
        when = self.copy(source.when)
        low, high = map(self.copy, source.ranges[state.name])
        if state.whole and not (source.name == EQUATIONS and low == high):
            low = low if low in self.whole else ceil(graph, low)
            high = high if high in self.whole else graph.add(Op.FLOOR, high)
        return Range(source.name, all_of(graph, [likely, when]) if source.per_step else when, low, high)

    def intersection(self, ranges: Sequence[Range]) -> tuple[int, int]:
        graph = self.graph
        low = bottom = graph.add(Op.BOTTOM)
        high = top = graph.add(Op.NEG, bottom)
        # Those that always apply go first, so that BOTTOM drops out.
        for found in sorted(ranges, key=lambda found: graph.value(found.when) != 1):
            raised = found.low if low == bottom else graph.add(Op.MAX, low, found.low)
            lowered = found.high if high == top else graph.add(Op.MIN, high, found.high)
            low, high = select(graph, found.when, raised, low), select(graph, found.when, lowered, high)
        return low, high

    def anywhere_in(self, state: Variable, ranges: Sequence[Range]) -> int:
        graph = self.graph
        low, high = self.intersection(ranges)
        if low == high:
            return low
        position = self.helper(f"#position of {next_of(state.name)}", 0, 1)
        self.disturbances.append(position)
        return graph.add(
            Op.ADD, low, graph.add(Op.MUL, graph.variable(position.name), graph.add(Op.SUB, high, low))
        )

    @cached_property
    def free(self) -> dict[int, tuple[int, int]]:
        """The ends of each disturbance, in the problem's graph."""
        return {self.problem.graph.variable(v.name): (v.low, v.high) for v in self.problem.disturbances}

    def swept(self, found: Range, source: Source, state: Variable) -> Range:
        """All that a range covers as the disturbances vary: everything, if no formula says less."""
        stated, bottom = self.problem.graph, self.graph.add(Op.BOTTOM)
        low, high = (span(stated, end, self.free) for end in source.ranges[state.name])
        if low and high and stated.reads(low[0], high[1]) <= self.known:
            return found._replace(low=self.copy(low[0]), high=self.copy(high[1]))
        return found._replace(low=bottom, high=self.graph.add(Op.NEG, bottom))

    def paid(self, reward: int, terminal: int) -> int:
        """The system's reward, whose discounted sum is the problem's return."""
        problem, graph = self.problem, self.graph
        if problem.combine == "sum" and problem.final_reward is None:
            return reward
        out_of_time = graph.add(Op.LE, graph.constant(problem.horizon - 1), self.step)
        last = select(graph, out_of_time, graph.constant(1), terminal)
        final = None if problem.final_reward is None else self.final_reward(problem.final_reward)
        if problem.combine == "sum" and final is not None:
            return select(graph, last, graph.add(Op.ADD, reward, final), reward)
        extreme = Op.MIN if problem.combine == "min" else Op.MAX
        now = self.discounted(reward)
        so_far = self.at_start(now, graph.add(extreme, graph.variable(EXTREME), now))
        self.states.append(self.helper(EXTREME, 0, 0))
        self.next[EXTREME] = so_far
        overall = so_far if final is None else graph.add(extreme, so_far, self.discounted(final))
        return select(graph, last, overall, graph.constant(0))

    def final_reward(self, formula: int) -> int:
        """Read at the state reached, and discounted by the one step that leads there."""
        graph = self.graph
        outer = self.meanings, self.copies
        reached = {state.name: self.next[state.name] for state in self.problem.states}
        self.meanings = self.meanings | reached | {STEP: graph.add(Op.ADD, self.step, graph.constant(1))}
        self.copies = {}
        value = self.copy(formula)
        self.meanings, self.copies = outer
        return graph.add(Op.MUL, graph.constant(self.problem.discount), value)

    def discounted(self, node: int) -> int:
        if self.problem.discount == 1:
            return node
        weight = self.graph.add(Op.POW, self.graph.constant(self.problem.discount), self.step)
        return self.graph.add(Op.MUL, weight, node)

    def shown(self, reward: int) -> dict[str, dict[str, int]]:
        problem = self.problem
        groups = {
            "states": [state.name for state in problem.states],
            "parameters": [parameter.name for parameter in problem.parameters],
            "actions": list(problem.policy),
            "disturbances": [disturbance.name for disturbance in problem.disturbances],
        }
        shown = {group: {name: self.meanings[name] for name in names} for group, names in groups.items()}
        return shown | {"rewards": {"reward": reward}}
