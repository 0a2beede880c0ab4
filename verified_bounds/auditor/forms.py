"""Affine forms. A quantity lies in `range`, and within `error` of centre + Σ terms[s]·εₛ, for symbols εₛ in [−1, 1].

The centre, the terms and the error are real numbers, each held in a ball, so no rule speaks of rounding.
"""

from collections.abc import Mapping
from typing import NamedTuple

from flint import arb

from . import ranges
from .ranges import INF, Range, down, middle, up

ZERO, ONE = arb(0), arb(1)
Terms = dict[int, arb]
USELESS = 1.013  # a form whose error spans this many times its range says less than the range


class Empty(Exception):
    """No point satisfies all that is known."""


class Form(NamedTuple):
    range: Range
    centre: arb
    terms: Terms
    error: arb
    radius: arb  # the error plus the terms' sizes


def flat(extent: Range) -> Form:
    centre, radius = middle(extent)
    return Form(extent, centre, {}, radius, radius)


def named(form: Form, symbol: int) -> Form:
    """Move the error to an unused symbol, so that it cancels where the form is used twice."""
    if form.error.is_zero() or not form.error.is_finite():
        return form
    return Form(form.range, form.centre, form.terms | {symbol: form.error}, ZERO, form.radius)


def settled(extent: Range, centre: arb, terms: Terms, error: arb) -> Form:
    """Cut the range by the form, and drop a form that says nothing."""
    radius = sum(map(abs, terms.values()), error)
    least, most = down(centre - radius), up(centre + radius)
    if least == -INF or most == INF:
        return flat(extent)
    low, high = max(extent[0], least), min(extent[1], most)
    if low > high:
        raise Empty
    if 2 * float(error) + 4e-16 * max(-least, most) >= USELESS * (high - low):
        return flat((low, high))
    return Form((low, high), centre, terms, error, radius)


def within(form: Form, extent: Range) -> Form:
    """The same form, for a quantity that is known to lie in `extent` too."""
    low, high = ranges.meet(form.range, extent)
    if low > high:
        raise Empty
    return Form((low, high), *form[1:])


def scaled(extent: Range, p: arb, a: Form, shift: arb, slack: arb) -> Form:
    """p·a + shift ± slack"""
    terms = {symbol: p * term for symbol, term in a.terms.items()}
    return settled(extent, p * a.centre + shift, terms, abs(p) * a.error + slack)


def mixed(extent: Range, p: arb, a: Form, q: arb, b: Form, shift: arb = ZERO, slack: arb = ZERO) -> Form:
    """p·a + q·b + shift ± slack"""
    terms = dict(a.terms) if p is ONE else {symbol: p * term for symbol, term in a.terms.items()}
    for symbol, term in b.terms.items():
        terms[symbol] = terms[symbol] + q * term if symbol in terms else q * term
    error = abs(p) * a.error + abs(q) * b.error + slack
    return settled(extent, p * a.centre + q * b.centre + shift, terms, error)


def add(a: Form, b: Form) -> Form:
    return mixed(ranges.plus(a.range, b.range), ONE, a, ONE, b)


def subtract(a: Form, b: Form) -> Form:
    return mixed(ranges.minus(a.range, b.range), ONE, a, -ONE, b)


def product(extent: Range, a: Form, b: Form) -> Form:
    """ab = qa + pb − pq + (a − p)(b − q), about the midpoints p and q."""
    (p, a_radius), (q, b_radius) = middle(a.range), middle(b.range)
    return mixed(extent, q, a, p, b, -p * q, a_radius * b_radius)


def _chord(low: float, high: float) -> tuple[arb, arb]:
    """For d in [low, high] ∋ 0: a share s and a half gap g with 0 ≤ max(d, 0) − s·d ≤ 2g."""
    share = high / (arb(high) - low)
    return share, -share * low / 2


def absolute(a: Form) -> Form:
    low, high = a.range
    if low >= 0 or high <= 0:
        return scaled(ranges.size(a.range), ONE if low >= 0 else -ONE, a, ZERO, ZERO)
    share, gap = _chord(low, high)
    return scaled(ranges.size(a.range), 2 * share - 1, a, 2 * gap, 2 * gap)


def extreme(op: str, a: Form, b: Form) -> Form:
    """max(a, b) = b + max(a − b, 0), and min(a, b) = b − max(b − a, 0)."""
    extent = ranges.enclose(op, a.range, b.range)
    low, high = (subtract(a, b) if op == "MAX" else subtract(b, a)).range
    if low >= 0 or high <= 0:
        return settled(extent, *(a if low >= 0 else b)[1:4])
    share, gap = _chord(low, high)
    return mixed(extent, share, a, 1 - share, b, gap if op == "MAX" else -gap, gap)


def symbols_where(form: Form, sign: int, limit: float) -> dict[int, Range]:
    """The part of [−1, 1] left to each symbol, where it is less than all, if sign·form ≤ limit."""
    room = form.radius + (limit - form.centre if sign > 0 else limit + form.centre)
    if room < 0:
        raise Empty
    half, parts = room / 2, {}
    for symbol, term in form.terms.items():
        if (size := abs(term)) > half and size > 0:
            reach = max(up(room / size - 1), -1.0)
            parts[symbol] = (-1.0, reach) if (term > 0) == (sign > 0) else (-reach, 1.0)
    return parts


def restricted(form: Form, parts: Mapping[int, tuple[arb, arb]]) -> Form:
    """Substitute ε = m + r·ε′ for each symbol's part m ± r."""
    if form.terms.keys().isdisjoint(parts):
        return form
    centre, terms = form.centre, dict(form.terms)
    for symbol, (midpoint, radius) in parts.items():
        if symbol in terms:
            centre += terms[symbol] * midpoint
            terms[symbol] *= radius
    return settled(form.range, centre, terms, form.error)
