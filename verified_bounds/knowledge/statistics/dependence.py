"""Tests that refuse residuals which clearly are not independent draws from one law.

Given the collection of a regime's first n residuals, each is a uniform draw from those still to come,
whatever was known before it: the state, the action, the residual before. So mark the residuals by any rule
that reads only the collection. With k marks, every sequence of them has chance 1 / C(n, k), and a forecaster
that sees only the past gives the true sequence E times that chance with probability at most 1 / E. This needs
no continuous law, and lets states depend on earlier noise, which a permutation test does not.
"""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.knowledge.statistics.binomial import refutes
from verified_bounds.model.logs.log import MOST_ROWS
from verified_bounds.model.problem import Measured, Noise, next_of
from verified_bounds.model.regimes import learned_entries
from verified_bounds.model.rows import Ends, Mask, Rows
from verified_bounds.model.screening.rarity import jitter, rarities

# Under feedback the noise decides a regime's number of rows. So only counts of this many significant bits are
# tested, and the false alarms of all of them are paid for.
_COUNT_BITS = 4
_COUNTS = 2 ** (_COUNT_BITS - 1) * MOST_ROWS.bit_length()
_TAILS = (1 / 4, 1 / 16, 1 / 64, 1 / 256)
_BINS = 32
_STRETCHES = np.triu_indices(_BINS, 1)  # each run of neighbouring bins, but for complements
_PARTS = (4, 8)
_FIRST_BLOCK = 8

BY_REGIMES = (
    "To allow for that, split the regime with `when` or `by`, improve `around`, or learn the mean with "
    "`lipschitz` or `features`."
)


def objection(
    name: str, noise: Noise, rows: Rows, samples: Sequence[Ends], false_alarm: Fraction
) -> str | None:
    """A message, if the samples of a regime are clearly not independent draws from one law."""
    dropped = max(len(rows).bit_length() - _COUNT_BITS, 0)
    count = len(rows) >> dropped << dropped
    rows, false_alarm = rows.take(np.arange(count)), false_alarm / (_COUNTS * len(samples))
    drawn = {entry.name for entry in learned_entries(rows.problem) if isinstance(entry, Measured)}
    inputs = sorted(
        name for name in rows.log.values if not name.startswith(next_of("")) and name not in drawn
    )
    known = {} if noise.mean else {name: _bins(rows.column(name)[0]) for name in inputs}
    for state, (low, high) in zip(noise.around, samples, strict=True):
        if noise.mean:
            finding = _neighbours(low[:count], high[:count], false_alarm)
        else:
            finding = _forecasts(
                low[:count], _reached(rows, noise, state), known, _remedies(noise), false_alarm
            )
        if finding:
            subject, own = (
                ("its values", "`learn`")
                if isinstance(noise, Measured)
                else (f"the residuals of {next_of(state)}", "this [[noise]]")
            )
            return (
                f"{name} takes steps as independent draws from one law, but the log shows that {subject} "
                f"{finding}. Or remove {own} and rely on sure ranges."
            )
    return None


def rarity(noise: Noise, rows: Rows, samples: Sequence[Ends]) -> Floats:
    """For each row of a regime: at most this share of them lie as far out as it does, on any face."""
    faces = [
        rarities(ends, _reached(rows, noise, state))
        for state, ends in zip(noise.around, samples, strict=True)
    ]
    return 2 * len(faces) * np.min(faces, axis=(0, 1))


def _reached(rows: Rows, noise: Noise, state: str) -> Floats:
    return rows.column(noise.outcome(state))[0]


def _remedies(noise: Noise) -> tuple[str, str, str]:
    """Episodes, a memory, and regimes: each as this entry can take it."""
    is_measured = isinstance(noise, Measured)
    key = "learn" if is_measured else "independent"
    episodes = f'declare `{key} = "episodes"` and name an `episode` column in [data]'
    if noise.by is not None:
        episodes += ", and remove `by`, since episodes keep their seasons"
    memory = (
        f"make {noise.name} a state, and learn its change with a [[noise]]"
        if is_measured
        else "add what carries over as a state, from a lagged column"
    )
    memory += "" if noise.by is None else ", which works with `by`"
    return episodes, memory, "To allow for that, split it with `by`" if is_measured else BY_REGIMES[:-1]


