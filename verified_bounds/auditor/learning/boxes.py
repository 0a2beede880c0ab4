"""Boxes for a noise, from the order statistics of its residuals in each regime."""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np

from ..certificate.fields import require, shown
from ..certificate.graph import reads
from ..certificate.log import Key, Log, group_rows
from ..certificate.records import Noise, Problem
from ..control import tick
from ..numbers.ranges import Range
from .binomial import rank
from .records import Boxes
from .risk import transitions
from .rows import Rows

SHARPENED = 10_000  # rows of one noise whose residuals may be worked out exactly, to gain the last few ulps


class Regime(NamedTuple):
    key: Key
    counted: int  # n
    samples: np.ndarray  # the rows of each sample that may belong to it, counted or not


def learn_boxes(
    rows: Rows, noise: Noise, alpha: Fraction, delta: Fraction, outside: dict[Key, int]
) -> Boxes | None:
    """None if no regime has a box."""
    keys, blur = keys_and_blur(rows, noise)
    if noise.by_episodes:
        regimes = [episodes(rows.log, max(1, transitions(rows.problem)))]
    else:
        regimes = list(find_regimes(rows, noise, keys))
    adaptive, m = is_adaptive(rows.problem, rows.log, noise), max(1, len(regimes))
    delta = regime_risk(delta, m, outside, adaptive and bool(keys))
    rank_for = cache(lambda n: rank(n, len(noise.around), alpha, delta, adaptive))

    # Each face is a low one: of residual - blur, and then of -residual - blur.
    residuals = [rows.residual(state, around) for state, around in noise.around.items()]
    sides = [rows.node("SUB", side, blur) for y in residuals for side in (y, rows.node("NEG", y))]
    values = [rows.enclose(side) for side in sides]
    effort = SHARPENED // (m * len(sides))
    faces = {}
    for key, counted, samples in regimes:
        place = rank_for(counted) - sum(outside.get(k, 0) for k in {(), key})
        if place > 0:
            lows = [_face(rows, x, y, samples, place, effort) for x, y in zip(sides, values, strict=True)]
            if all(map(math.isfinite, lows)):
                faces[key] = {state: (lows[2 * i], -lows[2 * i + 1]) for i, state in enumerate(noise.around)}
    return Boxes(noise, alpha, faces) if faces else None


def regime_risk(delta: Fraction, m: int, outside: dict[Key, int], adaptive: bool) -> Fraction:
    """The share of each of m regimes. `adaptive` says that the noise may have decided which there are."""
    first = m + sum(outside.values())
    delta /= first * (first + 1) if adaptive else m
    return delta


def is_adaptive(problem: Problem, log: Log, noise: Noise) -> bool:
    """Whether earlier noise may have decided how many samples each regime has."""
    formulas = {
        state: reads(problem, low)
        for state, (low, high) in problem.equations.items()
        if low == high and problem.nodes[low] != ("INPUT", (), state)
    }
    clocks = {"step", *formulas}
    while others := {state for state in clocks - {"step"} if not formulas[state] <= clocks}:
        tick()
        clocks -= others
    deciding = reads(problem, problem.terminal, noise.when, noise.by) | set(noise.cell)
    return not noise.by_episodes and (log.selective or not deciding <= clocks)


def keys_and_blur(rows: Rows, noise: Noise) -> tuple[list[int], int]:
    keys, blur = [] if noise.by is None else [noise.by], rows.number(Fraction(0))
    for name, width in noise.cell.items():
        variable, cell = rows.node("INPUT", payload=name), rows.number(width)
        keys.append(rows.node("FLOOR", rows.node("DIV", variable, cell)))
        centre = rows.node("MUL", rows.node("ADD", keys[-1], rows.number(Fraction(1, 2))), cell)
        distance = rows.node("ABS", rows.node("SUB", variable, centre))
        blur = rows.node("ADD", blur, rows.node("MUL", rows.number(noise.slopes[name]), distance))
    return keys, blur


def find_regimes(rows: Rows, noise: Noise, keys: list[int]) -> Iterator[Regime]:
    """The regimes that have a row which counts."""
    applies, parts = rows.settle(noise.when), [rows.settle(key) for key in keys]
    shape = (len(keys), rows.log.size)
    low, high = np.reshape([p.low for p in parts], shape).T, np.reshape([p.high for p in parts], shape).T
    placed = (applies.low > 0) & (low == high).all(axis=1)
    require((low == np.floor(low))[placed].all(), f"`by` of {shown(noise.name)} is not whole in the log")
    sure, unsure = np.flatnonzero(placed), np.flatnonzero(~placed & (applies.high > 0))
    first, group = group_rows(low[sure])
    members = np.split(sure[np.argsort(group, kind="stable")], np.cumsum(np.bincount(group))[:-1])
    unsure_low, unsure_high = low[unsure], high[unsure]
    for key, own in zip(low[sure[first]], members, strict=False):
        tick()
        if counted := int(rows.log.counted[own].sum()):
            near = unsure[((unsure_low <= key) & (key <= unsure_high)).all(axis=1)]
            yield Regime(tuple(map(int, key)), counted, np.concatenate([own, near])[:, None])


def episodes(log: Log, length: int) -> Regime:
    """The first steps of each episode that lost nothing."""
    intact = ~np.isin(log.episode, log.episode[~log.intact])
    used = np.flatnonzero(intact & (log.position < length))
    used = used[np.lexsort((log.position[used], log.episode[used]))]
    # Leaving out short episodes would be a selection by their outcome.
    cause = f"the log is learned by episodes, so each needs its first {length:,} steps, once"
    require(len(used) == length * len(np.unique(log.episode[intact])), cause)
    samples = used.reshape(-1, length)
    episodes = log.episode[samples]
    require((log.position[samples] == np.arange(length)).all() and (episodes == episodes[:, :1]).all(), cause)
    return Regime((), int(log.counted[samples].any(axis=1).sum()), samples)


def _face(rows: Rows, node: int, values: Range, samples: np.ndarray, place: int, effort: int) -> float:
    """A double at or below the place-th least of the samples' least values."""

    def ranked(ends: np.ndarray) -> float:
        return float(np.partition(ends[samples].min(axis=1), place - 1)[place - 1])

    tick()
    own = values[samples]
    may_decide = (own.low <= ranked(values.high)) & (own.high >= ranked(values.low))
    doubtful = samples[may_decide & (own.low < own.high)]
    if len(doubtful) <= effort:
        rows.sharpen(node, values, doubtful)
    return ranked(values.low)
