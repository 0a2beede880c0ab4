"""The proof by tubes: a few zonotopes, with the return as a further coordinate, carried to the horizon."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from flint import arb

from .archive import Arrays, whole
from .forms import ONE, ZERO, Form, flat, mixed, named, settled
from .graph import ancestors, depth_first
from .objective import Objective, symbols_for
from .ranges import EVERYTHING, INF, Box, Undefined, hull
from .step import take_step
from .trees import Landscape, halves, read_trees
from .workers import Report, in_parallel

Piece = list[Form]  # the states, then the return so far
_CLOSE = 0.0317  # pieces are joined early if that widens no state by more than this share
_HALVINGS = 3  # of a start box that falls short, for each degree of effort


class TubeProof:
    def __init__(self, objective: Objective, fields: Any, arrays: Arrays) -> None:
        self.objective = objective
        (self.tree,) = read_trees(arrays, objective.states, 1)
        self.order, self.most_pieces = whole(fields["order"], 1, 4096), whole(fields["pieces"], 1, 256)
        (self.give_up,) = arrays.get("give_up", "float64", 1)
        products = _products(objective) if "multipliers" in arrays else []
        self.multipliers = (
            arrays.get("multipliers", "float32", objective.horizon, len(products), 4) if products else None
        )
        self.tape = objective.tube_tape([node for product in products for node in product])
        self.boxes = self.tree.cover(objective.start)
        self.values = dict.fromkeys(self.boxes, -INF)

    def prove(self, effort: int, goal: float, report: Report) -> Landscape:
        """A further effort follows only the tubes that have not reached the goal."""
        leaves = [leaf for leaf, value in self.values.items() if not effort or value < goal]
        boxes = [self.boxes[leaf] for leaf in leaves]
        values = in_parallel(partial(self._bound, effort, goal, _HALVINGS * effort), boxes, report)
        self.values |= {
            leaf: max(self.values[leaf], value) for leaf, value in zip(leaves, values, strict=True)
        }
        return Landscape(self.tree, self.objective.start, self.boxes, self.values)

    def _bound(self, effort: int, goal: float, halvings: int, box: Box) -> float:
        try:
            value = self._follow(box, self.order << effort, self.most_pieces << effort)
        except Undefined:
            value = -INF
        if value >= goal or not halvings or len(parts := halves(box, self.objective.states, halvings)) == 1:
            return value
        least = INF
        for part in parts:
            least = min(least, self._bound(effort, goal, halvings - 1, part))
            if least < goal:
                return value
        return least

    def _follow(self, box: Box, order: int, most_pieces: int) -> float:
        objective, states = self.objective, len(box)
        tape, noise = self.tape, [side.outer for side in objective.disturbances]
        pieces, symbols, lowest = [[*symbols_for(box, 0), flat((0.0, 0.0))]], states, INF
        for step in range(objective.horizon):
            others, last = symbols_for(noise, symbols) + objective.clock(step), step == objective.horizon - 1
            given, arrived = symbols + len(noise), list[Piece]()
            spare, scales = given + len(tape.named), _scales(pieces)
            for *state, so_far in pieces:
                for ends, following, (total, *products) in take_step(
                    tape, [*state, *others, so_far], given, last, False
                ):
                    if ends:
                        lowest = min(lowest, total.range[0])
                    if following:
                        if self.multipliers:
                            total = _taken_off(total, products, self.multipliers[step])
                        _admit(arrived, [*following, total], most_pieces, spare, scales)
            if any(piece[-1].range[0] < self.give_up for piece in arrived):
                return -INF
            if not arrived:
                break
            symbols = spare + 1
            if symbols > 2 * order:
                arrived, symbols = _reduced(arrived, symbols, order), min(symbols, states + order)
            pieces = [
                [*(named(form, symbols + i) for i, form in enumerate(piece[:-1])), piece[-1]]
                for piece in arrived
            ]
            symbols += states
        return lowest


def _products(objective: Objective) -> list[tuple[int, ...]]:
    """The nodes a, b and ab of the first products of two variable quantities in the next states, outside any SELECT."""
    nodes, roots = objective.system.graph.nodes, [objective.system.next[x.name] for x in objective.states]
    seen = {node for node in ancestors(nodes, roots) if nodes[node].op == "SELECT"}
    variable, found = set(seen), []
    for root in roots:
        for node in depth_first(root, lambda node: nodes[node].operands, seen):
            op, operands, _ = nodes[node]
            seen.add(node)
            if op == "INPUT" or variable.intersection(operands):
                variable.add(node)
            if op == "MUL" and variable.issuperset(operands):
                found.append((*operands, node))
    return found[:8]


def _taken_off(total: Form, products: Sequence[Form], multipliers: Sequence[Sequence[float]]) -> Form:
    """Lower the return by multiples of |(a − A)(b − B)|, whose sign is known as A and B are ends of the ranges."""
    for k, by_corner in enumerate(multipliers):
        a, b, ab = products[3 * k : 3 * k + 3]
        for (i, j), multiplier in zip(((0, 0), (0, 1), (1, 0), (1, 1)), by_corner, strict=True):
            a_end, b_end = arb(a.range[i]), arb(b.range[j])
            if multiplier > 0 and a_end.is_finite() and b_end.is_finite():
                gap = mixed(EVERYTHING, ONE, mixed(EVERYTHING, -b_end, a, -a_end, b, a_end * b_end), ONE, ab)
                total = mixed(
                    (-INF, total.range[1]), ONE, total, arb(-multiplier if i == j else multiplier), gap
                )
    return total


def _reduced(pieces: list[Piece], symbols: int, keep: int) -> list[Piece]:
    """Keep the start's symbols and the `keep` others that matter most. The rest become error."""
    states, scores = len(pieces[0]) - 1, defaultdict[int, float](float)
    for form in (form for piece in pieces for form in piece[:-1]):
        if (radius := float(form.radius)) > 1e-14 * abs(float(form.centre)) + 1e-200:
            for symbol, term in form.terms.items():
                scores[symbol] += abs(float(term)) / radius
    ranked = sorted(
        range(states, symbols), key=lambda s: scores[s] * (1 + 1e-6 * s) + 1e-300 * s, reverse=True
    )
    numbers = {symbol: number for number, symbol in enumerate([*range(states), *sorted(ranked[:keep])])}

    def reduced(form: Form) -> Form:
        # The balls' radii become error too, so that they cannot build up.
        terms = {numbers[symbol]: term.mid() for symbol, term in form.terms.items() if symbol in numbers}
        lost = (term.rad() if symbol in numbers else abs(term) for symbol, term in form.terms.items())
        return settled(
            form.range, form.centre.mid(), terms, sum(lost, form.error + form.centre.rad()).upper()
        )

    return [list(map(reduced, piece)) for piece in pieces]


