"""One step of a flow for a batch, in which each member has sub-steps of its own."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..control import tick
from ..formulas.graph import Graph
from ..formulas.operations import Flow
from ..numbers.forms import ERROR, HEAD
from . import blocks
from .enclosures import Formulas
from .least import STORE, Least, Piece
from .linear import Effort, linear
from .paths import Attempt, joined
from .series import Recurrences
from .taylor import SHORT, taylor

MOST_ATTEMPTS, SHORTEST = 2**16, 2.0**-44
PATIENCE = 1024  # attempts in a step, after which the tolerances start to double
JUMPS = {"LT", "FLOOR", "ATAN2"}
OWN_SYMBOLS = 10  # for each moving value


class Integration(Flow):
    """The operands are the states' starts, the held values, and each watch's start, end and bar.

    The results are the moving values at θ = 1, and each watch's least. Values beyond the states start from 0.
    """

    def __init__(self, graph: Graph, rates: list[int], states: int, free: int, watched: list[int]) -> None:
        self.states, self.moving, self.free, self.watched = states, len(rates), free, watched
        self.rates = Formulas(graph, rates, free)
        self.formulas = {node: Formulas(graph, [node], free) for node in dict.fromkeys(watched)}
        self.recurrences = Recurrences(graph, rates)
        ops = {graph.nodes[node].op for node in graph.reached(rates)}
        self.jumps = any(graph.nodes[node].op in JUMPS for node in self.recurrences.moving)
        self.may_be_smooth = "NETWORK" not in ops and not any(
            0 <= i - len(rates) < free for i in self.rates.reads
        )

    def advance(self, operands: np.ndarray, wanted: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        block = operands.swapaxes(0, 1)
        split = block.shape[1] - 3 * len(self.watched)
        used = np.flatnonzero((np.arange(len(block)) < HEAD) | block[:, :split].any(axis=(1, 2)))
        results = np.zeros((len(block), len(wanted), block.shape[2]))
        # A series holds some ten coefficients of every node.
        size = 1 + STORE // ((len(used) + split + 3 * self.moving) * len(self.recurrences.program.nodes))
        for first in range(0, block.shape[2], size):
            part = block[used, :, first : first + size]
            results[used, :, first : first + size] = self._advance(part[:, :split], part[:, split:], wanted)
        defined = (results[0] + results[1] >= 0).all(axis=0)
        return np.where(defined, results, 0.0).swapaxes(0, 1), defined

    def _advance(self, values: np.ndarray, windows: np.ndarray, wanted: Sequence[int]) -> np.ndarray:
        """A block of the results that are wanted. One that has no bound is NaN."""
        rows, _, count = values.shape
        held = values[:, self.states :]
        held = blocks.with_errors_named(held, rows, held.shape[1])
        x = np.zeros((len(held), self.moving, count))
        x[:rows, : self.states] = values[:, : self.states]
        results = np.full((rows, self.moving + len(self.watched), count), np.nan)

        watches: list[tuple[list[int], Least]] = []
        for node, formula in self.formulas.items():
            if own := [i for i, x in enumerate(self.watched) if x == node and self.moving + i in wanted]:
                ends = (blocks.span(windows[:2, 3 * np.array(own) + j].reshape(2, -1)) for j in range(3))
                watches.append((own, Least(formula, held, *ends)))
        waiting: list[Piece] = []
        finished = np.zeros(count, bool)
        for piece, end in self._pieces(x, held, [least for _, least in watches]):
            last = piece.start + piece.h == 1
            finished[piece.member[last]] = True
            results[:, : self.moving, piece.member[last]] = blocks.given_up(end[..., last], rows)
            if any(len(least.meets(*piece[:3])[0]) for _, least in watches):
                waiting.append(piece)
            if len(waiting) > 255 or sum(x.path.coefficients.size for x in waiting) > STORE:
                _show(waiting, watches)
        _show(waiting, watches)
        for own, least in watches:
            found = blocks.flat(least.result(), rows - HEAD)
            results[:, self.moving + np.array(own)] = found.reshape(rows, -1, count)
        return np.where(finished, results[:, wanted], np.nan)

    def _pieces(
        self, x: np.ndarray, held: np.ndarray, watches: list[Least]
    ) -> Iterator[tuple[Piece, np.ndarray]]:
        """Sub-steps in order, and the values at their ends. Each h is a power of 2, so times are exact."""
        member = np.flatnonzero(np.isfinite(x[ERROR]).all(axis=0))
        x, start, h = x[..., member], np.zeros(len(member)), np.ones(len(member))
        for attempts in range(MOST_ATTEMPTS):
            tick()
            if not len(member):
                return
            x = blocks.with_errors_named(x, len(held), OWN_SYMBOLS * self.moving)
            following, effort = h / 2, self._effort(attempts)
            watched = np.zeros(x.shape[1:], bool)
            for least in watches:
                read = [i for i in least.formula.reads if i < self.moving]
                watched[np.ix_(read, least.meets(member, start, h)[1])] = True
            operands = blocks.widened(held[..., member], len(x))
            for tried, attempt in self._attempts(x, operands, h, effort, watched):
                following[tried] *= np.logical_not(attempt.stuck)
                if len(good := np.flatnonzero(_accepted(attempt))):
                    path, moved = attempt.path.take(good), tried[good]
                    x[..., moved] = end = path.end()
                    yield Piece(member[moved], start[moved], h[moved], path), end
                    start[moved] += h[moved]
                    # A longer one is tried now and then in any case: the other rule may allow it.
                    every = np.where(attempt.strain[good] < 0.3, 2, 8) * h[moved]
                    following[moved] = h[moved] * (1 + (start[moved] % every == 0))
            left = (start < 1) & (following >= SHORTEST) & np.isfinite(x[ERROR]).all(axis=0)
            member, x, start, h = member[left], x[..., left], start[left], following[left]

    def _effort(self, attempts: int) -> Effort:
        ease = 2.0 ** min(max(attempts - PATIENCE, 0) // 32, 60)
        # A fast start may need Taylor's rule at any length, and one crude sub-step would spoil the rest.
        enough = 2.0 ** min(attempts // 32 - 17, -8) if self.jumps or attempts >= 128 else 2.0**-32
        return Effort(ease, 2.0**-9 if self.jumps else SHORT, enough)

    def _attempts(
        self, x: np.ndarray, held: np.ndarray, h: np.ndarray, effort: Effort, watched: np.ndarray
    ) -> list[tuple[np.ndarray, Attempt]]:
        """Each with the members that it is for. No member has two that are accepted."""
        attempts, left = [], np.arange(len(h))
        if self.may_be_smooth:
            # No rate reads what varies freely, so any value may take its place.
            unread = np.zeros((len(x), self.free, len(h)))
            operands = np.concatenate([unread, held], axis=1)
            attempt, unsuited = taylor(self.recurrences, x, operands, h, effort.ease)
            if attempt:
                attempts.append((left, attempt))
                unsuited &= ~_accepted(attempt)
            left = left[unsuited]
        if len(left):
            attempt = linear(self.rates, x[..., left], held[..., left], h[left], effort, watched[:, left])
            attempts.append((left, attempt))
        return attempts


def _accepted(attempt: Attempt) -> np.ndarray:
    return attempt.proved & (attempt.strain <= 1)


def _show(waiting: list[Piece], watches: list[tuple[list[int], Least]]) -> None:
    """Hand sub-steps to the watches, many at once, and forget them."""
    if waiting:
        member, start, h, paths = zip(*waiting, strict=True)
        pieces = Piece(np.hstack(member), np.hstack(start), np.hstack(h), joined(list(paths)))
        for _, least in watches:
            least.take(pieces)
        waiting.clear()
