"""One side's bound on a mean, a CVaR or a quantile, refined a turn at a time for as long as a decision needs it."""

from fractions import Fraction

from verified_bounds.api.certify_laws import LawJob
from verified_bounds.claims.question import Question
from verified_bounds.claims.scope import SIGNS, Side
from verified_bounds.cluster.connection import Cluster
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.certificate.law_numbers import distribution_of
from verified_bounds.search.budget import Budget
from verified_bounds.search.laws.goals import Goal

_HAIR = Fraction(1, 10**6)


class BracketEnd:
    """`goal` is of the return itself, on either side."""

    def __init__(
        self,
        knowledge: Knowledge,
        goal: Goal,
        side: Side,
        gap: float,
        budget: Budget,
        cluster: Cluster | None,
    ) -> None:
        self._goal, self._side, self._watch = goal, side, budget.watch
        method, replay = "auto", knowledge.chances.replay
        if goal.is_whole_mean or (side == "upper" and goal.kind == "mean" and replay):
            question = Question(mean=True)  # of a replay, that gives a band
        elif side == "lower":
            question = (
                Question(cvar=goal.share) if goal.kind == "mean" else Question(probability=1 - goal.share)
            )
        else:
            question = Question(probability=goal.share + _HAIR * min(goal.share, 1 - goal.share))
            # A CVaR needs the whole tail, which only lanes and sampled runs give.
            is_counted = all(variable.whole for variable in knowledge.problem.variables)
            method = "tubes" if goal.kind == "mean" and not is_counted else "auto"
        self.job = LawJob(Certificate(knowledge, ()), question, [side], False, method, gap, budget, cluster)
        self.seconds, self.history = 0.0, list[Fraction | None]()
        self.stopped: str | None = None

    @property
    def bound(self) -> Fraction | None:
        return self.history[-1] if self.history else None

    def advance(self) -> None:
        began, goes_on = self._watch.work, self.job.advance()
        self.seconds += self._watch.work - began
        self.look()
        self.stopped = None if goes_on else "stalled" if self.bound is None else "gap"

    def look(self) -> None:
        distribution, share = distribution_of(self.job.certificate(), self._side), self._goal.share
        if self._goal.kind == "quantile":
            # From above, more than the share of runs must lie at or below the bound.
            miss = share if self._side == "lower" else 1 - share - _HAIR * min(share, 1 - share)
            found = None if (tail := distribution.quantile(miss)) is None else tail.bound
        elif self._side == "lower" or share == 1:
            found = distribution.mean_of_worst(share)
        else:
            found = distribution.mean_between(1 - share, Fraction(1))
        self.history.append(None if found is None else SIGNS[self._side] * Fraction(found))