def _scales(pieces: Sequence[Piece]) -> list[float]:
    extents = [hull(*(form.range for form in forms)) for forms in zip(*pieces, strict=True)][:-1]
    return [1 / (high - low) if high - low > 1e-14 * abs(high) + 1e-200 else 0.0 for low, high in extents]


def _distance(a: Form, b: Form) -> arb:
    return sum(
        (abs(a.terms.get(s, ZERO) - b.terms.get(s, ZERO)) for s in a.terms.keys() | b.terms.keys()), ZERO
    )


def _admit(pieces: list[Piece], new: Piece, most: int, spare: int, scales: Sequence[float]) -> None:
    """Join the new piece to one that is close, or to the nearest if there is no more room."""
    nearest, least, full = 0, INF, len(pieces) == most
    for place, other in enumerate(pieces):
        close, cost = True, 0.0
        for a, b, scale in zip(new, other, scales, strict=False):
            allowed, gap = _CLOSE * float(a.radius + b.radius), abs(float(a.centre - b.centre))
            if full or (close and gap <= allowed):
                gap += float(_distance(a, b))
            close, cost = close and gap <= allowed, cost + gap * scale
        cost *= 1 + 1e-6 * place
        if close or cost < least:
            nearest, least = place, cost
        if close:
            full = True
            break
    if full:
        pieces[nearest] = _joined(pieces[nearest], new, spare)
    else:
        pieces.append(new)


def _joined(first: Piece, second: Piece, spare: int) -> Piece:
    """The mean of two pieces, widened to hold both. The spare symbol, if still unused, runs from one to the other."""
    unused, joined = all(spare not in form.terms for form in first), []
    for a, b in zip(first, second, strict=True):
        terms = {s: (a.terms.get(s, ZERO) + b.terms.get(s, ZERO)) / 2 for s in a.terms | b.terms}
        half_gap, error = (a.centre - b.centre) / 2, a.error.max(b.error) + _distance(a, b) / 2
        if not unused:
            error += abs(half_gap)
        elif not half_gap.is_zero():
            terms[spare] = half_gap
        joined.append(settled(hull(a.range, b.range), (a.centre + b.centre) / 2, terms, error))
    return joined
