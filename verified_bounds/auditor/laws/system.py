"""The random system: a system, and the draws that settle some of its variables."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from ..certificate.graph import law_formulas, reads
from ..certificate.records import Banded, Finite, Named, Noise, Variable
from ..formulas.graph import fold
from ..learning.knowledge import Knowledge
from ..numbers.ranges import Range
from ..step.sources import NextStates, Pair, Span, by_regime, centres_and_radius, keys_and_blur
from ..step.system import System
from .learned import Learned, noise_name
from .named import Truncated
from .staircase import Staircase, of_noise, of_percentiles


class Index(NamedTuple):
    """The law of an index: formulas for the ends of each value's probability."""

    lows: list[int]
    highs: list[int]
    moves: bool  # they read an input


class Replay(NamedTuple):
    draws: Range  # runs × rows


class Draw(NamedTuple):
    variables: list[int]  # their numbers in the system. Only staircases have several
    law: Truncated | list[Staircase] | Index | Replay | None  # None for a level itself


class RandomSystem(System):
    def __init__(self, knowledge: Knowledge, learned: Learned, by_levels: bool = False) -> None:
        problem, scope = knowledge.problem, knowledge.sure_scope()
        self._learned, self._by_levels = learned, by_levels
        self._drawn: dict[str, list[tuple[int, int]]] = defaultdict(list)  # state -> `when`, and a next value
        self.draws: list[Draw] = []
        random = problem.noises or any(x.name in problem.laws for x in problem.disturbances)
        if not random and 0 < knowledge.alpha < 1:
            scope = replace(scope, experts=problem.experts, mean=True, alpha=knowledge.alpha)
        super().__init__(problem, scope)
        if scope.mean:
            number = self.graph.number
            law = Index([number(scope.alpha), number(0)], [number(1), number(1 - scope.alpha)], False)
            self.draws.append(Draw([len(self.declared) - 1], law))

    def cumulative(self, law: Index) -> list[Pair]:
        """Formulas for ends on the chance that the index is at most each value but the last."""
        graph, make = self.graph, self.graph.make
        if law.lows == law.highs:
            return [(total, total) for total in self._sums(law.lows)[1:-1]]
        ends = []
        for op, own, others in ("MAX", law.lows, law.highs), ("MIN", law.highs, law.lows):
            pairs = zip(self._sums(own)[1:-1], self._sums(others[::-1])[-2:0:-1], strict=True)
            ends.append([make(op, so_far, make("SUB", graph.one, rest)) for so_far, rest in pairs])
        return list(zip(*ends, strict=True))

    def _declare_helpers(self) -> None:
        problem = self.problem
        self._numbers = {x.name: i for i, x in enumerate(self.declared)}
        starts = [x for x in problem.states + problem.parameters if x.name in problem.laws]
        for x in starts + self._settled():
            self._draw(x)
        for number, noise in enumerate(problem.noises):
            for state in sorted(noise.around):
                self._draw_noise(number, noise, state)

    def _settled(self) -> list[Variable]:
        """The disturbances with a law, each after those that it reads, also through actions."""
        problem = self.problem
        random = {x.name: x for x in problem.disturbances if x.name in problem.laws}
        roots = {name: law_formulas(problem.laws[name]) for name in random}
        roots |= {action: [formula] for action, formula in problem.policy.items()}
        names = sorted(roots)
        numbers = {name: i for i, name in enumerate(names)}
        # `fold` takes the last child first.
        read = [
            sorted((numbers[x] for x in reads(problem, *roots[y]) & roots.keys()), reverse=True)
            for y in names
        ]
        order: dict[int, None] = {}
        for name in random:
            fold(numbers[name], read.__getitem__, lambda *_: None, order)
        return [random[names[i]] for i in order if names[i] in random]

    def _draw(self, x: Variable) -> None:
        problem, law = self.problem, self.problem.laws[x.name]
        number = self._numbers[f"#index of {x.name}" if x.values else x.name]
        if isinstance(law, Named):
            self.draws.append(Draw([number], Truncated(problem, x, law)))
        elif isinstance(law, Banded):
            keys = [] if law.by is None else [self.stored[law.by]]
            value = self._draw_banded(number, of_percentiles(problem, x, law), keys)
            self._meanings[self._inputs[x.name]] = value
        else:
            self._draw_index(x, number, law)

    def _draw_index(self, x: Variable, number: int, law: Finite) -> None:
        graph, make = self.graph, self.graph.make
        lows, highs = ([self.stored[pair[end]] for pair in law.probabilities] for end in (0, 1))
        index = Index(lows, highs, bool(reads(self.problem, *law_formulas(law))))
        if not (self._by_levels and index.moves):
            self.draws.append(Draw([number], index))
            return
        self.draws.append(Draw([len(self.declared)], None))
        level, ends = (
            self._declare(f"#level of {x.name}", graph.zero, graph.one, False),
            self.cumulative(index),
        )
        most, least = (graph.total([make("LT", pair[end], level) for pair in ends]) for end in (0, 1))
        picked = least if lows == highs else make("MIN", make("MAX", self.declared[number].node, least), most)
        self._meanings[self._inputs[x.name]] = self._picked(x, picked)

    def _draw_banded(self, number: int, stated: Staircase, keys: list[int]) -> int:
        """Returns the formula for the variable's value."""
        name, node, low, high = self.declared[number]
        if name in self._learned.replays:
            draws = self._learned.replays[name].inward(stated.whole)
            # Clipping leaves a range that was empty reversed, so take its hull.
            ends = [end.clip(stated.sure.low, stated.sure.high) for end in (draws.low, draws.high)]
            self.draws.append(Draw([number], Replay(Range(*ends).hull(Range(*ends[::-1])))))
            return node
        bands = {key: stated.joined(*band) for key, band in sorted(self._learned.bands.get(name, {}).items())}
        if not keys:
            self.draws.append(Draw([number], [bands.get((), stated)]))
            return node
        first = len(self.declared)
        regimes = {key: self._declare(f"#regime {key} of {name}", low, high, stated.whole) for key in bands}
        self.draws.append(Draw([number, *range(first, len(self.declared))], [stated, *bands.values()]))
        return by_regime(self.graph, keys, regimes, node)

    def _draw_noise(self, number: int, noise: Noise, state: str) -> None:
        graph, make, stored, name = self.graph, self.graph.make, self.stored, noise_name(number, state)
        if name not in self._learned.bands | self._learned.replays:
            return
        keys, blur = keys_and_blur(graph, noise, stored, self._inputs)
        self._names["blur", noise.name] = blur
        base, radius = stored[noise.around[state]], blur
        if ridge := self._learned.ridges.get(number):
            centres, radius = centres_and_radius(graph, ridge, stored, self._names)
            base = centres[state]
        stated = of_noise(noise.linear)
        ends = (graph.number(float(end)) for end in (stated.sure.low, stated.sure.high))
        self._declare(name, next(ends), next(ends), False)
        value = self._draw_banded(len(self.declared) - 1, stated, keys)
        if noise.linear or noise.cell:
            position = self._declare(f"#place {number} of {state}", graph.number(-1), graph.one, False)
            base = make("ADD", base, make("MUL", position, radius))
        self._drawn[state].append((stored[noise.when], make("ADD", base, value)))

    def _next_state(self, builder: NextStates, x: Variable, spans: list[Span], position: int | None) -> int:
        formula = super()._next_state(builder, x, spans, position)
        for when, value in reversed(self._drawn[x.name]):
            value = builder.clipped(value, x.whole, spans, position is None)
            formula = self.graph.make("SELECT", when, value, formula)
        return formula
