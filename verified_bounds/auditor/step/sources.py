"""What a claim's sources say of the next states, and the formula for a next state that follows from it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from ..certificate.records import Noise
from ..formulas.graph import Graph, fold
from ..learning.records import Boxes, Ridge

Names = dict[tuple[str, ...], int]  # such as ("blur", noise) -> its node
Pair = tuple[int, int]


class Span(NamedTuple):
    """Where `when` holds, a next state lies between `low` and `high`."""

    when: int
    low: int
    high: int


def keys_and_blur(
    graph: Graph, noise: Noise, stored: Sequence[int], inputs: dict[str, int]
) -> tuple[list[int], int]:
    make, number = graph.make, graph.number
    keys = [] if noise.by is None else [stored[noise.by]]
    blurs = []
    for name, cell in noise.cell.items():
        keys.append(make("FLOOR", make("DIV", inputs[name], number(cell))))
        middle = make("MUL", make("ADD", keys[-1], number(0.5)), number(cell))
        blurs.append(make("MUL", number(noise.slopes[name]), make("ABS", make("SUB", inputs[name], middle))))
    return keys, graph.total(blurs)


def box_spans(
    graph: Graph, boxes: Boxes, stored: Sequence[int], inputs: dict[str, int], names: Names
) -> Iterator[tuple[str, Span]]:
    noise, make, number = boxes.noise, graph.make, graph.number
    keys, blur = keys_and_blur(graph, noise, stored, inputs)
    names["blur", noise.name] = blur
    when = graph.both(stored[noise.when], by_regime(graph, keys, dict.fromkeys(boxes.faces, graph.one)))
    for state, around in noise.around.items():
        ends = []
        for side, op in enumerate(("SUB", "ADD")):
            faces = {key: number(box[state][side]) for key, box in boxes.faces.items()}
            ends.append(make("ADD", stored[around], make(op, by_regime(graph, keys, faces), blur)))
        yield state, Span(when, *ends)


def by_regime(
    graph: Graph, keys: list[int], entries: dict[tuple[int, ...], int], other: int | None = None
) -> int:
    """Tables within tables, built from the last key to the first. A regime without an entry has `other`, or 0."""
    other = graph.zero if other is None else other
    for key in reversed(keys):
        rows: dict[tuple[int, ...], dict[int, int]] = defaultdict(dict)
        for regime, entry in entries.items():
            rows[regime[:-1]][regime[-1]] = entry
        entries = {}
        for regime, row in rows.items():
            changes = sorted({*row, *(value + 1 for value in row)})
            edges = [edge for edge in changes if row.get(edge, other) != row.get(edge - 1, other)]
            entries[regime] = graph.table(key, edges, [other, *(row.get(e, other) for e in edges)])
    return entries.get((), other)


def ridge_spans(
    graph: Graph, ridge: Ridge, stored: Sequence[int], names: Names
) -> Iterator[tuple[str, Span]]:
    centres, radius = centres_and_radius(graph, ridge, stored, names)
    for state, centre in centres.items():
        low, high = (graph.make(op, centre, radius) for op in ("SUB", "ADD"))
        yield state, Span(stored[ridge.noise.when], low, high)


def centres_and_radius(
    graph: Graph, ridge: Ridge, stored: Sequence[int], names: Names
) -> tuple[dict[str, int], int]:
    noise, make = ridge.noise, graph.make
    assert noise.linear is not None
    features = [stored[feature] for feature in noise.linear.features]

    def dot(weights: list[float]) -> int:
        terms = zip(weights, features, strict=True)
        return graph.total([make("MUL", graph.number(weight), x) for weight, x in terms if weight])

    rows = [dot(row) for row in ridge.whitening]
    novelty = names["novelty", noise.name] = make("SQRT", graph.total([make("MUL", x, x) for x in rows]))
    radius = make("ADD", make("MUL", graph.number(ridge.beta), novelty), graph.number(ridge.c))
    for state, around in noise.around.items():
        names["centre", noise.name, state] = make("ADD", stored[around], dot(ridge.theta[state]))
        names["radius", noise.name, state] = radius
    return {state: names["centre", noise.name, state] for state in noise.around}, radius


class NextStates:
    """Builds next states, while actions and `next.*` are still names."""

    def __init__(self, graph: Graph, moving: dict[int, Pair | None], names: Names, sure: bool) -> None:
        """`moving` has the ends of each disturbance's name, and None for each name `next.*` or `integrated.*`.

        `sure` says that all ranges are sure, those of other states too, which `next.*` can bring in.
        """
        self.graph, self.names, self.sure = graph, names, sure
        # A formula's ends as the disturbances vary: itself twice if it does not move.
        self.covered = dict(moving)
        self.everything = graph.number(-math.inf), graph.number(math.inf)

    def formula(self, state: str, whole: bool, spans: list[Span], position: int | None) -> int:
        """Without a position, the first span is the formula in `[next]`."""
        make, stated = self.graph.make, int(position is None)
        if stated and len(spans) == 1:
            return spans[0].low
        if whole:
            spans = spans[:stated] + [self._inward(span) for span in spans[stated:]]
        low, high = self._intersection(spans)
        if position is None:
            value = spans[0].low
        else:
            width = make("SUB", high, low)
            offset = make("MUL", position, width)
            value = low if low == high else make("ADD", low, offset)
            parts = {"low": low, "high": high, "width": width, "position": position, "offset": offset}
            self.names.update({(part, state): node for part, node in parts.items()})
        again = stated and not self.sure and any(map(self._moves, spans[1:]))
        if len(spans) > 1 and any(map(self._moves, spans)):
            if others := spans[1:] if stated else [span for span in spans if not self._moves(span)]:
                floor, ceiling = self._intersection(others)
                value = make("MIN", make("MAX", value, floor), ceiling)
            low, high = self._intersection([self._widened(span) for span in spans])
        if again:  # or a likely set could rule out a disturbance, at a last step that no probability pays for
            value = make("MIN", make("MAX", value, low), high)
        value = make("WITHIN", value, low, high)
        if whole and (again or not stated):
            return make("FLOOR", make("ADD", value, self.graph.number(Fraction(1, 2))))
        return value

    def clipped(self, value: int, whole: bool, spans: list[Span], stated: bool) -> int:
        """A value that is known to lie in the spans, made to lie there. If `stated`, the first is a formula."""
        make = self.graph.make
        for i, span in enumerate(spans):
            when, low, high = self._widened(self._inward(span) if whole and i >= stated else span)
            if low != self.everything[0]:
                value = make("SELECT", when, make("MIN", make("MAX", value, low), high), value)
        return make("FLOOR", make("ADD", value, self.graph.number(Fraction(1, 2)))) if whole else value

    def _inward(self, span: Span) -> Span:
        make, (when, low, high) = self.graph.make, span
        if not self.graph.whole[low]:
            low = make("NEG", make("FLOOR", make("NEG", low)))
        return Span(when, low, make("FLOOR", high))

    def _intersection(self, spans: list[Span]) -> Pair:
        make, ends = self.graph.make, list(self.everything)
        for span in sorted(spans, key=lambda span: span.when != self.graph.one):
            for side, (op, end) in enumerate((("MAX", span.low), ("MIN", span.high))):
                if end != self.everything[side]:
                    tighter = end if ends[side] == self.everything[side] else make(op, ends[side], end)
                    ends[side] = make("SELECT", span.when, tighter, ends[side])
        return ends[0], ends[1]

    def _cover(self, node: int) -> Pair | None:
        return fold(node, self.graph.operands, self._interval_rule, self.covered)

    def _moves(self, span: Span) -> bool:
        return any(self._cover(end) != (end, end) for end in (span.low, span.high))

    def _widened(self, span: Span) -> Span:
        low, high = self._cover(span.low), self._cover(span.high)
        return Span(span.when, low[0], high[1]) if low and high else Span(span.when, *self.everything)

    def _interval_rule(self, node: int, below: list[Pair | None]) -> Pair | None:
        make, (op, operands, _) = self.graph.make, self.graph.nodes[node]
        if below == [(x, x) for x in operands]:
            return node, node
        match op, below:
            case "NEG", [(a, b)]:
                return make(op, b), make(op, a)
            case "ADD" | "MIN" | "MAX", [(a, b), (c, d)]:
                return make(op, a, c), make(op, b, d)
            case "SUB", [(a, b), (c, d)]:
                return make(op, a, d), make(op, b, c)
            case "MUL" | "DIV", [(a, b), (c, d)] if op == "MUL" or c == d == operands[1]:
                w, x, y, z = make(op, a, c), make(op, b, c), make(op, a, d), make(op, b, d)
                low = make("MIN", make("MIN", w, x), make("MIN", y, z))
                return low, make("MAX", make("MAX", w, x), make("MAX", y, z))
        return None
