"""Tolerance boxes: order statistics of the residuals, which hold the noise with probability α under any law.

With a Lipschitz mean, each cell of a grid is a regime. The mean at its centre plus the noise has one law, and
each row knows that sum to within its distance from the centre times the slopes.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import InputError
from verified_bounds.knowledge.learned.entry import Learned, Regime, enclose_finitely, name_of
from verified_bounds.knowledge.odds import transitions
from verified_bounds.knowledge.sources import Source
from verified_bounds.knowledge.statistics import dependence
from verified_bounds.knowledge.statistics.binomial import largest_rank, part, rows_needed
from verified_bounds.knowledge.statistics.locality import Tails
from verified_bounds.model.figures import counted, interval
from verified_bounds.model.graph import Graph
from verified_bounds.model.language.builders import all_of
from verified_bounds.model.logs.column import group_rows
from verified_bounds.model.logs.log import Key
from verified_bounds.model.problem import LipschitzMean, Noise
from verified_bounds.model.regimes import by_regime, grid, is_adaptive, residuals
from verified_bounds.model.rows import Ends, Rows

MOST_REGIMES = 4096


def learn_by_steps(
    rows: Rows,
    noise: Noise,
    outside: Counter[Key],
    alpha: Fraction,
    risk: Fraction,
    false_alarm: Fraction,
) -> Learned:
    """`outside` counts, by regime, the rows that were excluded by their outcome."""
    graph = rows.problem.graph
    keys, blur = grid(graph, noise)
    adaptive = is_adaptive(rows.problem, [noise.when, *keys])
    surely, possibly = rows.holds(noise.when)
    rows = rows.take(possibly)
    blurred = [graph.add(op, node, blur) for node in residuals(graph, noise) for op in (Op.SUB, Op.ADD)]
    ends = enclose_finitely(rows, blurred, noise)
    samples = [(low, high) for (low, _), (_, high) in zip(ends[::2], ends[1::2], strict=True)]
    groups = list(regime_rows(rows, noise, keys, surely[possibly] & rows.counted))
    count = max(len(groups), 1)
    # If the noise decides which regimes there are, each is among the first so many to appear.
    risk *= part(count + outside.total(), True) if adaptive and keys else Fraction(1, count)
    level = _Level(alpha, risk, adaptive)
    regimes, objection, rarity = {}, None, np.ones(len(rows))
    for key, members, doubtful in groups:
        name = regime_name(noise, key)
        candidates = _taken(samples, np.concatenate([members, doubtful]))
        regimes[key] = _regime(
            name, noise, candidates, len(members), sum(outside[k] for k in {(), key}), level
        )
        if regimes[key].box and objection is None:
            own = rows.take(members), _taken(samples, members)
            objection = dependence.objection(name, noise, *own, false_alarm / count)
            rarity[members] = dependence.rarity(noise, *own)
    regimes = regimes or {(): _regime(name_of(noise), noise, samples, 0, outside.total(), level)}
    tails = Tails(name_of(noise), rows, rarity, dependence.BY_REGIMES)
    source = _source(graph, noise, alpha, regimes)
    return Learned(noise, alpha, risk, regimes, keys, source, objection, adaptive, tails)


def learn_by_episodes(rows: Rows, noise: Noise, outside: int, alpha: Fraction, risk: Fraction) -> Learned:
    """One sample for each episode: the extremes of its residuals over as many steps as a run takes."""
    graph, steps = rows.problem.graph, max(transitions(rows.problem), 1)
    rows = rows.take(episode_rows(rows, steps, name_of(noise)).ravel())
    samples = [
        (low.reshape(-1, steps).min(axis=1), high.reshape(-1, steps).max(axis=1))
        for low, high in enclose_finitely(rows, residuals(graph, noise), noise)
    ]
    level, count = _Level(alpha, risk, adaptive=False), int(rows.counted.reshape(-1, steps).any(axis=1).sum())
    regimes: dict[Key, Regime] = {(): _regime(name_of(noise), noise, samples, count, outside, level)}
    return Learned(noise, alpha, risk, regimes, source=_source(graph, noise, alpha, regimes))


def episode_rows(rows: Rows, steps: int, name: str) -> Ints:
    """[episode, step]: the first rows of each intact episode, among all the log's."""
    intact = np.flatnonzero(rows.log.intact)
    _, firsts, lengths = np.unique(rows.log.episode[intact], return_index=True, return_counts=True)
    if (lengths < steps).any():
        shortest = int(np.argmin(lengths))
        raise InputError(
            f"{rows.where(intact[firsts[shortest]])}: the episode that starts here has "
            f"{counted(lengths[shortest], 'transition')}, but {name} learns from whole episodes "
            f"and a run takes {steps:,}. Shorten `horizon` or, if the reason for its length has nothing to "
            "do with the noise, list the episode under `exclude` in [data]."
        )
    return intact[firsts[:, None] + np.arange(steps)]


