"""Which excluded rows count as outside the likely sets.

Dropping rows for what was known before their step leaves the noise's law as it was. Dropping them for how
the step ended would hide the law's tails, unless a sure range shows that they cannot have ended so.
"""

import math
from collections import Counter
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Ints
from verified_bounds.model.laws import learned_names
from verified_bounds.model.logs.log import Key, Log
from verified_bounds.model.problem import Noise, Problem
from verified_bounds.model.regimes import learned_entries
from verified_bounds.model.rows import Mask, Rows, is_readable, range_of
from verified_bounds.model.screening.rarity import rarities, surprise
from verified_bounds.model.screening.residuals import Residuals, uncertain_sources

_FALSE_SUSPICION = 2e-4  # the chance that a flag which is unrelated to the noise is taken for an outcome


class Ground(IntEnum):
    """The most that has to be known of a row to exclude it."""

    SCHEDULE = 0  # its episode, time and step
    STATE = 1  # its state and action
    FLAG = 2  # columns that the problem gives no meaning
    OUTCOME = 3


@dataclass(frozen=True, eq=False)
class Excluded:
    """The rows whose ground is not the schedule. They are only counted, and never stored."""

    rows: Log  # with a cell that cannot be read unbounded
    rule: Ints  # each one's place in the log's `exclusions`
    ground: Ints


def charged(problem: Problem, log: Log, excluded: Excluded) -> Log:
    """The log, with the numbers of samples that count as outside."""
    sources = uncertain_sources(problem)
    if not sources or not len(excluded.rows):
        return log
    possible = ~_impossible(problem, excluded.rows)
    lost, flagged = (possible & (excluded.ground == ground) for ground in (Ground.OUTCOME, Ground.FLAG))
    found = [Residuals.of(problem, excluded.rows, noise) for noise in sources]
    for noise, theirs in zip(sources, found, strict=True) if flagged.any() else ():
        lost |= _extreme(problem, log, noise, theirs, flagged, _FALSE_SUSPICION / len(sources))
    outside: list[dict[Key, int]] = []
    for noise in learned_entries(problem):
        counts: dict[Key, int]
        if noise.independent == "episodes":
            counts = {(): _lost_episodes(excluded, lost, possible)}
        else:
            regimes = found[sources.index(noise)].regimes(lost) if noise in sources else ()
            counts = {key: len(rows) for key, rows in regimes}
        outside.append({key: count for key, count in counts.items() if count})
    by_rule = Counter(excluded.rule[lost].tolist())
    exclusions = tuple(replace(entry, outside=by_rule[k]) for k, entry in enumerate(log.exclusions))
    return replace(
        log, exclusions=exclusions, outside=tuple(outside), selective=log.selective or bool(by_rule)
    )


def _impossible(problem: Problem, log: Log) -> Mask:
    rows, found = Rows.of(problem, log), np.zeros(len(log), np.bool_)
    sure = [(expert.when, expert.ranges) for expert in problem.experts if expert.alpha in (None, 1)]
    for when, ranges in [(problem.graph.constant(1), problem.equations), *sure]:
        if is_readable(problem.graph, [when, *(end for ends in ranges.values() for end in ends)]):
            found |= rows.holds(when)[0] & rows.leave(ranges)[0]
    measured = learned_names(problem.laws)
    for variable in (variable for variable in problem.variables if variable.name in measured):
        (least, most), (low, high) = range_of(problem, variable), log.columns[variable.name]
        found |= (high < least) | (low > most)
    return found


def _extreme(
    problem: Problem, log: Log, noise: Noise, theirs: Residuals, flagged: Mask, false_alarm: float
) -> Mask:
    """The flagged rows that show their flag to mark outcomes: too many of them lie far out."""
    kept = Residuals.of(problem, log, noise)
    peers, rarity = dict(kept.regimes(kept.readable)), np.ones((len(noise.around), 2, len(flagged)))
    for key, rows in theirs.regimes(flagged & theirs.readable):
        if (others := peers.get(key)) is None:
            continue
        weights, blur = kept.fit(others), np.append(theirs.blur[rows], kept.blur[others])
        pooled = np.vstack([theirs.less(weights, rows), kept.less(weights, others)])
        for k, state in enumerate(noise.around):
            reached = log.columns[noise.outcome(state)][0][others]
            rarity[k][:, rows] = rarities((pooled[:, k] - blur, pooled[:, k] + blur), reached)[:, : len(rows)]
    faces = rarity.reshape(-1, len(flagged))
    views = np.vstack([faces, len(faces) * faces.min(axis=0)])  # each face, and then any
    rising = np.sort(views[:, flagged])
    evidence = surprise(rising)
    limits = rising[np.arange(len(views)), evidence.argmax(axis=1)] / [*[1] * len(faces), len(faces)]
    limit = limits[evidence.max(axis=1) > math.log(len(views) / false_alarm)].max(initial=0)
    return flagged & (faces.min(axis=0) <= limit)


def _lost_episodes(excluded: Excluded, lost: Mask, possible: Mask) -> int:
    """Within an episode every state but the first is an outcome."""
    rows, by_state = excluded.rows, excluded.ground == Ground.STATE
    excused = rows.episode[~possible | (by_state & (rows.position == 0))]
    return len(np.setdiff1d(rows.episode[lost | by_state], excused))
