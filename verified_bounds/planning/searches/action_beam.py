"""A beam search over action sequences, each carried through a few scenarios at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.planning.searches.moves import Moves
from verified_bounds.planning.searches.point_sets import diverse
from verified_bounds.search.trees import Mask

_WIDEST_LAYER = 2_000_000  # simulated steps
_LARGEST_HISTORY = 50_000_000


class BeamPath(NamedTuple):
    start: int
    options: Ints  # of the noise, by step
    sequence: Ints
    exhaustive: bool  # a wider beam would find no other


def beam_search(
    moves: Moves, starts: Floats, noise: Floats, score: Callable[[Floats], Floats], work: int
) -> BeamPath:
    """The search also picks among `starts[start, scenario]`, and at each step among `noise[step, option, scenario]`.

    `score` reduces returns over their last axis, which holds the scenarios.
    """
    scenarios, branching = starts.shape[1], moves.count * noise.shape[1]
    wanted = max(len(starts), work // (moves.horizon * branching * scenarios))
    width = max(1, min(wanted, _WIDEST_LAYER // (branching * scenarios), _LARGEST_HISTORY // moves.horizon))
    choices, options = np.divmod(np.arange(branching), noise.shape[1])
    totals: Floats = np.full(starts.shape[:2], moves.nothing)
    running: Mask = np.full(starts.shape[:2], True)
    states, history, narrow = starts, [], False
    for step in range(moves.horizon):
        states, totals, running = states[:, np.newaxis], totals[:, np.newaxis], running[:, np.newaxis]
        found = moves.step(step, states, noise[step, options], choices[:, np.newaxis])
        joined = np.where(np.minimum(totals, found.gains) > -np.inf, moves.join(totals, found.gains), -np.inf)
        totals = np.where(running, joined, totals).reshape(-1, scenarios)
        states = np.where(running[..., np.newaxis], found.states, states).reshape(*totals.shape, -1)
        running = (running & found.continues).reshape(totals.shape)
        history.append(kept := _survivors(states, running, score(totals), width))
        narrow |= len(kept) >= width and step < moves.horizon - 1
        states, totals, running = states[kept], totals[kept], running[kept]
    taken, at = np.empty(moves.horizon, np.int64), int(score(totals).argmax())
    for step in reversed(range(moves.horizon)):
        at, taken[step] = divmod(history[step][at], branching)
    return BeamPath(at, options[taken], choices[taken], not narrow or width < wanted)


def _survivors(states: Floats, running: Mask, scores: Floats, width: int) -> Ints:
    """The best of each neighbourhood, since a poor start may lead somewhere rich, and then the best of the rest."""
    places = np.column_stack([running.mean(axis=1), states.mean(axis=1)])
    preferred = [diverse(places, scores, -(-2 * width // 3)), diverse(places, scores, len(scores))]
    if running.shape[1] > 1:  # with one scenario, the lesser of two in the same state can never catch up
        preferred.append(np.argsort(-scores, kind="stable"))
    order = np.concatenate([part[:width] for part in preferred])
    return order[np.sort(np.unique(order, return_index=True)[1])][:width]
