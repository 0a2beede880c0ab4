"""Transitions that are copies of earlier ones, as overlapping exports or a paste leave them.

Equal rows are no sign of a copy where the noise has few values, and dropping true ties would hide part of its
law. So a row is dropped only where chance has next to no room to explain it. One that is merely suspect stays
as a sample, which can only widen a box, but does not count towards the confidence.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.model.logs.log import Log
from verified_bounds.model.problem import STEP, Measured, Noise, Problem, next_of
from verified_bounds.model.regimes import learned_entries
from verified_bounds.model.rows import Mask
from verified_bounds.model.screening.rarity import resolution_of
from verified_bounds.model.screening.residuals import Residuals, uncertain_sources

Hashes = NDArray[np.uint64]

_COINCIDENCE = 1e-6  # the chance that a log without copies has a stretch that is taken for one
_ODD = np.uint64(0x9E3779B97F4A7C15)
_NEAR = 4  # steps of a column's resolution
_FEWEST_SCATTERED = 8
_MOST_COPIES = 6  # of one row. What occurs more often, out of order, is taken for a likely outcome


class Copies(NamedTuple):
    certain: Mask
    suspect: Mask


def copies(problem: Problem, log: Log, times: Hashes | None = None) -> Copies:
    """`times` stands for each transition's timestamp, if it has one."""
    certain, suspect = np.zeros((2, len(log)), np.bool_)
    if not (sources := uncertain_sources(problem)):
        return Copies(certain, suspect)
    # Only the draws that are learned from are independent.
    learned = learned_entries(problem)
    sources = [noise for noise in sources if noise in learned] or sources
    names, distinct = [name for name in log.values if name != STEP], len(log)
    if times is not None:
        certain |= _at_the_same_time(log, names, times)
    for precision in (np.float64, np.float32):  # one export may have been saved in single precision
        content = _hashed(log, names, precision)
        if (fewer := 1 + int(np.count_nonzero(np.diff(np.sort(content))))) < distinct:
            found, distinct = _by_content(problem, log, sources, content, precision), fewer
            certain, suspect = certain | found.certain, suspect | found.suspect
    return Copies(certain, suspect & ~certain)


def _by_content(
    problem: Problem, log: Log, sources: Sequence[Noise], content: Hashes, precision: type
) -> Copies:
    first, place, count = np.unique(content, return_index=True, return_inverse=True, return_counts=True)[1:]
    original = first[place] == np.arange(len(log))
    chance, crowded = np.ones(len(log)), np.ones(len(log), np.bool_)
    for noise in sources:
        for rows, values, resolution, blur in _columns(problem, log, noise, precision):
            tied = _within(values, resolution / 2 + blur) / len(rows)
            tied[1:][abs(np.diff(values)) <= blur[1:]] = 1  # noise that holds its value is no surprise
            chance[rows] = np.minimum(chance[rows], tied)
            own = original[rows]
            crowded[rows[own]] &= _within(values[own], _NEAR * resolution + blur[own]) > 1
    stretches = _stretches(content, chance, log.source)
    if all(noise.independent == "steps" for noise in sources):
        # Pairing rows across the seam of a paste makes a step that never happened.
        stretches[:-1] |= stretches[1:] & _joined_to_the_next(problem, log)
        return Copies(
            stretches, _scattered(np.bincount(place, ~stretches)[place], original, crowded, chance < 1)
        )
    # Here only whole episodes are independent, so only a stretch of those is beyond chance.
    repeated, alike = _repeated_episodes(problem, log, content)
    few_times = count[place] <= _MOST_COPIES
    if any(isinstance(noise, Measured) for noise in sources):  # rows of one column often tie
        few_times |= (alike > 1) & (alike <= _MOST_COPIES)
    return Copies(repeated, stretches & few_times)


def _repeated_episodes(problem: Problem, log: Log, content: Hashes) -> tuple[Mask, Ints]:
    """For each row: whether its episode is surely a copy, and how many episodes start as that does."""
    starts, episode = np.unique(log.episode, return_index=True, return_inverse=True)[1:]
    early = log.position < max(problem.horizon - 1, 1)
    whole = np.add.reduceat(_mixed(content, log.position.astype(np.uint64)) * early, starts)
    place, count = np.unique(whole, return_inverse=True, return_counts=True)[1:]
    return _stretches(whole, count[place] / len(whole), log.source[starts])[episode], count[place][episode]