def _forecasts(
    values: Floats, reached: Floats, known: dict[str, Ints], remedies: tuple[str, str, str], false_alarm: Fraction
) -> str | None:  # fmt: skip
    count, (episodes, memory, regimes) = len(values), remedies
    before, clock = _bins(np.concatenate([[0.0], values[:-1]])), np.arange(count) * _BINS // count
    contexts = {
        f"depend on the step before. If only whole episodes are independent, {episodes}; or {memory}": before,
        f"change over the log. Use only recent rows, or {episodes}": clock,
        **{f"depend on `{name}`. {regimes}": bins for name, bins in known.items()},
    }
    marks = list(_marks(values, reached))
    log_factorials = np.concatenate([[0.0], np.cumsum(np.log(np.arange(1, count + 2)))])
    evidence = {
        text: max(_evidence(bins, marked, log_factorials) for marked in marks)
        for text, bins in contexts.items()
    }
    tests = len(contexts) * len(marks) * (len(_STRETCHES[0]) + len(_PARTS))
    strongest = max(evidence, key=evidence.__getitem__)
    return strongest if evidence[strongest] > math.log(tests / false_alarm) else None


def _marks(values: Floats, reached: Floats) -> Iterator[Mask]:
    """The upper half, which shows a shift, and the two tails, which show a change of spread."""
    ordered = np.sort(values)
    blur = jitter(values, reached)  # how rounding splits ties does depend on the state
    yield values - ordered[len(values) // 2] > blur
    for tail in _TAILS:
        beyond = int(tail * len(values))
        yield (ordered[beyond] - values > blur) | (values - ordered[-1 - beyond] > blur)


def _bins(values: Floats) -> Ints:
    """Each value's place among earlier ones. Later values must not move it: they may echo the noise."""
    bins = np.zeros(len(values), np.int64)
    start = _FIRST_BLOCK
    while start < len(values):
        earlier = np.sort(values[: start : max(start // 1024, 1)])
        cuts, block = earlier[np.arange(1, _BINS) * len(earlier) // _BINS], values[start : 2 * start]
        bins[start : 2 * start] = (cuts.searchsorted(block, "left") + cuts.searchsorted(block, "right")) // 2
        start *= 2
    return bins


def _evidence(bins: Ints, marked: Mask, log_factorials: Floats) -> float:
    """The best ln E of forecasters that split the bins into groups, and follow Laplace's rule in each."""

    def forecast(counts: Ints) -> Floats:
        return log_factorials[counts].sum(axis=-1) - log_factorials[counts.sum(axis=-1) + 1]

    table = np.bincount(2 * bins + marked, minlength=2 * _BINS).reshape(_BINS, 2)
    running = np.cumsum(table, axis=0)
    whole, inside = running[-1], running[_STRETCHES[1]] - running[_STRETCHES[0]]
    in_two = (forecast(inside) + forecast(whole - inside)).max()
    evenly = max(forecast(table.reshape(parts, -1, 2).sum(axis=1)).sum() for parts in _PARTS)
    return float(max(in_two, evenly) + log_factorials[len(bins)] - log_factorials[whole].sum())


def _neighbours(low: Floats, high: Floats, false_alarm: Fraction) -> str | None:
    """For rough samples: one is nearer to the next than to a distant one at most half the time."""
    triples = len(low) // 3
    own, following = slice(0, 2 * triples, 2), slice(1, 2 * triples, 2)
    distant = slice(2 * triples, 3 * triples)
    near = np.maximum(high[own] - low[following], high[following] - low[own])
    far = np.maximum(low[own] - high[distant], low[distant] - high[own])
    if refutes(triples, int((near < far).sum()), Fraction(1, 2), false_alarm):
        return (
            "stay close from one step to the next, closer than its `lipschitz` slopes explain. Raise the "
            "slopes, or add what carries over as a state"
        )
    return None
