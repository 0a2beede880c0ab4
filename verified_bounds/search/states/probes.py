"""Cheap tests of whether a system's states can be counted, and of how many there are."""

import math

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Ints
from verified_bounds.claims.lowering.returns import EXTREME
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.states.multiples import MOST_DENOMINATOR, denominators
from verified_bounds.proof.states.transitions import NEXT, formulas_of, variable_denominators
from verified_bounds.search.runs.worst_run import RunFinder, placed

_SAMPLE = 12_000  # steps: enough to tell of about 2·10⁷ states
_MOST_INSTRUCTIONS = 1_000_000


def countable(objective: Objective) -> Ints | None:
    """The states' denominators, if the formulas' form shows that each state that moves takes separate values."""
    states, (graph, roots, _, _) = objective.system.states, formulas_of(objective)
    after, starts = roots[NEXT:], [state.low for state in states]
    given, earlier = [int(state.whole or state.low == state.high) for state in states], None
    # Each entry can only be multiplied, or become 0 for good.
    while given != earlier:
        variables = variable_denominators(objective, given)
        found, earlier = denominators(graph, after + starts, variables), given
        common = map(math.lcm, given, (found[node] for node in after), (found[node] for node in starts))
        given = [1 if s.whole else d * (d <= MOST_DENOMINATOR) for s, d in zip(states, common, strict=True)]
    counted = {name for name, denominator in variables.items() if denominator}
    moving = [node for state, node in zip(states, after, strict=True) if node != graph.variable(state.name)]
    if any(graph.reads(node) for node in moving) and all(
        found[node] or graph.reads(node) <= counted for node in moving
    ):
        return np.array(given, np.int64)
    return None


def fewest_states(finder: RunFinder, denominators: Ints) -> float:
    """An estimate, on the low side, from how often random runs meet (Chao's, as for species from a sample)."""
    objective, random = finder.objective, np.random.default_rng(0)
    steps, states = min(objective.horizon, 200), objective.system.states
    count = 2 + min(_SAMPLE, _MOST_INSTRUCTIONS // finder.simulator.step_cost) // steps
    starts = placed(objective.start, random.random((count, len(states))))
    noise = placed(objective.noise, random.random((count, steps, len(objective.noise.low))))
    counted = [i for i, state in enumerate(states) if denominators[i] and state.name != EXTREME]
    # Early states are few, whatever comes later.
    visited = finder.simulator.run(starts, noise, trace=True).trace[:, steps // 2 :, counted]
    keys = (np.round(visited * denominators[counted]) * random.random(len(counted))).sum(axis=2)
    visits = np.unique(keys[np.isfinite(keys)], return_counts=True)[1]
    once, twice = int((visits == 1).sum()), int((visits == 2).sum())
    return len(visits) + once * (once - 1) / (2 * (twice + 1))
