"""Which searches a question about laws calls for, and whose turn it is."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction

from verified_bounds.claims.question import Question
from verified_bounds.claims.scope import SIGNS, Side
from verified_bounds.errors import InputError
from verified_bounds.knowledge.evidence import FALSE_ALARM
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.proof.certificate.law_claims import LawClaim, risk_for_samples
from verified_bounds.proof.laws.facts import Distribution, Facts
from verified_bounds.proof.laws.hints import SampleHints, Setting
from verified_bounds.proof.laws.sampled_runs import Enclosing, Sampler
from verified_bounds.proof.watch import Watch
from verified_bounds.search.laws.backup_search import BackupSearch
from verified_bounds.search.laws.goals import Goal
from verified_bounds.search.laws.pilot import Pilot, first_enclosing, seed_of
from verified_bounds.search.laws.sample_search import SampleSearch
from verified_bounds.search.laws.searcher import Brief, Searcher

_HEAD_START = 1.5  # seconds that backups get before any run is sampled, since they need no confidence
_NEAR = 0.05  # a gap that samples are slow to reach
_ASIDE_SECONDS = 0.4


def goals_of(question: Question, sides: Sequence[Side], side: Side, is_mean_aside: bool) -> list[Goal]:
    goals, miss = [], 1 - (question.probability or Fraction(1))
    if miss and question.threshold is None:
        goals.append(Goal("quantile", miss / len(sides)))
    elif miss and side == question.side and question.threshold is not None:
        goals.append(Goal("chance", miss, SIGNS[side] * question.threshold))
    if question.cvar is not None and side == "lower":
        goals.append(Goal("mean", question.cvar))
    if question.mean and Goal("mean") not in goals:
        goals.append(Goal("mean", is_aside=is_mean_aside))
    return goals


class SideSearch:
    """All the searches for one side. A goal is closed once one of them has met it."""

    def __init__(self, side: Side, brief: Brief, goals: Sequence[Goal], method: str, risk: Fraction) -> None:
        self.side, self.brief, self.goals = side, brief, goals
        self.saved: list[LawClaim] = []
        self.searchers = list(_searchers(brief, goals, method, risk))

    @property
    def seconds(self) -> float:
        return sum(searcher.seconds for searcher in self.searchers)

    def score(self, goal: Goal) -> float:
        saved = (goal.proved_by(self.brief.distribution(claim.facts)) for claim in self.saved)
        return max([*saved, *(searcher.score(goal) for searcher in self.searchers)], default=-math.inf)

    def leaders(self, goal: Goal) -> list[Searcher]:
        """Those that no other beats by more than the tolerance."""
        best = self.score(goal)
        least = best - self.brief.tolerance(goal) * self.brief.scale(goal, best)
        return [s for s in self.searchers if goal in s.goals and s.proof and s.score(goal) >= least]

    def state(self, goal: Goal) -> str | None:
        """Why it is closed, if it is."""
        if goal.is_settled(self.score(goal)):
            return "settled"
        if self.brief.floor is not None and goal.kind == "chance" and self.brief.floor >= goal.threshold:
            return "settled"
        leaders = self.leaders(goal)
        if any(searcher.has_met(goal) for searcher in leaders):
            return "gap"
        has_stalled = self.score(goal) > -math.inf and any(goal in searcher.stalled for searcher in leaders)
        if has_stalled and not self._is_catching_up(goal):
            return "stalled"
        return None if any(searcher.pursues(goal) for searcher in self.searchers) else "stalled"

    def _is_catching_up(self, goal: Goal) -> bool:
        """Whether backups, which do not let the adversary see the future, are likely to pass the best so far."""
        best = self.score(goal)
        return any(
            isinstance(s, BackupSearch) and s.pursues(goal) and s.next_seconds < self.seconds / 2
            and s.score(goal) + min(s.left.get(goal, 0.0), 0.5) * self.brief.scale(goal, best) > best
            for s in self.searchers
        )  # fmt: skip

    def left(self) -> float | None:
        """A guess at the relative gap."""
        goals = [goal for goal in self.goals if not goal.is_aside and goal.kind != "chance"]
        gaps = [
            min((s.left.get(goal, math.inf) for s in self.leaders(goal)), default=math.inf) for goal in goals
        ]
        return float(max(gaps)) if gaps and max(gaps) < 1e100 else None

    def turn(self, aside_seconds: float) -> tuple[Searcher, list[Goal]] | None:
        wanted, options = [goal for goal in self.goals if self.state(goal) is None], []
        for searcher in self.searchers:
            own = [goal for goal in wanted if searcher.pursues(goal)]
            asked = [goal for goal in own if not goal.is_aside]
            is_cheap = searcher.seconds + searcher.next_seconds < aside_seconds
            if asked or (own and is_cheap):
                options.append((self._due(searcher, asked), searcher, asked or own))
        return min(options, key=lambda option: option[0])[1:] if options else None

    def _due(self, searcher: Searcher, asked: Sequence[Goal]) -> float:
        seconds = searcher.seconds + searcher.next_seconds
        lags = searcher.proof is not None and not any(searcher in self.leaders(goal) for goal in asked)
        if isinstance(searcher, SampleSearch):
            backups = [s for s in self.searchers if s is not searcher]
            is_near = all(any(s.left.get(goal, 1.0) < _NEAR for s in backups) for goal in asked)
            return _HEAD_START * (4 if asked and is_near else 1) + seconds * (12 if lags else 2)
        return seconds * (searcher.delay if isinstance(searcher, BackupSearch) else 1) * (3 if lags else 1)

    def claims(self) -> list[LawClaim]:
        """The best for each goal. Backups that have met theirs need no help from samples."""
        chosen: dict[int, Searcher | LawClaim] = {}
        for goal in self.goals:
            met = [s for s in self.leaders(goal) if isinstance(s, BackupSearch) and s.has_met(goal)]
            met = met or [
                s for s in self.searchers if isinstance(s, BackupSearch) and goal.is_settled(s.score(goal))
            ]
            options: list[tuple[float, Searcher | LawClaim]] = [
                *((goal.proved_by(self.brief.distribution(claim.facts)), claim) for claim in self.saved),
                *((s.score(goal), s) for s in met or self.searchers if s.proof is not None),
            ]
            score, best = max(options, key=lambda option: option[0], default=(-math.inf, None))
            if best is not None and score > goal.proved_by(self.brief.distribution(Facts())):
                chosen[id(best)] = best
        if not chosen and any(self.score(goal) == -math.inf for goal in self.goals):
            # Tails at other levels show what could be asked.
            with_tails = [s for s in self.searchers if s.proof and s.proof[1].tails]
            return [self._claim(searcher) for searcher in with_tails[:1]]
        return [own if isinstance(own, LawClaim) else self._claim(own) for own in chosen.values()]

    def _claim(self, searcher: Searcher) -> LawClaim:
        assert searcher.proof is not None
        hints, facts = searcher.proof
        return LawClaim.of(
            self.side,
            hints,
            facts,
            hints.step(self.brief.setting),
            self.brief.setting.knowledge.problem.flows,
        )


def _searchers(brief: Brief, goals: Sequence[Goal], method: str, risk: Fraction) -> Iterator[Searcher]:
    if brief.setting.knowledge.chances.replay is None and method != "tubes":
        tails = [goal for goal in goals if not goal.is_whole_mean]
        yield from (BackupSearch(brief, [goal]) for goal in goals if goal.is_whole_mean)
        if tails and all(brief.setting.game(None).whole_states):
            yield BackupSearch(brief, tails, by_lanes=True)
        else:
            yield from (BackupSearch(brief, [goal]) for goal in tails)
    if method in ("auto", "tubes") and goals:
        yield SampleSearch(brief, goals, risk)


class LawAgenda:
    def __init__(
        self, knowledge: Knowledge, question: Question, sides: Sequence[Side], is_mean_aside: bool, method: str,
        gap: float, watch: Watch, spread: Callable[[Sampler], None] | None,
    ) -> None:  # fmt: skip
        self._knowledge, self._question, self._method = knowledge, question, method
        self._gap, self._watch, self._spread = gap / len(sides), watch, spread
        self._enclosing: Enclosing | None = None
        self.sides: dict[Side, SideSearch] = {}
        wanted = {side: goals for side in sides if (goals := goals_of(question, sides, side, is_mean_aside))}
        # Draws of our own are cheap, so each side has its half whether it is asked for or not.
        self._risk = risk_for_samples(knowledge) / (max(len(wanted), 1) if knowledge.chances.replay else 2)
        for side, goals in wanted.items():
            self._add(side, goals)

    @property
    def seconds(self) -> float:
        return sum(search.seconds for search in self.sides.values())

    @property
    def wants_a_floor(self) -> bool:
        return any(
            goal.kind == "mean" and not goal.is_aside and search.brief.floor is None
            for search in self.sides.values()
            for goal in search.goals
        )

    @property
    def meets_breakdowns(self) -> bool:
        return any(search.brief.pilot.is_broken for search in self.sides.values())

    def states(self) -> list[str | None]:
        """Of the goals that were asked for."""
        return [own.state(goal) for own in self.sides.values() for goal in own.goals if not goal.is_aside]

    def take_floors(self, floors: Mapping[Side, float]) -> None:
        for side, search in self.sides.items():
            search.brief.floor = floors.get(side)
            search.brief.span = max(map(abs, floors.values()), default=0.0) or 1.0

    def resume(self, claims: Sequence[LawClaim]) -> None:
        """Sampling carries on from the saved runs. Backups start afresh, beside those that were saved."""
        for claim in (claim for claim in claims if claim.side in self.sides):
            search = self.sides[claim.side]
            if isinstance(claim.hints, SampleHints):
                for searcher in search.searchers:
                    if isinstance(searcher, SampleSearch):
                        searcher.resume(claim.hints)
            elif not Distribution([claim.proved(self._knowledge, self._watch, None)]).flaw_in(claim.facts):
                search.saved.append(claim)

    def _add(self, side: Side, goals: Sequence[Goal]) -> None:
        setting = Setting(self._knowledge, SIGNS[side], self._watch, spread=self._spread)
        self._enclosing = self._enclosing or first_enclosing(
            setting.sampler, seed_of(self._knowledge.problem)
        )
        pilot, tails = Pilot(setting, self._enclosing), self._knowledge.chances.tails
        if objection := next(
            filter(None, (own.objection(pilot.points, FALSE_ALARM / 5 / len(tails)) for own in tails)), None
        ):
            raise InputError(objection)
        self.sides[side] = SideSearch(side, Brief(setting, pilot, self._gap), goals, self._method, self._risk)

    def advance(self) -> bool:
        """Give one search a turn, unless none wants one."""
        aside = _ASIDE_SECONDS + self.seconds / 4
        for search in sorted(self.sides.values(), key=lambda search: search.seconds):
            if turn := search.turn(aside):
                (searcher, wanted), began = turn, self._watch.work
                try:
                    searcher.advance(wanted)
                finally:
                    searcher.seconds += self._watch.work - began
                return True
        return self._try_refuting()

    def _try_refuting(self) -> bool:
        """A threshold that rough runs miss too often may be refuted by a bound on the other side."""
        question, other = self._question, next((side for side in SIGNS if side not in self.sides), None)
        if other is None or question.side not in self.sides or self._knowledge.chances.replay:
            return False
        search = self.sides[question.side]
        for goal in (
            goal for goal in search.goals if goal.kind == "chance" and not goal.is_settled(search.score(goal))
        ):
            if all(-goal.estimate(totals) > goal.share for totals in search.brief.pilot.totals):
                beyond = -goal.threshold + (abs(goal.threshold) or Fraction(1)) / 10**10
                self._add(other, [Goal("chance", 1 - goal.share, beyond)])
                return True
        return False

    def claims(self) -> list[LawClaim]:
        return [claim for search in self.sides.values() for claim in search.claims()]
