"""What the agenda knows of a search for one side."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

from verified_bounds.proof.laws.facts import Distribution, Facts, Tail
from verified_bounds.proof.laws.hints import LawHints, Setting
from verified_bounds.search.laws.goals import Goal
from verified_bounds.search.laws.pilot import Pilot

_LEAST_SCALE = 1e-11  # of the sure bound's size: smaller numbers need only be shown to be that small


@dataclass
class Brief:
    setting: Setting
    pilot: Pilot
    gap: float  # for this side: two sides share the one that was asked for
    floor: float | None = None  # the sure bound so far
    span: float = 1.0

    def distribution(self, facts: Facts) -> Distribution:
        return Distribution([facts, Facts(tails=[] if self.floor is None else [Tail(self.floor, 0.0)])])

    def scale(self, goal: Goal, score: float) -> float:
        own = abs(score) if abs(score) < float("inf") else 0.0
        if goal.kind == "chance":
            return max(own, _LEAST_SCALE * float(goal.share), 1e-300)
        return max(own, self.pilot.size, _LEAST_SCALE * self.span, 1e-300)

    def tolerance(self, goal: Goal) -> float:
        """Relative to the scale."""
        return max(self.gap, 0.01 * goal.is_aside, 1e-10)


@dataclass(eq=False)
class Searcher(ABC):
    brief: Brief
    goals: Sequence[Goal]
    proof: tuple[LawHints, Facts] | None = None  # its best
    seconds: float = 0.0
    next_seconds: float = 0.0  # a guess
    is_exhausted: bool = False
    left: dict[Goal, float] = field(default_factory=dict)  # a guess at the relative gain still to come
    stalled: set[Goal] = field(default_factory=set)  # little is to gain, beside what it cannot gain anyhow
    _scores: dict[Goal, tuple[object, float | None, float]] = field(default_factory=dict)

    @abstractmethod
    def advance(self, wanted: Sequence[Goal]) -> None: ...

    def score(self, goal: Goal) -> float:
        known = self._scores.get(goal)
        if known is None or known[0] is not self.proof or known[1] != self.brief.floor:
            score = goal.proved_by(self.brief.distribution(self.proof[1] if self.proof else Facts()))
            known = self._scores[goal] = self.proof, self.brief.floor, score
        return known[2]

    def pursues(self, goal: Goal) -> bool:
        return goal in self.goals and goal not in self.stalled and not self.is_exhausted

    def has_met(self, goal: Goal) -> bool:
        return self.left.get(goal, 1e300) <= self.brief.tolerance(goal)
