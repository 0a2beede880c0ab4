"""Folds the policy and the sources into one step. Every run of the problem is a run of that system."""

from collections.abc import Sequence
from fractions import Fraction
from graphlib import TopologicalSorter
from typing import NamedTuple

from .archive import require
from .graph import Graph, ancestors, depth_first, range_of
from .odds import Source
from .problem import Record, known_beforehand
from .ranges import Range, ceil, floor


class Side(NamedTuple):
    """One of the system's variables. Its true range holds `inner` and lies in `outer`."""

    name: str
    outer: Range
    inner: Range
    whole: bool


def _helper(name: str, low: int, high: int, whole: bool = False) -> Side:
    return Side(f"#{name}", (float(low), float(high)), (float(low), float(high)), whole)


class Limit(NamedTuple):
    """Where `when` holds, a next state lies between two nodes."""

    when: int
    low: int
    high: int


class System:
    """Per-step sources lapse at up to `excursions` steps or, with `chance`, where the last disturbance is 1."""

    def __init__(
        self, problem: Record, sources: Sequence[Source], excursions: int, chance: Fraction | None
    ) -> None:
        self.problem, self.sources, self.chance, self.graph = problem, sources, chance, Graph()
        self.discount = problem.discount if problem.combine == "sum" else Fraction(1)
        self.states: list[Side] = []
        self.disturbances: list[Side] = []
        self.next: dict[str, int] = {}
        self._step = self.graph.variable("step")
        self._meanings, self._copies = {"step": self._step}, dict[int, int]()
        self._declare()
        for action, formula in problem.policy.items():
            self._meanings[action] = self._copy(formula)
        likely = self._likely(excursions)
        for state in self._in_dependency_order():
            self.next[state.name] = self._meanings[f"next.{state.name}"] = self._reached(state, likely)
        if excursions or chance is not None:
            self.disturbances.append(_helper("excursion", 0, 1, whole=True))
        reward, self.terminal = self._copy(problem.reward), self._copy(problem.terminal)
        self.reward = self._paid(reward)
        one = self.graph.constant(1)
        self.allowed = self._at_start(self.graph.all_of(one, *map(self._copy, problem.assume)), one)

    def _copy(self, root: int) -> int:
        """A formula of the problem, under the policy."""
        stated = self.problem.graph.nodes
        for node in depth_first(root, lambda node: stated[node].operands[::-1], self._copies):
            op, operands, payload = stated[node]
            if op == "INPUT":
                require(payload in self._meanings, "a formula reads a name that has no value yet")
                self._copies[node] = self._meanings[payload]
            else:
                self._copies[node] = self.graph.add(op, *(self._copies[i] for i in operands), payload=payload)
        return self._copies[root]

    def _at_start(self, first: int, later: int) -> int:
        graph = self.graph
        return (
            first
            if first == later
            else graph.add("SELECT", graph.add("LT", graph.constant(0), self._step), later, first)
        )

    def _side(self, name: str, low: int, high: int, whole: bool) -> Side:
        lows, highs = map(range_of, self.graph.formula(self._copy(low), self._copy(high))({}))
        if whole:
            lows, highs = (ceil(lows[0]), ceil(lows[1])), (floor(highs[0]), floor(highs[1]))
        require(lows[0] <= highs[1], "a variable's range is empty")
        return Side(name, (lows[0], highs[1]), (lows[1], highs[0]), whole)

    def _carrier(self, variable: Record) -> tuple[Side, int]:
        """The system's variable for one of the problem's, and the value. A finite set gets an index."""
        graph = self.graph
        if not variable.values:
            return self._side(variable.name, variable.low, variable.high, variable.whole), graph.variable(
                variable.name
            )
        index = _helper(f"index of {variable.name}", 0, len(variable.values) - 1, whole=True)
        values = [self._copy(value) for value in variable.values]
        exact = map(range_of, graph.formula(*values)({}))
        require(
            not variable.whole or all(low == high == floor(low) for low, high in exact),
            "a value is not whole",
        )
        edges = [graph.constant(edge) for edge in range(1, len(values))]
        return index, graph.piecewise(graph.variable(index.name), edges, values)

    def _declare(self) -> None:
        for state in self.problem.states:
            held, value = self._carrier(state)
            if state.values:  # the index stands in at the first step, and then collapses to a point
                self.states.append(self._side(state.name, state.values[0], state.values[0], state.whole))
                self.next[held.name] = self.graph.constant(0)
            self.states.append(held)
            self._meanings[state.name] = self._at_start(value, self.graph.variable(state.name))
        for parameter in self.problem.parameters:
            held, self._meanings[parameter.name] = self._carrier(parameter)
            self.states.append(held)
            self.next[held.name] = self.graph.variable(held.name)
        for disturbance in self.problem.disturbances:
            held, self._meanings[disturbance.name] = self._carrier(disturbance)
            self.disturbances.append(held)

    def _likely(self, excursions: int) -> int:
        """Whether the per-step sources hold at this step."""
        graph = self.graph
        zero, one = graph.constant(0), graph.constant(1)
        if not excursions and self.chance is None:
            return one
        declined = graph.add("LE", graph.variable("#excursion"), zero)
        if self.chance is not None:
            return declined
        self.states.append(side := _helper("excursions left", excursions, excursions, whole=True))
        left = graph.variable(side.name)
        likely = graph.add("SELECT", graph.add("LE", left, zero), one, declined)
        self.next[side.name] = graph.add("SELECT", likely, left, graph.add("SUB", left, one))
        return likely

    def _in_dependency_order(self) -> list[Record]:
        states = {f"next.{state.name}": state for state in self.problem.states}
        needs: dict[str, set[str]] = {name: set() for name in states}
        for source in self.sources:
            for name, ends in source.ranges.items():
                needs[f"next.{name}"] |= self.problem.graph.reads(source.when, *ends) & states.keys()
        return [
            states[name]
            for name in TopologicalSorter({k: sorted(v) for k, v in needs.items()}).static_order()
        ]

    def _reached(self, state: Record, likely: int) -> int:
        graph, known = self.graph, known_beforehand(self.problem)
        sources = [source for source in self.sources if state.name in source.ranges]
        limits = [self._limit(state, source, likely) for source in sources]
        exact = bool(sources) and sources[0].is_equation and limits[0].low == limits[0].high
        if exact and len(limits) == 1:
            return limits[0].low
        value = limits[0].low if exact else self._anywhere_in(state, limits)
        loose = [not self.problem.graph.reads(*source.ranges[state.name]) <= known for source in sources]
        if any(loose) and len(limits) > 1:
            # Ranges that move with a disturbance may miss each other. Clipping keeps every value that all allow.
            self._intersection(limits)  # made first, as the order of nodes decides which errors get a symbol
            firm = [limit for limit, moves in zip(limits, loose, strict=True) if not moves]
            if against := limits[1:] if exact else firm:
                low, high = self._intersection(against)
                value = graph.add("MIN", graph.add("MAX", value, low), high)
            limits = [
                self._swept(limit, source.ranges[state.name]) if moves else limit
                for limit, source, moves in zip(limits, sources, loose, strict=True)
            ]
        node = graph.add("WITHIN", value, *self._intersection(limits))
        return (
            graph.add("FLOOR", graph.add("ADD", node, graph.constant(0.5)))
            if state.whole and not exact
            else node
        )

    def _limit(self, state: Record, source: Source, likely: int) -> Limit:
        graph = self.graph
        when, low, high = map(self._copy, (source.when, *source.ranges[state.name]))
        if state.whole and not (source.is_equation and low == high):
            whole = graph.wholes(variable.name for variable in self.problem.variables if variable.whole)
            low = low if low in whole else graph.add("NEG", graph.add("FLOOR", graph.add("NEG", low)))
            high = high if high in whole else graph.add("FLOOR", high)
        return Limit(graph.all_of(likely, when) if source.per_step else when, low, high)

    def _intersection(self, limits: Sequence[Limit]) -> tuple[int, int]:
        graph = self.graph
        low = bottom = graph.add("BOTTOM")
        high = top = graph.add("NEG", bottom)
        for limit in sorted(limits, key=lambda limit: graph.value(limit.when) != 1):
            raised = limit.low if low == bottom else graph.add("MAX", low, limit.low)
            lowered = limit.high if high == top else graph.add("MIN", high, limit.high)
            low, high = (
                graph.add("SELECT", limit.when, raised, low),
                graph.add("SELECT", limit.when, lowered, high),
            )
        return low, high

    def _anywhere_in(self, state: Record, limits: Sequence[Limit]) -> int:
        graph = self.graph
        low, high = self._intersection(limits)
        if low == high:
            return low
        self.disturbances.append(position := _helper(f"position of {state.name}", 0, 1))
        return graph.add(
            "ADD", low, graph.add("MUL", graph.variable(position.name), graph.add("SUB", high, low))
        )

    def _swept(self, limit: Limit, ends: tuple[int, int]) -> Limit:
        """All that a range covers as the disturbances vary: everything, if no formula says less."""
        stated, bottom = self.problem.graph, self.graph.add("BOTTOM")
        free = {
            stated.variable(v.name): (v.low, v.high)
            for v in self.problem.disturbances
            if _holds_values(stated, v)
        }
        low, high = (_span(stated, end, free) for end in ends)
        if low and high and stated.reads(low[0], high[1]) <= known_beforehand(self.problem):
            return Limit(limit.when, self._copy(low[0]), self._copy(high[1]))
        return Limit(limit.when, bottom, self.graph.add("NEG", bottom))

    def _paid(self, reward: int) -> int:
        """The system's reward, whose discounted sum is the problem's return."""
        problem, graph = self.problem, self.graph
        if problem.combine == "sum" and problem.final_reward is None:
            return reward
        out_of_time = graph.add("LE", graph.constant(problem.horizon - 1), self._step)
        last = graph.add("SELECT", out_of_time, graph.constant(1), self.terminal)
        final = None if problem.final_reward is None else self._final_reward()
        if problem.combine == "sum" and final is not None:
            return graph.add("SELECT", last, graph.add("ADD", reward, final), reward)
        self.states.append(side := _helper("extreme so far", 0, 0))
        extreme, now = problem.combine.upper(), self._discounted(reward)
        so_far = self.next[side.name] = self._at_start(
            now, graph.add(extreme, graph.variable(side.name), now)
        )
        overall = so_far if final is None else graph.add(extreme, so_far, self._discounted(final))
        return graph.add("SELECT", last, overall, graph.constant(0))

    def _final_reward(self) -> int:
        """Read at the state reached, and discounted by the one step that leads there."""
        graph, outer = self.graph, (self._meanings, self._copies)
        reached = {state.name: self.next[state.name] for state in self.problem.states}
        self._meanings = self._meanings | reached | {"step": graph.add("ADD", self._step, graph.constant(1))}
        self._copies = {}
        value = self._copy(self.problem.final_reward)
        self._meanings, self._copies = outer
        return graph.add("MUL", graph.constant(self.problem.discount), value)

    def _discounted(self, node: int) -> int:
        graph, discount = self.graph, self.problem.discount
        return (
            node
            if discount == 1
            else graph.add("MUL", graph.add("POW", graph.constant(discount), self._step), node)
        )


