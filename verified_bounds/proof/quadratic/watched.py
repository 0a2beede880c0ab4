"""Watched values: those whose ranges are narrowed before a step, and the instructions that then know of it."""

from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, inlined
from verified_bounds.arithmetic.intervals import Range
from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.fields import Fields
from verified_bounds.model.graph import Graph
from verified_bounds.model.problem import Problem
from verified_bounds.proof.stored_hints import read_names
from verified_bounds.step.compiler import Step
from verified_bounds.step.hints import Name
from verified_bounds.step.interface import GAP, OWN
from verified_bounds.step.tape import OP, OPERANDS, Tape

# A watched value is one name, or the difference of two.
Rounds = tuple[tuple[tuple[Name, ...], ...], ...]

MOST_WATCHED = 256
_READERS = {Op.SUB: OWN, Op.MIN: GAP, Op.MAX: GAP, Op.LT: GAP}


def read_watched(fields: Fields, problem: Problem) -> Rounds:
    listed = fields.items("watched")
    rounds = tuple(
        tuple(read_names(values, i, 2, problem) for i in values) for values in map(listed.items, listed)
    )
    fits = sum(map(len, rounds)) <= MOST_WATCHED and all(map(all, rounds))
    fields.require(fits, "watched", f"expected at most {MOST_WATCHED} values, each with a name or two")
    return rounds


def watched_nodes(step: Step, graph: Graph, rounds: Rounds) -> list[int]:
    """Three for each: the value, and the two that it is the difference of. What names nothing is 0."""
    zero, nodes = graph.constant(0), []
    for names in (names for listed in rounds for names in listed):
        a, b = (*(step.nodes.get(name, zero) for name in names), zero)[:2]
        nodes += [graph.add(Op.SUB, a, b) if len(names) == 2 else a, a, b]
    return nodes


class Watched(NamedTuple):
    rounds: Ints  # by value
    results: Ints  # by value: which of the tape's results it is
    uses: Ints  # [use]: a value, an instruction, OWN or GAP, and the sign
    nodes: int  # how many of the tape's last results are `watched_nodes`

    @classmethod
    def of(cls, tape: Tape, rounds: Rounds) -> "Watched":
        numbers = [number for number, listed in enumerate(rounds) for _ in listed]
        first, uses = len(tape.outputs) - 3 * len(numbers), []
        readers: dict[tuple[int, ...], list[tuple[int, int]]] = {}  # by their operands
        for at, (op, begin) in enumerate(tape.code[:, [OP, OPERANDS]].tolist() if numbers else ()):
            if op in _READERS:
                operands = tuple(tape.operands[begin : begin + 2].tolist())
                readers.setdefault(operands, []).append((at, _READERS[op]))
        for value, (own, a, b) in enumerate(tape.outputs[first:].reshape(-1, 3).tolist()):
            uses.append((value, own, OWN, 1))
            for sign, pair in ((1, (a, b)), (-1, (b, a))):
                uses += [(value, at, which, sign) for at, which in readers.get(pair, ())]
        results = first - 2 + 3 * np.arange(len(numbers))
        return cls(
            np.array(numbers, np.int64), results, np.array(uses, np.int64).reshape(-1, 4), 3 * len(numbers)
        )


@inlined
def limit(limits: Floats, watched: Watched, value: int, ends: Range) -> None:
    for use in watched.uses:
        if use[0] == value:
            low, high = ends if use[3] > 0 else (-ends[1], -ends[0])
            known = limits[use[1], use[2]]
            known[0], known[1] = min(max(low, known[0]), known[1]), max(min(high, known[1]), known[0])
