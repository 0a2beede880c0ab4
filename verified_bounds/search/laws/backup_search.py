"""Refines a grid by turning, each time, the knob that is likely to gain most."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from verified_bounds.claims.lowering.utilities import SO_FAR, Utility
from verified_bounds.proof.certificate.claim import with_margin
from verified_bounds.proof.laws.facts import Distribution, Facts
from verified_bounds.proof.laws.grids.axes import MOST_CELLS
from verified_bounds.proof.laws.hints import BackupHints
from verified_bounds.search.laws.goals import Goal
from verified_bounds.search.laws.searcher import Brief, Searcher
from verified_bounds.search.laws.shapes import DOMAIN, LATTICE, Knob, Range, Shapes, Turns

_MOST_BYTES = 1e9
_LINK_BYTES, _LINK_SECONDS, _BACKUP_SECONDS = 70, 1e-6, 5e-8  # the bytes are for each sloped variable
_MOST_SLOPED = 8
_PLATEAU_SECONDS = 8.0  # for which a bound that has not left the floor is refined all the same
_DOUBT_SECONDS = 4.0  # likewise one far below the pilot's runs, which may have missed a rare loss
_AIMS, _GAUGES = 6, 16
_SUM_MARGIN = 0.05
_SETTLING = 0.01  # a gain below which the error falls at least like the cells' width
_TELLING = 0.1  # a gain that shows the domain to be too small


class BackupSearch(Searcher):
    """For a whole mean, for a utility that serves one goal, or with `by_lanes` for the whole distribution."""

    def __init__(self, brief: Brief, goals: Sequence[Goal], by_lanes: bool = False) -> None:
        super().__init__(brief, goals)
        self._by_lanes, self._turns, self._aims = by_lanes, Turns(), 0
        self._gains: dict[Knob, list[float]] = {}  # relative ones
        self._turned_at: dict[Knob, int] = {}
        self._idle: dict[Knob, int] = {}  # knobs that were turned back, and until which round
        self._round, self._latest, self._converged = 0, dict[Goal, float](), math.inf
        self._totals = np.sort(brief.pilot.worst_totals(goals[0]))
        self._utility = (
            None if by_lanes or goals[0].is_whole_mean else self._utility_at(self._first_threshold())
        )
        game = brief.setting.game(self._utility)
        self.shapes = Shapes(game, [self._reach(state.name) for state in game.system.states], not by_lanes)
        self.next_seconds = self._cost(self._turns)
        self.is_exhausted = self.next_seconds == math.inf
        self._hints = self._hints_for(self._turns)

    @property
    def delay(self) -> float:
        """How much less it is likely to gain in a second than the backups of a mean over a plane."""
        sloped = sum(axis.is_sloped for axis in self._hints.grid.states)
        return 4.0 ** max(sloped - 2, 0) * (4 if self._utility and sloped > 1 else 1)

    def advance(self, wanted: Sequence[Goal]) -> None:
        watch, goal = self.brief.setting.watch, self.goals[0]
        knob = self._best_knob() if self._round else None
        if (
            self._round
            and goal.kind == "quantile"
            and self._utility
            and (knob is None or self._is_converged(goal))
        ):
            self._aim_again(goal)
            return
        turns, began = self._turns + Counter([knob] if knob else []), watch.work
        hints = self._hints_for(turns)
        facts = hints.prove(self.brief.setting)
        self._round, scores = self._round + 1, {own: self._own_score(own, facts) for own in self.goals}
        if knob is not None:
            gain = max(self._gain(own, scores[own]) for own in wanted)
            if not self._is_on_plateau(goal):
                # A finer grid that proves less has not converged either.
                self._gains.setdefault(knob, []).append(
                    gain if knob == DOMAIN or gain == -math.inf else abs(gain)
                )
            self._turned_at[knob] = self._round
        if knob == DOMAIN and gain < 0.05 * self.brief.tolerance(goal) and not self._is_on_plateau(goal):
            # Finer cells leave less spare room, so it is soon tried again, while that is cheap.
            self._idle[DOMAIN] = self._round + (3 if DOMAIN not in self._idle else 6)
        else:
            self._turns, self._latest, self._hints = turns, scores, hints
            self.next_seconds = 2 * (watch.work - began)
        self._offer(hints, facts)
        self._take_stock()

    def _take_stock(self) -> None:
        knobs, goal = self._knobs(), self.goals[0]
        for own in self.goals:
            self.left[own] = (
                math.inf if self._is_on_plateau(own) else sum(map(self._still_to_gain, self._knobs(True)))
            )
            if self._latest[own] == -math.inf and self._round > self._patience(own) * len(knobs):
                self.stalled.add(own)
            if own.is_whole_mean and self.seconds + self.next_seconds < _DOUBT_SECONDS:
                short = self.brief.pilot.likely_mean - self._latest[own]
                self.left[own] = max(self.left[own], short / self.brief.scale(own, self._latest[own]))
            ceiling = 0.0 if own.kind == "chance" else self.brief.pilot.highest
            if own.kind != "quantile" and self._latest[own] < ceiling:
                self.left[own] = min(
                    self.left[own], (ceiling - self._latest[own]) / self.brief.scale(own, self._latest[own])
                )
        if goal.kind == "quantile" and self._utility:
            self._converged, self.left[goal] = self.left[goal], math.inf
        else:
            is_stuck = self._is_on_plateau(goal) and self.seconds > _PLATEAU_SECONDS
            self.is_exhausted = not knobs or is_stuck

    def _patience(self, goal: Goal) -> int:
        """The turns of each knob after which a bound that is still infinite is given up."""
        return 1 if goal.kind == "mean" and self.brief.floor is None else 3

    def _knobs(self, however_costly: bool = False) -> list[Knob]:
        knobs = [knob for knob in self.shapes.knobs(self._turns) if self._idle.get(knob, 0) <= self._round]
        if (
            self._by_lanes
            and self._hints_for(self._turns + Counter([LATTICE])).spacing != self._hints.spacing
        ):
            knobs.append(LATTICE)
        return [
            knob for knob in knobs if however_costly or self._cost(self._turns + Counter([knob])) < math.inf
        ]

    def _best_knob(self) -> Knob | None:
        """One coarse variable can hide what refining another gains, so none is left alone for long."""
        knobs = self._knobs()
        stale = [k for k in knobs if self._round - self._turned_at.get(k, 0) > len(knobs) + 1]
        stale = stale or [k for k in knobs if self._idle.get(k) == self._round]
        if (
            DOMAIN in knobs
            and self._gains.get(DOMAIN, [0.0])[-1] > _TELLING
            and self._turned_at[DOMAIN] < self._round - 1
        ):
            return DOMAIN  # it is cheapest to grow while the cells are coarse
        return max(stale or knobs, key=self._next_gain, default=None)

    def _decay(self, knob: Knob) -> float:
        """How one turn's gain compares with that of the turn before."""
        *_, before, last = [0.0, *self._gains[knob]]
        if knob == DOMAIN:
            return 0.7 if last > _TELLING else 0.1
        slowest = 0.7 if last > _SETTLING else 0.5
        return float(np.clip(last / before, 0.27, slowest)) if 0 < before < math.inf else 0.5

    def _next_gain(self, knob: Knob) -> float:
        if knob not in self._gains or self._is_on_plateau(self.goals[0]):
            return 1e300 / (1 + self._turns[knob] * (1 + (knob == DOMAIN)))
        *_, before, last = [0.0, *self._gains[knob]]
        # One poor turn may be chance.
        return min(max(last, 0.1 * before * (knob != DOMAIN and before < 1), 0.0), 1e200) * self._decay(knob)

    def _still_to_gain(self, knob: Knob) -> float:
        return self._next_gain(knob) / (1 - self._decay(knob)) if knob in self._gains else math.inf

    def _gain(self, goal: Goal, score: float) -> float:
        before = self._latest[goal]
        gain = math.inf if before == -math.inf else (score - before) / self.brief.scale(goal, score)
        return math.log1p(gain) if gain > 0 else gain  # a rare event's chance falls by factors

    def _is_on_plateau(self, goal: Goal) -> bool:
        """A coarse grid may prove no more than the sure bound, and then no gain says how far it is from better."""
        score, brief = self._latest[goal], self.brief
        if goal.kind == "chance":
            return score < -0.9 and brief.pilot.estimate(goal) > score + 0.05
        if score == -math.inf or brief.floor is None:
            return score == -math.inf
        return score - brief.floor < 0.05 * (brief.pilot.estimate(goal) - brief.floor) < math.inf

    def _own_score(self, goal: Goal, facts: Facts) -> float:
        """What a turn is judged by. Unlike the proved number, it moves with every real gain."""
        if goal.kind == "mean" and not self._by_lanes:
            return goal.proved_by(Distribution([facts]))
        if goal.kind != "quantile":
            return goal.proved_by(self.brief.distribution(facts))
        if self._utility is None:
            known, levels = self.brief.distribution(facts), (1 - goal.share) / (2 * _GAUGES)
            gauges = (Goal("quantile", goal.share + k * levels) for k in range(_GAUGES))
            return sum(gauge.proved_by(known) for gauge in gauges) / _GAUGES
        miss = float(facts.tails[0].miss) if facts.tails else 1.0
        return float(self._utility.threshold) + self._shift(goal, miss) if miss < 0.9 else -math.inf

    def _shift(self, goal: Goal, miss: float) -> float:
        """How far to move the threshold so that it is missed as often as asked, if the tail is exponential."""
        level = max(min(float(goal.share), 0.25), 8 / len(self._totals))
        near, far = np.quantile(self._totals, [level / 2, min(2 * level, 1.0)])
        return float((far - near) / math.log(4) * math.log(0.997 * float(goal.share) / max(miss, 1e-300)))

    def _is_converged(self, goal: Goal) -> bool:
        return self._converged <= self.brief.tolerance(goal)

    def _aim_again(self, goal: Goal) -> None:
        before, self._aims = self._latest[goal], self._aims + 1
        if before == -math.inf:
            self.is_exhausted = True
            return
        tolerance = self.brief.tolerance(goal) * self.brief.scale(goal, before)
        self._utility = self._utility_at(before - 0.1 * tolerance * self._aims)
        self._hints = replace(self._hints, utility=self._utility)
        facts = self._hints.prove(self.brief.setting)
        self._latest[goal] = self._own_score(goal, facts)
        self._offer(self._hints, facts)
        if abs(self._latest[goal] - self.score(goal)) <= tolerance:
            self.left[goal] = self._converged
        self.is_exhausted = self._aims >= _AIMS or self.left[goal] < math.inf

    def _offer(self, hints: BackupHints, facts: Facts) -> None:
        distribution = self.brief.distribution(facts)
        if self.proof is None or all(
            goal.proved_by(distribution) >= self.score(goal) for goal in self.goals[:1]
        ):
            self.proof = hints, facts

    def _hints_for(self, turns: Turns) -> BackupHints:
        if not self._by_lanes:
            return BackupHints(self.shapes.grid(turns), self._utility)
        spacing = self.shapes.spacing(turns, float(np.ptp(self._totals)) or self.brief.pilot.size or 1.0)
        slack = (
            1e-13
            * float(min(goal.share for goal in self.goals))
            / self.brief.setting.knowledge.problem.horizon
        )
        return BackupHints(self.shapes.grid(turns), None, spacing, slack)

    def _cost(self, turns: Turns) -> float:
        """A guess at the seconds, or infinity for a grid that is too large."""
        grid, game = self.shapes.grid(turns), self.brief.setting.game(self._utility)
        links, sloped = (
            self.shapes.links(grid),
            sum(axis.is_sloped for axis in grid.states + grid.disturbances),
        )
        size = links * _LINK_BYTES * (1 + sloped)
        if (
            links > MOST_CELLS
            or sloped > _MOST_SLOPED
            or size > min(_MOST_BYTES, self.brief.setting.watch.room / 2)
        ):
            return math.inf
        horizon = game.system.horizon
        each = _BACKUP_SECONDS * (1 + sloped + 20 * self._by_lanes)
        return links * (_LINK_SECONDS * (min(3, horizon) if game.is_steady else horizon) + each * horizon)

    def _first_threshold(self) -> float | Fraction:
        goal = self.goals[0]
        return (
            goal.threshold
            if goal.kind == "chance"
            else min(goal.cutoff(self._totals), float(self._totals[-1]))
        )

    def _utility_at(self, threshold: float | Fraction) -> Utility:
        exact = threshold if isinstance(threshold, Fraction) else with_margin(threshold)
        if self.goals[0].kind != "mean":
            return Utility("miss", self.brief.setting.sign, exact)
        low, high = map(float, self.brief.pilot.sums)
        margin = _SUM_MARGIN * (high - low)
        kept = (with_margin(low - margin), -with_margin(-high - margin)) if margin < math.inf else None
        return Utility("shortfall", self.brief.setting.sign, exact, kept)

    def _reach(self, state: str) -> Range:
        pilot = self.brief.pilot
        low, high = pilot.sums if state == SO_FAR else pilot.reach[pilot.states.index(state)]
        return float(low), float(high)
