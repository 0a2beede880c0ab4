"""The pass that folds all that the sources say of a state into one formula for its next value."""

from collections.abc import Sequence
from fractions import Fraction

from verified_bounds.arithmetic.ops import Op
from verified_bounds.claims.lowering.draft import Draft
from verified_bounds.claims.lowering.span import span
from verified_bounds.claims.lowering.variables import position_of
from verified_bounds.knowledge.sources import EQUATIONS, Source, known_beforehand
from verified_bounds.model.graph import Graph
from verified_bounds.model.language.builders import all_of, ceil, clip, select
from verified_bounds.model.names import dependency_order
from verified_bounds.model.problem import Variable, next_of
from verified_bounds.model.whole import WholeNodes
from verified_bounds.step.system import Limits, Range


def fold_sources(draft: Draft) -> None:
    folder = _Folder(draft)
    for state in _in_dependency_order(draft):
        value = folder.reached(state)
        for when, drawn in reversed(draft.drawn.get(state.name, ())):
            value = select(draft.graph, when, folder.within_sure_ranges(state, drawn), value)
        draft.next[state.name] = draft.meanings[next_of(state.name)] = value
    for source in draft.sources:
        copies = draft.copy.copies
        draft.labelled.update({name: copies[node] for name, node in source.parts.items() if node in copies})


def _in_dependency_order(draft: Draft) -> list[Variable]:
    """The states, each after those whose next value its sources read."""
    states = {next_of(state.name): state for state in draft.problem.states}
    needs: dict[str, set[str]] = {name: set() for name in states}
    for source in draft.sources:
        for name, ends in source.ranges.items():
            needs[next_of(name)] |= draft.problem.graph.reads(source.when, *ends)
    return [states[name] for name in dependency_order({name: sorted(read) for name, read in needs.items()})]


def _intersection(graph: Graph, ranges: Sequence[Range]) -> tuple[int, int]:
    low = bottom = graph.add(Op.BOTTOM)
    high = top = graph.add(Op.NEG, bottom)
    # Those that always apply go first, so that BOTTOM drops out.
    for found in sorted(ranges, key=lambda found: graph.value(found.when) != 1):
        raised = found.low if low == bottom else graph.add(Op.MAX, low, found.low)
        lowered = found.high if high == top else graph.add(Op.MIN, high, found.high)
        low, high = select(graph, found.when, raised, low), select(graph, found.when, lowered, high)
    return low, high


def _rounded(graph: Graph, node: int) -> int:
    return graph.add(Op.FLOOR, graph.add(Op.ADD, node, graph.constant(Fraction(1, 2))))


class _Folder:
    def __init__(self, draft: Draft) -> None:
        problem = draft.problem
        self.draft = draft
        self.graph = draft.graph
        self.stated = problem.graph
        self.known = known_beforehand(problem)
        self.whole = WholeNodes(
            self.graph, [variable.name for variable in problem.variables if variable.whole]
        )
        self.free = {problem.graph.variable(v.name): (v.low, v.high) for v in problem.disturbances}

    def reached(self, state: Variable) -> int:
        draft, graph = self.draft, self.graph
        sources = [source for source in draft.sources if state.name in source.ranges]
        ranges = [self.range_of(state, source) for source in sources]
        exact = [
            found
            for found, source in zip(ranges, sources, strict=True)
            if source.name == EQUATIONS and len(set(source.ranges[state.name])) == 1
        ]
        if exact and len(ranges) == 1:
            return exact[0].low
        value = exact[0].low if exact else self.anywhere_in(state, ranges)
        loose = [not self.stated.reads(*source.ranges[state.name]) <= self.known for source in sources]
        # Clipping may take a formula out of its own range. Only sure knowledge may rule out a disturbance so.
        may_stray = bool(exact) and any(loose[1:]) and any(s.alpha is not None for s in draft.sources)
        if any(loose) and len(ranges) > 1:
            # Ranges that move with a disturbance may miss each other without any contradiction. Clipping
            # keeps every value that all allow and, unlike forbidding the disturbance, leaves a successor.
            draft.compatible.append(graph.add(Op.LE, *_intersection(graph, ranges)))
            firm = [found for found, moves in zip(ranges, loose, strict=True) if not moves]
            if against := [found for found in ranges if found not in exact] if exact else firm:
                value = clip(graph, value, *_intersection(graph, against))
            kept = set(firm)
            ranges = [
                found if found in kept else self.swept(found, source, state)
                for found, source in zip(ranges, sources, strict=True)
            ]
        if may_stray:
            # Else WITHIN would forbid the disturbance, even at a last step, where no likely set need hold.
            value = clip(graph, value, *_intersection(graph, ranges))
        node = graph.add(Op.WITHIN, value, *_intersection(graph, ranges))
        draft.limits[node] = Limits(state.name, tuple(ranges))
        if state.whole and (may_stray or not exact):
            return _rounded(graph, node)
        return node

    def within_sure_ranges(self, state: Variable, value: int) -> int:
        graph = self.graph
        for source in self.draft.sources:
            if state.name in source.ranges:
                found = self.range_of(state, source)
                if not self.stated.reads(*source.ranges[state.name]) <= self.known:
                    found = self.swept(found, source, state)
                if graph[found.low].op is not Op.BOTTOM:
                    value = select(graph, found.when, clip(graph, value, found.low, found.high), value)
        return _rounded(graph, value) if state.whole else value

    def range_of(self, state: Variable, source: Source) -> Range:
        graph, ends = self.graph, source.ranges[state.name]
        when = self.draft.copy(source.when)
        low, high = map(self.draft.copy, ends)
        if state.whole and not (source.name == EQUATIONS and ends[0] == ends[1]):
            low = low if low in self.whole else ceil(graph, low)
            high = high if high in self.whole else graph.add(Op.FLOOR, high)
        return Range(
            source.name, all_of(graph, [self.draft.likely, when]) if source.per_step else when, low, high
        )

    def anywhere_in(self, state: Variable, ranges: Sequence[Range]) -> int:
        graph = self.graph
        low, high = _intersection(graph, ranges)
        if low == high:
            return low
        position, width = graph.variable(position_of(state.name)), graph.add(Op.SUB, high, low)
        offset = graph.add(Op.MUL, position, width)
        parts = {"low": low, "high": high, "position": position, "width": width, "offset": offset}
        self.draft.labelled.update({(word, state.name): node for word, node in parts.items()})
        return graph.add(Op.ADD, low, offset)

    def swept(self, found: Range, source: Source, state: Variable) -> Range:
        """All that a range covers as the disturbances vary: everything, if no formula says less."""
        bottom = self.graph.add(Op.BOTTOM)
        low, high = (span(self.stated, end, self.free) for end in source.ranges[state.name])
        if low and high and self.stated.reads(low[0], high[1]) <= self.known:
            return found._replace(low=self.draft.copy(low[0]), high=self.draft.copy(high[1]))
        return found._replace(low=bottom, high=self.graph.add(Op.NEG, bottom))
