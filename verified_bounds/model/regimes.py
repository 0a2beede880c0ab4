"""The formulas that follow from a `[[noise]]` entry: its residuals, and which regime a step is in."""

import itertools
from collections.abc import Mapping, Sequence
from fractions import Fraction

from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.graph import Graph
from verified_bounds.model.language.builders import floor_divide, piecewise, total
from verified_bounds.model.laws import Banded, learned_names
from verified_bounds.model.logs.log import Key
from verified_bounds.model.problem import STEP, LinearMean, LipschitzMean, Measured, Noise, Problem


def learned_entries(problem: Problem) -> list[Noise]:
    """The noises, and then each variable that is learned. `Log.outside` is in this order."""
    graph, laws = problem.graph, ((v.name, problem.laws.get(v.name)) for v in problem.variables)
    return [
        *problem.noises,
        *(
            Measured(name, graph.constant(1), {name: graph.constant(0)}, None, law.learn, law.by)
            for name, law in laws
            if isinstance(law, Banded) and law.learn is not None
        ),
    ]


def formulas_of(noise: Noise) -> list[int]:
    features = noise.mean.features if isinstance(noise.mean, LinearMean) else ()
    return [noise.when, *noise.around.values(), *features, *(() if noise.by is None else (noise.by,))]


def residuals(graph: Graph, noise: Noise) -> list[int]:
    """For each state, what a step adds to `around`."""
    return [
        graph.add(Op.SUB, graph.variable(noise.outcome(name)), node) for name, node in noise.around.items()
    ]


def grid(graph: Graph, noise: Noise) -> tuple[tuple[int, ...], int]:
    """The whole numbers that pick a step's regime, and how far its mean may be from that at the centre."""
    keys = [] if noise.by is None else [noise.by]
    blurs = [graph.constant(0)]
    if isinstance(noise.mean, LipschitzMean):
        for name, slope in sorted(noise.mean.slopes.items()):
            variable, width = graph.variable(name), graph.constant(noise.mean.cell[name])
            keys.append(floor_divide(graph, variable, width))
            centre = graph.add(Op.MUL, graph.add(Op.ADD, keys[-1], graph.constant(Fraction(1, 2))), width)
            distance = graph.add(Op.ABS, graph.add(Op.SUB, variable, centre))
            blurs.append(graph.add(Op.MUL, graph.constant(slope), distance))
    return tuple(keys), total(graph, blurs)


def by_regime(graph: Graph, keys: Key, entries: Mapping[Key, int], otherwise: int | None = None) -> int:
    """The entry for the keys' values. Where there is none it is `otherwise`, or 0."""
    if not keys:
        return entries[()]
    otherwise = graph.constant(0) if otherwise is None else otherwise
    onward = {}
    for value, group in itertools.groupby(sorted(entries), lambda key: key[0]):
        onward[value] = by_regime(graph, keys[1:], {key[1:]: entries[key] for key in group}, otherwise)
        onward[value + 1] = otherwise
    edges, pieces = [], [otherwise]
    for value, piece in onward.items():
        if piece != pieces[-1]:
            edges.append(graph.constant(value))
            pieces.append(piece)
    return piecewise(graph, keys[0], edges, pieces)


def is_adaptive(problem: Problem, selectors: Sequence[int]) -> bool:
    """Whether earlier noise may have decided how many logged rows these formulas select."""
    assert problem.log is not None
    return problem.log.selective or not problem.graph.reads(problem.terminal, *selectors) <= _clocks(problem)


def _clocks(problem: Problem) -> set[str]:
    """`step`, and the states that no noise can reach. One that stands still is the logger's choice."""
    graph = problem.graph
    reads = {
        state: graph.reads(low)
        for state, (low, high) in problem.equations.items()
        if low == high and low != graph.variable(state)
    }
    while moved := [state for state, inputs in reads.items() if not inputs <= {STEP, *reads}]:
        for state in moved:
            del reads[state]
    return {STEP, *reads}


def unlearned_columns(problem: Problem) -> list[str]:
    """The disturbances that are logged, but whose law is only stated."""
    stated = problem.laws.keys() - learned_names(problem.laws)
    return [
        v.name
        for v in problem.disturbances
        if v.name in stated and problem.log and v.name in problem.log.values
    ]
