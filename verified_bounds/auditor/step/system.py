"""The system of a claim: its states and disturbances, and the formulas of one step."""

import math
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from functools import partial, reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from flint import arb, fmpq

from ..certificate.graph import TEMPORAL, reads
from ..certificate.laws import endless
from ..certificate.records import Finite, Problem, Ranges, Variable
from ..flows.field import flow
from ..formulas.evaluation import constant_ranges
from ..formulas.graph import Graph, fold
from ..learning.records import Scope
from ..numbers.functions.balls import above, below
from ..numbers.ranges import Range
from .lipschitz import lipschitz_ends
from .monitor.outermost import Monitor
from .monitor.signal import Signal
from .sources import Names, NextStates, Pair, Span, box_spans, ridge_spans


class Declared(NamedTuple):
    """A variable of the system. Its ends are constant formulas."""

    name: str
    node: int
    low: int
    high: int


class System:
    """Formulas are built on names such as `u` and `next.x`. `finish` puts in what those stand for."""

    steady = False  # as the tail of an endless problem has it

    def __init__(self, problem: Problem, scope: Scope) -> None:
        self.problem, self.scope = problem, scope
        self.horizon = problem.horizon
        self.discount = problem.discount if problem.combine == "sum" else Fraction(1)
        self.graph = graph = Graph()
        self._step = graph.add("STEP")
        self._first = graph.make("LT", self._step, graph.one)
        self._meanings: dict[int, int] = {}
        self._names: Names = {}
        self._resolved: dict[int, int] = {}
        self._lowered: dict[int, int] = {}
        self._read_problem()
        self._terminal = self.stored[problem.terminal]
        early = graph.make("LT", self._step, graph.number(self.horizon - 1))
        self._last = graph.make("SELECT", early, self._terminal, graph.one)

        self.declared: list[Declared] = []
        following = self._declare_states()
        count = len(self.declared)
        self._define_flow()
        positions, likely = self._declare_disturbances()
        self._define_next_states(positions, likely)
        if scope.excursions:
            fewer = graph.make("SUB", self._left, graph.one)
            following.append(graph.make("SELECT", likely, self._left, fewer))
        reward, extreme = self._pay()
        following += extreme
        assumed = reduce(graph.both, [self.stored[condition] for condition in problem.assume], graph.one)
        allowed = graph.make("SELECT", self._first, assumed, graph.one) if problem.assume else graph.one

        self.stated = [allowed, self._terminal, reward, *following]
        self.allowed = self.finish(allowed)
        self.terminal = self.finish(self._terminal)
        self.reward = self.finish(reward)
        self.next = [self.finish(node) for node in following]

        labels, self.variables, lows, highs = map(list, zip(*self.declared, strict=True))
        self.states, self.disturbances = labels[:count], labels[count:]
        self._names |= {("next", state): node for state, node in zip(self.states, following, strict=True)}
        self.whole_variables = np.array([graph.whole[node] for node in self.variables])
        ends = constant_ranges(graph, [self.finish(node) for node in lows + highs])
        box = Range(ends.low[: len(lows)], ends.high[len(lows) :]).inward(self.whole_variables)
        self.whole, self.start, self.noise = self.whole_variables[:count], box[:count], box[count:]

    def weight(self, sign: int, k: int) -> tuple[float, float]:
        """Doubles around σγᵏ."""
        if self.discount == 1:
            return sign, sign
        weight = arb(fmpq(self.discount.numerator, self.discount.denominator)) ** k
        low, high = max(below(weight), 0.0), above(weight)
        return (low, high) if sign > 0 else (-high, -low)

    def finish(self, node: int) -> int:
        """The formula as a step evaluates it."""
        return fold(self.resolve(node), self.graph.operands, self.graph.lowered, self._lowered)

    def stepwise(self) -> tuple[list[int], list[int]]:
        """For `states`, and not lowered: `allowed`, `terminal` and the reward; and the next states.

        Unless the claim is on the mean, a least or greatest reward is not carried in a state.
        """
        graph, problem, stated = self.graph, self.problem, self.stated.copy()
        if problem.combine != "sum" and not self.scope.mean:
            stated[2], stated[-1] = self.stored[problem.reward], graph.zero
            if problem.final_reward is not None:
                final = self._at_the_end(self.stored[problem.final_reward])
                final = graph.make("MUL", graph.number(problem.discount), final)
                extreme = graph.make(problem.combine.upper(), stated[2], final)
                stated[2] = graph.make("SELECT", self._last, extreme, stated[2])
        resolved = [self.resolve(node) for node in stated]
        return resolved[:3], resolved[3:]

    def named(self, name: Any, depth: int = 0) -> int | None:
        """The finished formula that a hint's name stands for, if any."""
        match name:
            case ["inverse", inner] if depth < 8:
                divisor = self.named(inner, depth + 1)
                return None if divisor is None else self.graph.inverse(divisor)
            case ["difference", first, second] if depth < 8:
                a, b = self.named(first, depth + 1), self.named(second, depth + 1)
                return None if a is None or b is None else self.graph.difference(a, b)
        node = self.formula(name)
        return None if node is None else self.finish(node)

    def formula(self, name: Any) -> int | None:
        """The formula, not yet finished, of a name that is no inverse and no difference."""
        stored, node = range(len(self.stored)), None
        match name:
            case int() if type(name) is int and name in stored:
                node = self.stored[name]
            case ["final", int(number)] if type(number) is int and number in stored:
                node = self._at_the_end(self.stored[number])
            case list() if all(isinstance(part, str) for part in name):
                node = self._names.get(tuple(name))
        return None if node is None or self.graph.nodes[node].op == "NETWORK" else node

    def _read_problem(self) -> None:
        graph, problem = self.graph, self.problem
        whole = {x.name: x.whole for x in problem.states + problem.parameters + problem.disturbances}
        whole |= {f"next.{x.name}": x.whole for x in problem.states} | dict.fromkeys(problem.actions, False)
        whole |= {f"integrated.{state}": False for state in problem.rates}
        self._inputs = {name: graph.add("NAME", payload=(name, flag)) for name, flag in whole.items()}
        self._inputs["step"] = self._step
        self.stored: list[int] = []
        for op, operands, payload in problem.nodes:
            if op == "INPUT":
                node = self._inputs[payload]
            elif op in (*TEMPORAL, "MARGIN"):  # these have no value within one step
                node = graph.add("UNDEFINED")
            else:
                payload = problem.networks[payload] if op == "NETWORK" else payload
                node = graph.make(op, *(self.stored[x] for x in operands), payload=payload)
            self.stored.append(node)
        self._meanings.update({self._inputs[action]: self.stored[x] for action, x in problem.policy.items()})
        self._ended = {self._inputs[x.name]: self._inputs[f"next.{x.name}"] for x in problem.states}
        self._ended[self._step] = graph.make("ADD", self._step, graph.one)
        scheduled = {"step"}  # an action that reads one of these keeps its last value at the end
        for action, formula in problem.policy.items() if problem.has_requirement else ():
            if reads(problem, formula) & scheduled:
                scheduled.add(action)
            else:
                self._ended[self._inputs[action]] = self._at_the_end(self.stored[formula])

    def resolve(self, root: int) -> int:
        """The formula with its names put in, but not lowered."""
        graph, meanings = self.graph, self._meanings
        return fold(
            root,
            lambda node: [meanings[node]] if node in meanings else graph.operands(node),
            lambda node, below: below[0] if node in meanings else graph.remake(node, below),
            self._resolved,
        )

    def _at_the_end(self, node: int) -> int:
        """As `final_reward` and a requirement read it: at the next states and `step` + 1."""
        return fold(node, self.graph.operands, self.graph.remake, self._ended)

    def _declare(self, name: str, low: int, high: int, whole: bool) -> int:
        node = self.graph.add("VARIABLE", payload=(len(self.declared), whole))
        self.declared.append(Declared(name, node, low, high))
        return node

    def _declare_choice(self, x: Variable) -> tuple[int, int]:
        """The variable that decides x, which is its index if it has values; and x's formula."""
        graph = self.graph
        if not x.values:
            node = self._declare(x.name, *self._ends(x), x.whole)
            return node, node
        index = self._declare(f"#index of {x.name}", graph.zero, graph.number(len(x.values) - 1), True)
        return index, self._picked(x, index)

    def _ends(self, x: Variable) -> Pair:
        below, above = endless(self.problem, x)
        low = self.graph.number(-math.inf) if below else self.stored[x.low]
        return low, self.graph.number(math.inf) if above else self.stored[x.high]

    def _picked(self, x: Variable, index: int) -> int:
        """The value that an index picks. One that a law makes impossible gives way to the first that is possible."""
        graph, values = self.graph, [self.stored[value] for value in x.values]
        if isinstance(law := self.problem.laws.get(x.name), Finite):
            lows, highs = ([self.stored[pair[end]] for pair in law.probabilities] for end in (0, 1))
            before, after = self._sums(lows), self._sums(lows[::-1])[::-1]
            possible = [graph.make("LT", graph.zero, high) for high in highs]
            for k in (k for k in range(len(values)) if lows[k] != highs[k]):
                others = graph.make("ADD", before[k], after[k + 1])
                possible[k] = graph.both(possible[k], graph.make("LT", others, graph.one))
            first = values[-1]
            for holds, value in zip(possible[::-1], values[::-1], strict=True):
                first = graph.make("SELECT", holds, value, first)
            values = [graph.make("SELECT", *pair, first) for pair in zip(possible, values, strict=True)]
        return graph.table(index, range(1, len(values)), values)

    def _sums(self, terms: list[int]) -> list[int]:
        """Of the first 0, 1, 2, … terms."""
        return list(accumulate(terms, partial(self.graph.make, "ADD"), initial=self.graph.zero))

    def _declare_states(self) -> list[int]:
        """Returns the next values of all but `#excursions left` and the tallies."""
        graph, following = self.graph, []
        for x in self.problem.states:
            following.append(self._inputs[f"next.{x.name}"])
            if x.values:
                later = self._declare(x.name, self.stored[x.values[0]], self.stored[x.values[0]], x.whole)
                meaning = graph.make("SELECT", self._first, self._declare_choice(x)[1], later)
                following.append(graph.zero)
            else:
                meaning = self._declare_choice(x)[1]
            self._meanings[self._inputs[x.name]] = meaning
        for x in self.problem.parameters:
            variable, self._meanings[self._inputs[x.name]] = self._declare_choice(x)
            following.append(variable)
        following += self._declare_monitor()
        if self.scope.excursions:
            most = graph.number(self.scope.excursions)
            self._left = self._declare("#excursions left", most, most, True)
        self._declare_tallies()
        return following

    def _declare_monitor(self) -> list[int]:
        """Put the monitor's reward in place of a requirement. Returns the next values of its helpers."""
        graph, problem = self.graph, self.problem
        self._signal = signal = Signal(
            graph, problem, self.stored, self._inputs, self._at_the_end, self._declare
        )
        self._bar = graph.add("NAME", payload=("#least reward so far", False))
        self._meanings[self._bar] = signal.neutral["MIN"]
        if problem.has_requirement:
            monitor = Monitor(signal, self.steady, self._bar)
            self.stored[problem.reward] = monitor.reward(self._last, self._terminal)
        return list(signal.following.values())

    def _declare_tallies(self) -> None:
        """The states that keep what has been paid. `_pay` gives their next values."""
        if self.problem.combine != "sum":
            self._extreme = self._declare("#extreme so far", self.graph.zero, self.graph.zero, False)
            top = self._meanings[self._bar]
            self._meanings[self._bar] = self.graph.make("SELECT", self._first, top, self._extreme)

    def _define_flow(self) -> None:
        """Say what `integrated.*` and the monitor's watches stand for, and what a step pays."""
        self._reward = self.stored[self.problem.reward]
        if self.problem.flows:
            watches = self._signal.watches
            results = flow(self.graph, self.problem, self.stored, self._inputs, list(watches))
            self._meanings |= dict(zip(watches.values(), results.least, strict=True))
            self._meanings |= {self._inputs[f"integrated.{x}"]: end for x, end in results.integrated.items()}
            self._reward = self.graph.make("ADD", self._reward, results.integral)

    def _declare_disturbances(self) -> tuple[dict[str, int], int]:
        """Returns the position of each state that has one, and the condition that a step is likely."""
        graph, positions = self.graph, {}
        for x in self.problem.disturbances:
            self._meanings[self._inputs[x.name]] = self._declare_choice(x)[1]
        for x in self.problem.states:
            ends = self.problem.equations.get(x.name)
            if ends is None or ends[0] != ends[1]:
                positions[x.name] = self._declare(f"#position {x.name}", graph.zero, graph.one, False)
        for state, (low, high) in self.problem.rates.items():
            if low != high:  # It only keeps its place: the flow takes the whole range.
                self._declare(f"#rate of {state}", graph.zero, graph.one, False)
        self._declare_helpers()
        likely = graph.one
        if self.scope.excursions or self.scope.mean:
            likely = graph.make("LE", self._declare("#excursion", graph.zero, graph.one, True), graph.zero)
        if self.scope.excursions:
            likely = graph.make("SELECT", graph.make("LE", self._left, graph.zero), graph.one, likely)
        return positions, likely

    def _declare_helpers(self) -> None:
        """Further disturbances, between the positions and `#excursion`."""

    def _spans(self, likely: int) -> Iterator[tuple[str, Span]]:
        """What each source says, in order."""
        graph, problem, scope, stored = self.graph, self.problem, self.scope, self.stored

        def stated(when: int, ranges: Ranges) -> Iterator[tuple[str, Span]]:
            return ((state, Span(when, stored[low], stored[high])) for state, (low, high) in ranges.items())

        def guarded(per_step: bool, spans: Iterator[tuple[str, Span]]) -> Iterator[tuple[str, Span]]:
            guard = likely if per_step else graph.one
            return ((state, span._replace(when=graph.both(guard, span.when))) for state, span in spans)

        yield from stated(graph.one, problem.equations)
        for expert in scope.experts:
            yield from guarded(expert.alpha < 1, stated(stored[expert.when], expert.ranges))
        if problem.lipschitz is not None and scope.residuals is not None:
            labels = [*(x.name for x in problem.states), *problem.actions]
            inputs = {name: self.resolve(self._inputs[name]) for name in labels}
            for state, ends in lipschitz_ends(graph, problem, scope.residuals, inputs).items():
                around = stored[problem.lipschitz.around[state]]
                yield state, Span(graph.one, *(graph.make("ADD", around, end) for end in ends))
        for boxes in scope.boxes:
            yield from guarded(boxes.per_step, box_spans(graph, boxes, stored, self._inputs, self._names))
        for ridge in scope.ridges:
            yield from guarded(ridge.per_step, ridge_spans(graph, ridge, stored, self._names))

    def _define_next_states(self, positions: dict[str, int], likely: int) -> None:
        graph, problem, inputs = self.graph, self.problem, self._inputs
        spans = defaultdict(list)
        for state, span in self._spans(likely):
            spans[state].append(span)
        moving: dict[int, Pair | None] = {inputs[f"next.{x.name}"]: None for x in problem.states}
        moving |= {inputs[f"integrated.{state}"]: None for state in problem.rates}
        for x in problem.disturbances:
            if values := [self.stored[value] for value in x.values]:
                least, most = (reduce(partial(graph.make, op), values) for op in ("MIN", "MAX"))
            moving[inputs[x.name]] = (least, most) if values else self._ends(x)
        scope = self.scope
        sure = not (scope.boxes or scope.ridges) and all(expert.alpha == 1 for expert in scope.experts)
        builder = NextStates(graph, moving, self._names, sure)
        for x in problem.states:
            formula = self._next_state(builder, x, spans[x.name], positions.get(x.name))
            self._meanings[inputs[f"next.{x.name}"]] = formula

    def _next_state(self, builder: NextStates, x: Variable, spans: list[Span], position: int | None) -> int:
        return builder.formula(x.name, x.whole, spans, position)

    def _weight(self) -> int:
        """γᵏ, as a formula."""
        graph, discount = self.graph, self.problem.discount
        return graph.one if discount == 1 else graph.make("POW", graph.number(discount), self._step)

    def _pay(self) -> tuple[int, list[int]]:
        """The reward, and the next `#extreme so far` if there is one."""
        graph, problem, make, last = self.graph, self.problem, self.graph.make, self._last
        reward, discount = self._reward, graph.number(problem.discount)
        final = None if problem.final_reward is None else self._at_the_end(self.stored[problem.final_reward])
        if problem.combine == "sum":
            if final is not None:
                reward = make("SELECT", last, make("ADD", reward, make("MUL", discount, final)), reward)
            return reward, []
        op = problem.combine.upper()
        weight = self._weight()
        reward = make("MUL", weight, reward)
        paid = extreme = make("SELECT", self._first, reward, make(op, self._extreme, reward))
        if final is not None:
            paid = make(op, extreme, make("MUL", weight, make("MUL", discount, final)))
        return make("SELECT", last, paid, graph.zero), [extreme]
