"""Which order statistics of n draws bound which quantiles, except with a given risk."""

import math
from bisect import bisect_left
from fractions import Fraction
from functools import lru_cache

from flint import arb

from ..certificate.exact import ball
from ..control import tick
from .binomial import exactly


def _term(m: int, n: int, u: arb) -> arb:
    """The probability of just m events in n."""
    ways = arb(n + 1).lgamma() - arb(m + 1).lgamma() - arb(n - m + 1).lgamma()
    return (ways + m * u.log() + (n - m) * (1 - u).log()).exp()


def _ratio(m: int, n: int, u: arb) -> arb:
    """Of the term for m - 1 to that for m. It falls with m."""
    return m * (1 - u) / ((n - m + 1) * u)


def _is_rare(m: int, n: int, u: Fraction, risk: Fraction, adaptive: bool) -> bool:
    tick()
    if m >= n * u:
        return False
    factor = n + 1 if adaptive else 1 / (1 - _ratio(m, n, ball(u)))
    return _term(m, n, ball(u)) * factor <= ball(risk)


def _guess(n: int, u: float, risk: Fraction, adaptive: bool) -> int:
    """Roughly the first m that is not rare. This is a choice, so it may use libm."""

    def common(m: int) -> bool:
        factor = n + 1 if adaptive else 1 / (1 - m * (1 - u) / ((n - m + 1) * u))
        ways = math.lgamma(n + 1) - math.lgamma(m + 1) - math.lgamma(n - m + 1)
        return ways + m * math.log(u) + (n - m) * math.log1p(-u) + math.log(factor) > limit

    limit = math.log(risk.numerator) - math.log(risk.denominator)
    return bisect_left(range(math.ceil(n * u)), True, key=common)


@lru_cache(maxsize=512)
def band_ranks(n: int, risk: Fraction, adaptive: bool) -> list[tuple[Fraction, int]]:
    """Each level, which is a double, with its band rank."""
    count = 256 if adaptive else next((c for c in (64, 128, 256, 512, 1024) if c * c >= 16 * n), 2048)
    found, each = [], risk / (count - 1)
    for j in range(1, count):
        u = 2 * Fraction(j, count) ** 2 if 2 * j <= count else 1 - 2 * Fraction(count - j, count) ** 2
        r = _guess(n, float(u), each, adaptive) + 1
        while r and not _is_rare(r - 1, n, u, each, adaptive):
            r -= 1
        found.append((u, r))
    return found


def is_unlikely(m: int, n: int, u: Fraction, risk: Fraction) -> bool:
    """Whether B(m; n, u) is surely at most the risk, for 0 < u < 1. The sum stops as soon as it tells."""
    if m >= n:
        return False
    chance, limit, total = ball(u), ball(risk), arb(0)
    term = _term(m, n, chance)
    for k in range(m, -1, -1):
        tick()
        ratio = _ratio(k, n, chance)
        if ratio < 1 and total + term / (1 - ratio) <= limit:
            return True
        total, term = total + term, term * ratio
        if total > limit:
            return False
    tied = exactly(m, n, u)
    return tied is not None and tied <= risk


def rank_at(n: int, miss: Fraction, risk: Fraction) -> int:
    """The largest r with B(r - 1; n, miss) at most the risk, or 0."""
    most = n if 2 * risk >= 1 else math.ceil(n * miss)  # from the mean on, B is at least ½
    return bisect_left(range(most), True, key=lambda m: not is_unlikely(m, n, miss, risk))


def miss_at(m: int, n: int, risk: Fraction) -> Fraction:
    """To 50 bits, the least u with B(m; n, u) at most the risk; or 1."""
    low, high = 0, 2**100
    while high - low > max(1, high >> 50):
        middle = (low + high) // 2
        low, high = (low, middle) if is_unlikely(m, n, Fraction(middle, 2**100), risk) else (middle, high)
    return Fraction(high, 2**100)