class _Level(NamedTuple):
    alpha: Fraction
    risk: Fraction
    adaptive: bool


def _regime(
    name: str, noise: Noise, samples: Sequence[Ends], count: int, outside: int, level: _Level
) -> Regime:
    """`count` of the samples are surely this regime's. Any others can only push the faces outward.

    Each of the `outside` ones that were excluded may have lain beyond any face.
    """
    faces = 2 * len(samples)
    needed, rank = rows_needed(faces, *level, outside + 1), largest_rank(count, faces, *level) - outside
    if rank < 1:
        return Regime(name, count, needed, outside=outside)
    by_state = dict(zip(noise.around, samples, strict=True))
    endless_rank = max(rank, int(count * (1 - level.alpha) / faces) - outside)
    box = {state: _faces(*ends, rank) for state, ends in by_state.items()}
    settled = {state: float(np.ptp(_faces(*ends, endless_rank))) for state, ends in by_state.items()}
    return Regime(name, count, needed, box, rank, settled, outside)


def _faces(low: Floats, high: Floats, rank: int) -> tuple[float, float]:
    return float(np.partition(low, rank - 1)[rank - 1]), float(np.partition(high, -rank)[-rank])


def _taken(samples: Sequence[Ends], rows: Ints) -> list[Ends]:
    return [(low[rows], high[rows]) for low, high in samples]


def regime_rows(rows: Rows, noise: Noise, keys: Key, certain: np.ndarray) -> Iterator[tuple[Key, Ints, Ints]]:
    """Each key that occurs, with the rows that surely have it and those that only may."""
    ends = [rows.decide(key) for key in keys]
    for low, high in ends:
        # `by` is whole in a run, but a log may hold actions or states that no run has.
        if len(fractional := np.flatnonzero(np.ceil(low) > high)):
            raise InputError(
                f"{rows.where(fractional[0])}: `by` of {name_of(noise)} is not whole in this row. Use "
                "floor(…) or round(…), narrow its `when`, or list the row under `exclude` in [data]."
            )
        certain = certain & (low == high)
    members, doubtful = np.flatnonzero(certain), np.flatnonzero(~certain)
    first, place = group_rows([*(low[members] for low, _ in reversed(ends)), np.zeros(len(members))])
    if len(first) > MOST_REGIMES:
        raise InputError(
            f"{name_of(noise)} splits the log into {len(first):,} regimes, past the limit of "
            f"{MOST_REGIMES:,}. Use a coarser `by`, or a wider `cell`."
        )
    grouped = np.split(members[np.argsort(place, kind="stable")], np.cumsum(np.bincount(place)))
    for group in grouped[: len(first)]:
        key, near = tuple(int(low[group[0]]) for low, _ in ends), doubtful
        for value, (low, high) in zip(key, ends, strict=True):
            near = near[(low[near] <= value) & (value <= high[near])]
        yield key, group, near


def regime_name(noise: Noise, key: Key) -> str:
    places = [] if noise.by is None else [f"`by` is {key[0]}"]
    if isinstance(noise.mean, LipschitzMean):
        cells = zip(sorted(noise.mean.cell.items()), key[len(places) :], strict=True)
        places += [f"{name} is in {interval(i * width, (i + 1) * width)}" for (name, width), i in cells]
    return f"{name_of(noise)} where {' and '.join(places)}" if places else name_of(noise)


def _source(graph: Graph, noise: Noise, alpha: Fraction, regimes: Mapping[Key, Regime]) -> Source | None:
    boxes = {key: regime.box for key, regime in regimes.items() if regime.box}
    if not boxes:
        return None
    keys, blur = grid(graph, noise)

    def end(state: str, side: int, outward: Op) -> int:
        face = by_regime(graph, keys, {key: graph.constant(box[state][side]) for key, box in boxes.items()})
        return graph.add(Op.ADD, noise.around[state], graph.add(outward, face, blur))

    when = all_of(graph, [noise.when, by_regime(graph, keys, dict.fromkeys(boxes, graph.constant(1)))])
    ranges = {state: (end(state, 0, Op.SUB), end(state, 1, Op.ADD)) for state in noise.around}
    return Source(
        name_of(noise), when, ranges, alpha, noise.independent == "episodes", {("blur", noise.name): blur}
    )
