"""Named laws in mpmath, from the densities of docs/stored-problem.md."""

from fractions import Fraction

import mpmath

mp = mpmath.mp.clone()
mp.dps = 50
DOUBT = mp.mpf(10) ** -35  # what the oracle itself may be off by


def real(value):
    if isinstance(value, float):
        return mp.mpf(value)
    return mp.mpf(Fraction(value).numerator) / Fraction(value).denominator


def _student(df):
    height = mp.gamma((df + 1) / 2) / mp.gamma(df / 2) / mp.sqrt(df * mp.pi)

    def cdf(y):
        tail = mp.betainc(df / 2, 0.5, 0, df / (df + y * y), regularized=True) / 2
        return tail if y < 0 else 1 - tail

    def moment(y):
        base = 1 + y * y / df
        return (
            height * mp.log(base) / 2
            if df == 1
            else -height * (df + y * y) / (df - 1) / base ** ((df + 1) / 2)
        )

    return cdf, moment


def _triangular(peak):
    def cdf(y):
        return 0 if y == 0 else y * y / peak if y <= peak else 1 - (1 - y) ** 2 / (1 - peak)

    def area(y):
        rising = min(y, peak) ** 3 / (3 * peak) if peak else 0
        return rising + (y - peak - ((1 - peak) ** 3 - (1 - y) ** 3) / (3 * (1 - peak)) if y > peak else 0)

    return cdf, lambda y: y * cdf(y) - area(y)


def _standard(family, c, low, high):
    """Shift, scale, the support, and within it the distribution function and an integral of y·density."""
    shift, scale, positive = c.get("shift", 0), c.get("scale", 1), (0, mp.inf)
    match family:
        case "normal":
            return c["mean"], c["sd"], (-mp.inf, mp.inf), mp.ncdf, lambda y: -mp.npdf(y)
        case "uniform":
            return low, high - low, (0, 1), lambda y: y, lambda y: y * y / 2
        case "triangular":
            return low, high - low, (0, 1), *_triangular((c["mode"] - low) / (high - low))
        case "lognormal":
            s = c["sigma"]
            functions = (
                lambda y: mp.ncdf(mp.log(y) / s),
                lambda y: mp.exp(s * s / 2) * mp.ncdf(mp.log(y) / s - s),
            )
            return shift, mp.exp(c["mu"]), positive, *functions
        case "exponential":
            return shift, c["mean"], positive, lambda y: -mp.expm1(-y), lambda y: -(1 + y) * mp.exp(-y)
        case "gamma":
            k = c["shape"]
            functions = lambda y: _gamma(k, y), lambda y: k * _gamma(k + 1, y)
            return shift, scale, positive, *functions
        case "weibull":
            k = c["shape"]
            functions = (
                lambda y: -mp.expm1(-min(y**k, 1e4)),
                lambda y: mp.gamma(1 + 1 / k) * _gamma(1 + 1 / k, y**k),
            )
            return shift, scale, positive, *functions
        case "beta":
            a, b = c["a"], c["b"]
            functions = (lambda y, p=p: mp.betainc(p, b, 0, y) / mp.beta(a, b) for p in (a, a + 1))
            return shift, scale, (0, 1), *functions
        case "student_t":
            return shift, scale, (-mp.inf, mp.inf), *_student(c["df"])
        case "poisson":
            return 0, 1, (-1, mp.inf), lambda k: 0 if k < 0 else 1 - _gamma(k + 1, c["mean"]), None
    n, p = int(c["n"]), c["p"]

    def cdf(k):
        if k >= n:
            return mp.mpf(1)
        return mp.fsum(mp.binomial(n, j) * p**j * (1 - p) ** (n - j) for j in range(int(k) + 1))

    return 0, 1, (-1, n), cdf, None


def _gamma(shape, y):
    if y > 10 * shape + 1e4:
        return mp.mpf(1)
    return mp.gammainc(shape, 0, y, regularized=True)


class TrueLaw:
    """From a problem file's table, whose constants are rationals."""

    def __init__(self, table):
        self.low, self.high = map(real, table.get("range", (-float("inf"), float("inf"))))
        constants = {key: real(value) for key, value in table.items() if key not in ("law", "range")}
        self._shift, self._scale, self._support, self._cdf, self._moment = _standard(
            table["law"], constants, self.low, self.high
        )
        self.is_whole = self._moment is None
        self._before = self._level(mp.ceil(self.low) - 1 if self.is_whole else self.low)
        self._kept = self._level(self.high) - self._before

    def _standardised(self, x):
        y = (mp.floor(x) if self.is_whole else x - self._shift) / self._scale
        return min(max(y, mp.mpf(self._support[0])), mp.mpf(self._support[1]))

    def _level(self, x):
        y = self._standardised(x)
        return mp.mpf(y > 0) if mp.isinf(y) else self._cdf(y)

    def cdf(self, x):
        return (
            mp.mpf(0)
            if x < self.low
            else (self._level(min(mp.mpf(x), self.high)) - self._before) / self._kept
        )

    def moment(self, left, right):
        """E[X; left < X ≤ right], for finite ends."""
        left, right = (min(max(mp.mpf(x), self.low), self.high) for x in (left, right))
        own = self._moment(self._standardised(right)) - self._moment(self._standardised(left))
        return self._shift * (self.cdf(right) - self.cdf(left)) + self._scale * own / self._kept

    def part(self, left, right, factor=1):
        """P(left < Y ≤ right) and, for finite ends, E[Y; that], where Y is the factor times the draw."""
        left, right = sorted((mp.mpf(left) / factor, mp.mpf(right) / factor))
        is_plain = not self.is_whole and mp.isfinite(right - left)
        return self.cdf(right) - self.cdf(left), factor * self.moment(left, right) if is_plain else None
