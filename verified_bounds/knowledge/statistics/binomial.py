"""Binomial tails, exact or rigorously enclosed, and the sample sizes and limits that follow from them."""

import functools
from collections.abc import Callable
from fractions import Fraction
from math import comb
from typing import Any

_EXACT_BITS = 20_000  # exact sums are used while their denominator stays this short
_PRECISION = 192
_COUNTLESS = 2**60
ALPHA_GRID = 10**9  # an α found by search is a whole multiple of 1 / ALPHA_GRID


def at_most(count: int, trials: int, chance: Fraction) -> tuple[Fraction, Fraction]:
    """Ends that hold P(at most `count` events in `trials`), each event with probability `chance`."""
    if count < 0 or (chance == 1 and count < trials):
        return Fraction(0), Fraction(0)
    if count >= trials or chance == 0:
        return Fraction(1), Fraction(1)
    if count > trials * chance:
        low, high = at_most(trials - count - 1, trials, 1 - chance)
        return 1 - high, 1 - low
    if trials * chance.denominator.bit_length() > _EXACT_BITS:
        return _enclosed_tail(count, trials, chance)
    hit, miss = chance.numerator, chance.denominator - chance.numerator
    total = term = comb(trials, count) * hit**count * miss ** (trials - count)
    for events in range(count, 0, -1):
        term = term * events * miss // ((trials - events + 1) * hit)
        total += term
    exact = Fraction(total, chance.denominator**trials)
    return exact, exact


def _enclosed_tail(count: int, trials: int, chance: Fraction) -> tuple[Fraction, Fraction]:
    """For `count` at most the mean, where the terms shrink from `count` downward."""
    from flint import arb, ctx

    with ctx.workprec(_PRECISION):
        hit, miss = chance.numerator, chance.denominator - chance.numerator
        term = arb.bin_uiui(trials, count) * (arb(hit) / (hit + miss)) ** count
        total = term = term * (arb(miss) / (hit + miss)) ** (trials - count)
        negligible = term / 2**120
        while count and term > negligible:
            term = term * (count * miss) / ((trials - count + 1) * hit)
            total += term
            count -= 1
        # Each of the `count` terms left out is below the last one taken.
        return _rational(total.lower(), up=False), min(
            _rational((total + count * term).upper(), up=True), Fraction(1)
        )


def _rational(point: Any, up: bool) -> Fraction:
    """An exact Arb number, rounded if it is so small that its denominator would be unwieldy."""
    mantissa, exponent = map(int, point.man_exp())
    if exponent < -_EXACT_BITS:
        return Fraction(up, 2 ** (_EXACT_BITS - _PRECISION))
    return mantissa * Fraction(2) ** exponent


def last_passing(passes: Callable[[int], bool], low: int, high: int) -> int:
    """The largest whole number in (low, high] that passes, else `low`. Those that pass come first."""
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if passes(middle) else (low, middle - 1)
    return low


def supports(rows: int, outside: int, alpha: Fraction, risk: Fraction) -> bool:
    """Whether a set of probability below α leaves at most `outside` of the rows out with chance ≤ `risk`."""
    return at_most(outside, rows, 1 - alpha)[1] <= risk


def part(place: int, adaptive: bool) -> Fraction:
    """The part of a risk for the 1st, 2nd, … of endlessly many statements, if the noise picks among them."""
    return Fraction(1, place * (place + 1) if adaptive else 1)


@functools.lru_cache(maxsize=1024)
def largest_rank(rows: int, faces: int, alpha: Fraction, risk: Fraction, adaptive: bool = False) -> int:
    """How far in from its extreme each face of a tolerance box may sit: 1 is the extreme, 0 too few rows.

    If `adaptive`, the noise may have decided `rows`. A box of some rank only grows with more rows, so each
    rank can fail only at the first count that allows it, and pays once.
    """
    return last_passing(
        lambda rank: supports(rows, faces * rank - 1, alpha, risk * part(rank, adaptive)), 0, rows // faces
    )


@functools.lru_cache(maxsize=1024)
def rows_needed(faces: int, alpha: Fraction, risk: Fraction, adaptive: bool = False, rank: int = 1) -> int:
    """The fewest rows that give a tolerance box of this rank."""

    def suffice(rows: int) -> bool:
        return supports(rows, faces * rank - 1, alpha, risk * part(rank, adaptive))

    enough = faces * rank
    while enough < _COUNTLESS and not suffice(enough):
        enough *= 2
    return last_passing(lambda rows: not suffice(rows), 0, enough) + 1


@functools.lru_cache(maxsize=1024)
def supported_alpha(rows: int, outside: int, risk: Fraction) -> Fraction:
    """The Clopper–Pearson lower limit on the probability of a set that `outside` of the rows miss."""
    found = last_passing(lambda a: supports(rows, outside, Fraction(a, ALPHA_GRID), risk), 0, ALPHA_GRID)
    return Fraction(found, ALPHA_GRID)


def refutes(rows: int, outside: int, alpha: Fraction, risk: Fraction) -> bool:
    """Whether a set of probability α leaves `outside` or more of the rows out with chance ≤ `risk`."""
    return at_most(rows - outside, rows, alpha)[1] <= risk
