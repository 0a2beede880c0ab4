"""What proofs about laws establish, and what follows from that. X is the return, negated for the upper side."""

import bisect
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple, TypeAlias

Value: TypeAlias = Fraction | float  # a double is as it was computed, and is rounded before it is claimed


class Tail(NamedTuple):
    """P(X < bound) ≤ miss."""

    bound: Value
    miss: Value


class Shortfall(NamedTuple):
    """E min(X − threshold, 0) ≥ mean."""

    threshold: Fraction
    mean: Value


@dataclass(frozen=True)
class Facts:
    """Each holds whatever the adversary does."""

    mean: Value | None = None
    shortfall: Shortfall | None = None
    tails: Sequence[Tail] = ()

    @cached_property
    def best_tails(self) -> list[Tail]:
        """Those that no other beats, so that both numbers rise. A search asks for them at every turn."""
        return _joined([], self.tails)


class Distribution:
    """All that some facts say together. A sure bound is a tail without a miss."""

    def __init__(self, facts: Iterable[Facts]) -> None:
        self._facts = list(facts)
        *others, longest = sorted(([], *(own.best_tails for own in self._facts)), key=len)
        self.tails = _joined(longest, itertools.chain(*others))  # both numbers rise

    def quantile(self, miss: Value) -> Tail | None:
        """The greatest bound that is missed at most so often."""
        place = bisect.bisect_right(self.tails, miss, key=lambda tail: tail.miss)
        return self.tails[place - 1] if place else None

    def reaching(self, threshold: Value) -> Tail | None:
        """The likeliest bound that meets a threshold."""
        place = bisect.bisect_left(self.tails, threshold, key=lambda tail: tail.bound)
        return self.tails[place] if place < len(self.tails) else None

    def mean_of_worst(self, share: Value) -> Value | None:
        """The CVaR, or for a share of 1 the mean. It is exact if the facts and the share are."""
        found = [own.mean for own in self._facts if own.mean is not None and share == 1]
        found += [
            own.shortfall.threshold + own.shortfall.mean / share for own in self._facts if own.shortfall
        ]
        if (by_tails := self.mean_between(Fraction(0), share)) is not None:
            found.append(by_tails)
        return max(found, default=None)

    def mean_between(self, start: Value, stop: Value) -> Value | None:
        """Of the runs between two levels, from the worst up: above each tail's miss, they are at least its bound."""
        first = bisect.bisect_right(self.tails, start, key=lambda tail: tail.miss) - 1
        if first < 0:
            return None
        tails = self.tails[first : bisect.bisect_left(self.tails, stop, key=lambda tail: tail.miss)]
        levels = itertools.pairwise([start, *(tail.miss for tail in tails[1:]), stop])
        return sum(tail.bound * (b - a) for tail, (a, b) in zip(tails, levels, strict=True)) / (stop - start)

    def flaw_in(self, claimed: Facts) -> str | None:
        """Which of these facts does not follow, if any."""
        if claimed.mean is not None and not any(_at_least(own.mean, claimed.mean) for own in self._facts):
            return "the mean"
        if claimed.shortfall is not None and not any(
            own.shortfall
            and own.shortfall.threshold == claimed.shortfall.threshold
            and own.shortfall.mean >= claimed.shortfall.mean
            for own in self._facts
        ):
            return "the mean of the worst runs"
        for tail in claimed.tails:
            if (proved := self.quantile(tail.miss)) is None or proved.bound < tail.bound:
                return f"the bound with a probability of {1 - float(tail.miss):.15g}"
        return None


def _joined(rising: Sequence[Tail], others: Iterable[Tail]) -> list[Tail]:
    tails = list(rising)
    for tail in others:
        if tail.miss < 1 and tail.bound > -math.inf:
            place = bisect.bisect_right(tails, tail.miss, key=lambda own: own.miss)
            if place == 0 or tail.bound > tails[place - 1].bound:
                stop = bisect.bisect_right(tails, tail.bound, place, key=lambda own: own.bound)
                tails[place - (place > 0 and tails[place - 1].miss == tail.miss) : stop] = [tail]
    return tails


def _at_least(proved: Value | None, claimed: Value) -> bool:
    return proved is not None and proved >= claimed
