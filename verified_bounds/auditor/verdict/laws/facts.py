"""Facts about the law of X: whether a proof's meet a claim's, and the quantiles and means that follow from them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction

from ...certificate.records import Facts, Tail
from ...control import tick


class Distribution:
    """All the facts of one side. Of the tails, only those that no other beats are kept, so bound and miss both rise."""

    def __init__(self, facts: Sequence[Facts]) -> None:
        self.means = [fact.mean for fact in facts if fact.mean is not None]
        self.shortfalls = [fact.shortfall for fact in facts if fact.shortfall is not None]
        self.tails = list(_unbeaten(tail for fact in facts for tail in fact.tails if tail[1] < 1))

    def quantile(self, miss: Fraction) -> Tail | None:
        """The last tail whose miss is no greater."""
        place = bisect_right(self.tails, miss, key=lambda tail: tail[1])
        return self.tails[place - 1] if place else None

    def reaching(self, bound: Fraction) -> Tail | None:
        """The first tail whose bound is no smaller."""
        place = bisect_left(self.tails, bound, key=lambda tail: tail[0])
        return self.tails[place] if place < len(self.tails) else None

    def worst_mean(self, share: Fraction) -> Fraction | None:
        """At most the mean of the worst share of runs."""
        found = [*(self.means if share == 1 else ()), *(at + s / share for at, s in self.shortfalls)]
        if self.tails and self.tails[0][1] == 0:
            tails = [tail for tail in self.tails if tail[1] < share]
            ends = [miss for _, miss in tails[1:]] + [share]
            found.append(sum(x * (end - miss) for (x, miss), end in zip(tails, ends, strict=True)) / share)
        return max(found, default=None)

    def lacks(self, claimed: Facts) -> str | None:
        """Which of these facts does not follow, if any."""
        if claimed.mean is not None and not any(mean >= claimed.mean for mean in self.means):
            return "its mean"
        wanted = claimed.shortfall
        if wanted is not None and not any(at == wanted[0] and s >= wanted[1] for at, s in self.shortfalls):
            return "its shortfall"
        return next((f"its tail {number}" for number in self.unmet(claimed.tails)), None)

    def unmet(self, tails: Sequence[Tail]) -> Iterator[int]:
        """The numbers of those that do not follow."""
        for number, (bound, miss) in enumerate(tails):
            tick()
            if (tail := self.reaching(bound)) is None or tail[1] > miss:
                yield number


def _unbeaten(tails: Iterable[Tail]) -> Iterable[Tail]:
    best = None
    for bound, miss in sorted(tails, key=lambda tail: (tail[1], -tail[0])):
        if best is None or bound > best:
            best = bound
            yield bound, miss
