"""The least mean of any function of the return, in fractions, by trying every draw and every answer to it.

An adversary tries only a few points of a real range, and the corners of a law's constants. So the true least may be
lower, and no lower bound may be higher.
"""

import itertools
import math
from fractions import Fraction
from functools import cache

from oracles.exact_formulas import evaluate

_COMBINE = {"sum": lambda a, b: a + b, "min": min, "max": max}
_POSITIONS = (0, Fraction(3, 7), 1)


class Unsettled(Exception):
    """A formula reads a disturbance that has no value yet."""


class _Names(dict):
    def __init__(self, table, values):
        super().__init__(values)
        self.table = table

    def __missing__(self, name):
        if name not in self.table.get("policy", {}):
            raise Unsettled(name)
        return evaluate(self.table["policy"][name], self)


def _ends(given, names):
    return [Fraction(evaluate(end, names)) for end in (given if isinstance(given, list) else [given] * 2)]


def least_mean(values, masses):
    """Whatever mass is left after the low ends goes to the lowest values."""
    left, mean = 1 - sum(low for low, _ in masses), 0
    for value, (low, high) in sorted(zip(values, masses, strict=True)):
        more = min(left, high - low)
        left, mean = left - more, mean + (low + more) * value
    assert left == 0
    return mean


def _is_drawn(given):
    return isinstance(given, dict) and given.keys() != {"values"}


class ExactChances:
    """X is `sign` times the return. `widest` is the greatest size of a return so far."""

    def __init__(self, table, sign):
        self.table, self.sign, self.returns, self.widest = table, sign, set(), 0
        self.discount, self.combine = (
            _ends(table.get("discount", 1), {})[0],
            _COMBINE[table.get("return", "sum")],
        )
        self._tree = self._settle(table["start"] | table.get("parameter", {}), {}, self._start)

    def mean(self, pays=lambda x: x):
        known = {}

        def value(node):
            if id(node) not in known:
                is_leaf = not isinstance(node, tuple)
                known[id(node)] = pays(node) if is_leaf else node[0]([*map(value, node[1])])
            return known[id(node)]

        return value(self._tree)

    def miss(self, bound):
        """The greatest P(X < bound)."""
        return self._miss(min((x for x in self.returns if x >= bound), default=math.inf))

    def shortfall(self, threshold):
        return self.mean(lambda x: min(x - threshold, 0))

    def quantile(self, miss):
        return max(x for x in self.returns if self.miss(x) <= miss)

    def cvar(self, share):
        """At most the least CVaR, since the adversary knows the threshold. They are equal without an adversary."""
        return max(x + self.shortfall(x) / share for x in self.returns)

    @cache  # noqa: B019
    def _miss(self, bound):
        return -self.mean(lambda x: -int(x < bound))

    def _points(self, name, low, high):
        if name in self.table.get("integer", ()):
            return list(map(Fraction, range(math.ceil(low), math.floor(high) + 1)))
        return sorted({low + position * (high - low) for position in _POSITIONS})

    def _settle(self, waiting, values, then, first=None):
        """A tree, whose nodes are a rule and the branches that it joins. What is drawn comes before what is picked."""
        if not waiting:
            return then(values)
        name = first or min(waiting, key=lambda name: not _is_drawn(waiting[name]))
        try:
            rule, options = self._options(name, waiting[name], _Names(self.table, values))
        except Unsettled as earlier:
            return self._settle(waiting, values, then, *earlier.args)
        rest = {other: given for other, given in waiting.items() if other != name}
        return rule, [self._settle(rest, values | {name: option}, then) for option in options]

    def _options(self, name, given, names):
        if not isinstance(given, dict):
            return min, self._points(name, *_ends(given, names))
        if "percentiles" in given:
            return self._expert(name, given)
        if "law" in given:
            return _binomial(given)
        options = [Fraction(evaluate(value, names)) for value in given["values"]]
        if "probabilities" not in given:
            return min, options
        masses = [_ends(own, names) for own in given["probabilities"]]
        return lambda values: least_mean(values, masses), options

    def _expert(self, name, given):
        """Between two percentiles, the draw is anywhere from the low end of one to the high end of the other."""
        low, high = _ends(given["range"], {})
        marks = sorted((Fraction(key) / 100, *_ends(own, {})) for key, own in given["percentiles"].items())
        marks = [(0, low, low), *marks, (1, high, high)]
        parts = [(b[0] - a[0], self._points(name, a[1], b[2])) for a, b in itertools.pairwise(marks)]
        options = sorted({point for _, points in parts for point in points})

        def rule(values):
            return sum(mass * min(values[options.index(p)] for p in points) for mass, points in parts)

        return rule, options

    def _start(self, values):
        return self._from(0, tuple(values.items()), None)

    @cache  # noqa: B019
    def _from(self, step, held, so_far):
        def move(values):
            following = {f"next.{state}": given for state, given in self.table["next"].items()}
            names = _Names(self.table, values)
            ranges = [self._points(key[5:], *_ends(given, names)) for key, given in following.items()]
            reached = (dict(zip(following, own, strict=True)) for own in itertools.product(*ranges))
            return min, [self._paid(step, dict(held), values | own, so_far) for own in reached]

        return self._settle(self.table.get("disturbance", {}), dict(held, step=step), move)

    def _paid(self, step, held, values, so_far):
        def joined(total, formula, names, power):
            term = self.discount**power * evaluate(formula, names)
            return term if total is None else self.combine(total, term)

        table, names = self.table, _Names(self.table, values)
        so_far = joined(so_far, table["reward"], names, step)
        self.widest = max(self.widest, abs(so_far))
        held |= {state: values[f"next.{state}"] for state in table["start"]}
        if step + 1 < table["horizon"] and not evaluate(table.get("terminal", 0), names):
            return self._from(step + 1, tuple(held.items()), so_far)
        if "final_reward" in table:
            so_far = joined(so_far, table["final_reward"], held | {"step": step + 1}, step + 1)
        self.returns.add(total := self.sign * Fraction(so_far))
        return total


def _binomial(given):
    corners = list(itertools.product(*({*_ends(given[key], {})} for key in "np")))
    low, high = given.get("range", (0, math.inf))
    options = [k for k in range(int(max(corners)[0]) + 1) if low <= k <= high]
    laws = [
        [math.comb(int(n), k) * p**k * (1 - p) ** max(int(n) - k, 0) for k in options] for n, p in corners
    ]

    def rule(values):
        return min(sum(p * value for p, value in zip(law, values, strict=True)) / sum(law) for law in laws)

    return rule, list(map(Fraction, options))
