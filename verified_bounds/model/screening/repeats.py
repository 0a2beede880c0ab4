"""Transitions that are copies of earlier ones, as overlapping exports or a paste leave them.

Equal rows are no sign of a copy where the noise has few values. So a repeat counts as a copy only if the
log's own frequencies leave chance next to no room to explain it.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.jit import Floats, Ints
from verified_bounds.model.logs.log import Log
from verified_bounds.model.logs.rows import Mask
from verified_bounds.model.problem import STEP, Noise, Problem, next_of
from verified_bounds.model.screening.rarity import jitter
from verified_bounds.model.screening.residuals import Residuals, uncertain_sources

Hashes = NDArray[np.uint64]

_COINCIDENCE = 1e-6  # the chance that a log without copies has a stretch that is taken for one
_ODD = np.uint64(0x9E3779B97F4A7C15)
_NEAR = 4  # steps of a column's resolution
_FEWEST_SCATTERED = 8


def copies(problem: Problem, log: Log, times: Hashes | None = None) -> Mask:
    """`times` stands for each transition's timestamp, if it has one."""
    sources, found = uncertain_sources(problem), np.zeros(len(log), np.bool_)
    if not sources:
        return found
    content = _hashed(log, [name for name in log.values if name != STEP])
    if not (np.diff(np.sort(content)) == 0).any():
        return found
    if times is not None:
        found |= _at_the_same_time(times, content)
    first, place, count = np.unique(content, return_index=True, return_inverse=True, return_counts=True)[1:]
    original = first[place] == np.arange(len(log))
    chance, crowded = np.ones(len(log)), np.ones(len(log), np.bool_)
    for noise in sources:
        for rows, values, resolution, blur in _columns(problem, log, noise):
            tied = _within(values, resolution / 2 + blur) / len(rows)
            chance[rows] = np.minimum(chance[rows], tied)
            own = original[rows]
            crowded[rows[own]] &= _within(values[own], _NEAR * resolution + blur[own]) > 1
    found |= _stretches(problem, log, content, chance)
    found |= _scattered(count[place], original, crowded, chance < 1)
    if any(noise.independent == "episodes" for noise in sources):
        # Noise that carries over may well repeat for a while, but hardly for a whole run.
        found &= ~np.isin(log.episode, log.episode[~found & (log.position < max(problem.horizon - 1, 1))])
    return found


def _mixed(hashes: Hashes, more: Hashes) -> Hashes:
    hashes = (hashes ^ more) * _ODD
    return hashes ^ (hashes >> np.uint64(29))


def _hashed(log: Log, names: Iterable[str]) -> Hashes:
    """The last bits are left out, so that a decimal and its nearest double are alike."""
    hashes = np.full(len(log), _ODD)
    for name in names:
        bits = (log.columns[name][0] + 0.0).view(np.uint64)
        hashes = _mixed(_mixed(hashes, (bits + np.uint64(2**9)) >> np.uint64(10)), hashes >> np.uint64(7))
    return hashes


def _columns(problem: Problem, log: Log, noise: Noise) -> Iterator[tuple[Ints, Floats, float, Floats]]:
    """For each regime and state: the rows, their residuals, the log's resolution and how blurred they are."""
    found = Residuals.of(problem, log, noise)
    logged = [log.columns.get(next_of(state)) for state in noise.around]
    levels = [np.unique(ends[0]) for ends in logged if ends is not None]
    for _, rows in found.regimes(found.readable):
        for values, level in zip(found.less(found.fit(rows), rows).T, levels, strict=True):
            blur = 2 * found.blur[rows] + jitter(values, float(np.abs(level).max()))
            yield rows, values, float(np.diff(level).min(initial=np.ptp(level))), blur


def _within(values: Floats, reach: Floats) -> Ints:
    """How many of the values are that close to each."""
    order, counts = np.argsort(values), np.empty(len(values), np.int64)
    rising, reach = values[order], reach[order]
    counts[order] = rising.searchsorted(rising + reach, "right") - rising.searchsorted(rising - reach)
    return counts