def _holds_values(graph: Graph, variable: Record) -> bool:
    """Whether each listed value surely lies between the variable's ends."""

    def at_most(a: int, b: int) -> bool:
        return a == b or graph.formula(graph.add("LE", a, b))({}) == [1]

    return all(at_most(variable.low, value) and at_most(value, variable.high) for value in variable.values)


def _span(graph: Graph, root: int, free: dict[int, tuple[int, int]]) -> tuple[int, int] | None:
    """Formulas for ends that hold `root` while each free node moves between its own two."""
    spans = dict(free)
    for node in ancestors(graph.nodes, [root]):
        op, operands, _ = graph.nodes[node]
        if node in spans or spans.keys().isdisjoint(operands):
            continue
        a, b = (spans.get(i, (i, i)) for i in (operands[0], operands[-1]))
        if op == "NEG":
            spans[node] = graph.add(op, a[1]), graph.add(op, a[0])
        elif op in ("ADD", "MIN", "MAX", "SUB"):
            b = b[::-1] if op == "SUB" else b
            spans[node] = graph.add(op, a[0], b[0]), graph.add(op, a[1], b[1])
        elif op == "MUL" or (op == "DIV" and operands[1] not in spans):
            corners = [graph.add(op, x, y) for x in a for y in b]
            spans[node] = graph.chain("MIN", corners), graph.chain("MAX", corners)
        else:
            return None
    return spans.get(root, (root, root))
