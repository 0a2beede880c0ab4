"""B(m; n, p), the probability of at most m events in n."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import islice

from flint import arb

from ..certificate.exact import ball, ends
from ..control import tick

EXACT_BITS = 2**15


def _sums(n: int, p: Fraction) -> Iterator[arb]:
    """B for m from 0 to n, where 0 < p < 1. All terms are positive, so the balls stay narrow."""
    odds, term, total = ball(p / (1 - p)), ball(1 - p) ** n, arb(0)
    for m in range(n + 1):
        tick()
        total += term
        yield total
        term = term * odds * (n - m) / (m + 1)


def exactly(m: int, n: int, p: Fraction) -> Fraction | None:
    """B itself, unless that is too long a fraction."""
    if n * p.denominator.bit_length() > EXACT_BITS:
        return None
    event, other = p.numerator, p.denominator - p.numerator
    total, term = 0, other**n
    for k in range(m + 1):
        tick()
        total += term
        term = term * event * (n - k) // (other * (k + 1))
    return Fraction(total, p.denominator**n)


def at_most(m: int, n: int, p: Fraction) -> Fraction:
    """B, or a little less."""
    if m >= n or p <= 0:
        return Fraction(1)
    if p >= 1:
        return Fraction(0)
    return exactly(m, n, p) or Fraction(max(0.0, ends(next(islice(_sums(n, p), m, None)))[0]))


def rank(n: int, states: int, alpha: Fraction, delta: Fraction, adaptive: bool) -> int:
    """The largest r with B(2·states·r - 1; n, 1 - α) ≤ δ, times w(r) if adaptive; or 0."""
    found, sides = 0, 2 * states
    # B rises with r and the limit falls, so the first failure is final.
    for r, total in enumerate(islice(_sums(n, 1 - alpha), sides - 1, None, sides), 1):
        limit = delta / (r * (r + 1)) if adaptive else delta
        if not total <= ball(limit):
            tied = None if total > ball(limit) else exactly(sides * r - 1, n, 1 - alpha)
            if tied is None or tied > limit:
                break
        found = r
    return found