def _at_the_same_time(times: Hashes, content: Hashes) -> Mask:
    """If rows with one timestamp always agree, they are of one plant and not of several."""
    first, place = np.unique(times, return_index=True, return_inverse=True)[1:]
    return (first[place] != np.arange(len(times))) & (content[first[place]] == content).all()


def _stretches(problem: Problem, log: Log, content: Hashes, chance: Floats) -> Mask:
    """Consecutive rows that repeat earlier ones for too long. `chance` is that of each row's outcome."""
    size, found = len(log), np.zeros(len(log), np.bool_)
    held = np.append(False, content[1:] == content[:-1])  # a sensor that sticks is no surprise
    bits = np.append(0, np.cumsum(np.where(held, 0, -16 * np.log2(chance)).astype(np.int64)))
    # From each start, the shortest window that is surprising enough, and a hash of its content.
    ends = bits.searchsorted(bits[:-1] + math.ceil(16 * math.log2(size**2 / _COINCIDENCE)))
    starts = np.flatnonzero(ends <= size)
    powers, inverses = (
        np.cumprod(np.full(size, base, np.uint64)) for base in (_ODD, pow(int(_ODD), -1, 2**64))
    )
    sums = np.append(np.uint64(0), np.cumsum(content * powers))
    windows = (sums[ends[starts]] - sums[starts]) * inverses[starts]
    order = np.argsort(windows, kind="stable")
    again = np.flatnonzero(windows[order[1:]] == windows[order[:-1]])
    later, earlier = starts[order[again + 1]], starts[order[again]]
    apart = np.flatnonzero(ends[earlier] <= later)  # a short cycle is the noise's own doing
    later, earlier = (side[apart[np.argsort(later[apart])]] for side in (later, earlier))
    turn, joined = 0, _joined_to_the_next(problem, log)
    while turn < len(later):
        start, source = int(later[turn]), int(earlier[turn])
        stop = start + _agreement(log, content, source, start, 1)
        if stop >= ends[start]:
            begin = start - _agreement(log, content, source, start, -1) + 1
            # Pairing rows across the seam of a paste makes a step that never happened.
            found[begin - (begin > 0 and joined[begin - 1]) : stop] = True
        turn = max(turn + 1, int(later.searchsorted(stop)))
    return found


def _agreement(log: Log, content: Hashes, first: int, second: int, direction: int) -> int:
    """For how many rows from these two the content agrees, each within its file."""
    a, b = content[first::direction], content[second::direction]
    files = log.source[first::direction], log.source[second::direction]
    most, length = min(len(a), len(b)), 64
    while True:
        part = slice(0, min(length, most))
        same = (a[part] == b[part]) & (files[0][part] == files[0][0]) & (files[1][part] == files[1][0])
        if not same.all() or length >= most:
            return int(np.argmin(np.append(same, False)))
        length *= 4


def _joined_to_the_next(problem: Problem, log: Log) -> Mask:
    """Whether each transition ends where the following one of its episode starts."""
    states = [s.name for s in problem.states if {s.name, next_of(s.name)} <= log.values.keys()]
    chained = _hashed(log, map(next_of, states))[:-1] == _hashed(log, states)[1:]
    return chained & (np.diff(log.episode) == 0) & (np.diff(log.position) == 1) & bool(states)


def _scattered(count: Ints, original: Mask, crowded: Mask, noisy: Mask) -> Mask:
    """Many rows that each occur equally often, where residuals are so fine that they seldom come close."""
    by_chance = (original & noisy & crowded).sum() / (2 * _NEAR)
    rows_by_count = np.bincount(count[original & noisy])
    copied = np.flatnonzero(rows_by_count >= _FEWEST_SCATTERED * (1 + by_chance))
    return ~original & np.isin(count, copied)