def _mixed(hashes: Hashes, more: Hashes) -> Hashes:
    hashes = (hashes ^ more) * _ODD
    return hashes ^ (hashes >> np.uint64(29))


def _hashed(log: Log, names: Iterable[str], precision: type = np.float64) -> Hashes:
    """The last bits of a double are left out, so that a decimal and its nearest double are alike."""
    hashes = np.full(len(log), _ODD)
    for name in names:
        fraction, exponent = np.frexp(log.columns[name][0])  # so that nothing overflows in single precision
        bits = (np.ldexp(fraction.astype(precision).astype(np.float64), exponent) + 0.0).view(np.uint64)
        hashes = _mixed(_mixed(hashes, (bits + np.uint64(2**9)) >> np.uint64(10)), hashes >> np.uint64(7))
    return hashes


def _columns(
    problem: Problem, log: Log, noise: Noise, precision: type
) -> Iterator[tuple[Ints, Floats, float, Floats]]:
    """For each regime and state: the rows, their residuals, the log's resolution and how blurred they are."""
    found = Residuals.of(problem, log, noise)
    logged = [log.columns[name][0] for name in map(noise.outcome, noise.around) if name in log.values]
    scales = [(resolution_of(column), float(np.abs(column).max())) for column in logged]
    rounding = max(float(np.finfo(precision).eps), 2.0**-42)
    for _, rows in found.regimes(found.readable):
        for values, (resolution, size) in zip(found.less(found.fit(rows), rows).T, scales, strict=True):
            yield rows, values, resolution, 2 * (found.blur[rows] + rounding * size)


def _within(values: Floats, reach: Floats) -> Ints:
    """How many of the values are that close to each."""
    order, counts = np.argsort(values), np.empty(len(values), np.int64)
    rising, reach = values[order], reach[order]
    counts[order] = rising.searchsorted(rising + reach, "right") - rising.searchsorted(rising - reach)
    return counts


def _at_the_same_time(log: Log, names: Iterable[str], times: Hashes) -> Mask:
    """If rows with one timestamp agree, to the resolution of the coarser file, they are of one plant."""
    first, place = np.unique(times, return_index=True, return_inverse=True)[1:]
    again = first[place] != np.arange(len(log))
    later, earlier = np.flatnonzero(again), first[place[again]]
    for name in names if len(later) else ():
        column = log.columns[name][0]
        files = np.split(column, np.cumsum([entry.used for entry in log.inputs[:-1]]))
        step = np.array([resolution_of(part) for part in files])[log.source]
        allowed = 0.501 * np.maximum(step[later], step[earlier]) + 2.0**-23 * abs(column[later])
        if (abs(column[later] - column[earlier]) > allowed).any():
            return np.zeros(len(log), np.bool_)
    return again


def _stretches(content: Hashes, chance: Floats, file: Ints) -> Mask:
    """Consecutive items that repeat earlier ones for too long. `chance` is that of each one's outcome."""
    size, found = len(content), np.zeros(len(content), np.bool_)
    held = np.append(False, content[1:] == content[:-1])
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
    turn = 0
    while turn < len(later):
        start, source = int(later[turn]), int(earlier[turn])
        stop = start + _agreement(content, file, source, start, 1)
        if stop >= ends[start]:
            found[start + 1 - _agreement(content, file, source, start, -1) : stop] = True
        turn = max(turn + 1, int(later.searchsorted(stop)))
    return found


def _agreement(content: Hashes, file: Ints, first: int, second: int, direction: int) -> int:
    """For how many items from these two the content agrees, each within its file."""
    a, b = content[first::direction], content[second::direction]
    files = file[first::direction], file[second::direction]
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


def _scattered(count: NDArray[Any], original: Mask, crowded: Mask, noisy: Mask) -> Mask:
    """Many rows that occur a few times each, where residuals are so fine that they seldom come close."""
    by_chance = (original & noisy & crowded).sum() / (2 * _NEAR)
    few_times = (original & noisy & (count > 1) & (count <= _MOST_COPIES)).sum()
    return ~original & (count <= 3 * _MOST_COPIES) & (few_times >= _FEWEST_SCATTERED * (1 + by_chance))
