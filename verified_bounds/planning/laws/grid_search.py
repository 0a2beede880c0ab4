"""Looks for a table by step and cell under laws. Each round has a finer grid, around where the last runs went.

A table cannot read the return so far, on which the best choice for a tail depends. So for a tail, each pass answers
the runs of the best policy so far, with a threshold where their tail begins.
"""

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.claims.lowering.utilities import Utility
from verified_bounds.claims.lowering.variables import index_of
from verified_bounds.planning.laws.choosing_sweep import ChoosingSweep
from verified_bounds.planning.laws.decisions import Decider, Decision
from verified_bounds.planning.laws.drawn_runs import DrawnRuns, Outing, Visit
from verified_bounds.planning.laws.gallery import Gallery
from verified_bounds.planning.laws.lottery import LotteryGame
from verified_bounds.planning.laws.tables import fixed, rule_of
from verified_bounds.planning.searches.candidate import NOTABLE_GAIN, Candidate
from verified_bounds.proof.laws.grids.axes import Boxes
from verified_bounds.proof.laws.grids.game import Game
from verified_bounds.proof.laws.grids.sweep import Grid
from verified_bounds.proof.laws.hints import Setting
from verified_bounds.search.laws.pilot import free_axes
from verified_bounds.search.laws.shapes import DOMAIN, Knob, Range, Shapes, Turns

_MOST_LINKS, _LINK_BYTES = 2e7, 90  # the bytes are for each sloped variable, and one more
_MOST_BYTES = 8e8
_MOST_CELLS = 4e6  # that a policy sees, over all steps
_THOROUGH_LINKS, _THOROUGH_BACKUPS = 5e4, 2e7  # in one step, or in all
_PASSES = 4  # for a tail, in each round at most
_BOLD = 5.0  # times the tail's share
_CONSTANTS, _SCOUTS = 5, 128  # policies that show how far the choices lead, and their draws
_EARLY_STEPS = 24
_INDIFFERENCE = 1e-4  # what a whole run may lose to a plainer table, relative to its return
_ROUNDING = 1e-13
_RUIN = 1e3  # times the return's size


class GridSearch:
    """For the mean, or with `for_tail` for the runs' own goal."""

    def __init__(self, setting: Setting, runs: DrawnRuns, gallery: Gallery, for_tail: bool) -> None:
        self._setting, self._runs, self._gallery, self._for_tail = setting, runs, gallery, for_tail
        self._seen = [state.name for state in setting.knowledge.problem.states]
        self._free = [runs.moves.names[i] for i in free_axes(setting.sampler, is_start=True)]
        self._game: LotteryGame | None = None
        self._latest: Outing | None = None
        self._links, self._round = 0.0, 0
        self._gainful: Grid | None = None  # the last on which the table gained notably

    def advance(self, growth: float) -> Candidate:
        self._round, self._links = self._round + 1, self._links * max(growth, 2.0)
        if not self._for_tail:
            return self._pass(self._latest or self._gallery.best, None)[0]
        # A threshold at the tail's edge rewards no more than to stay above it, so a round begins with a bolder one.
        # A shortfall also guides a quantile, whose own utility is flat away from the threshold.
        outing, is_quantile = self._gallery.best, self._runs.goal.kind == "quantile"
        for number in range(_PASSES):
            spare, is_miss = (_BOLD if number == 0 else 1.0), is_quantile and number > 1
            candidate, after = self._pass(outing, self._utility(outing, spare, is_miss))
            has_gained, outing = after.value - outing.value > NOTABLE_GAIN * self._gallery.scale, after
            if not has_gained and number >= 1 + is_quantile:
                break
        return candidate

    def _visits(self, outings: Sequence[Outing]) -> list[Visit]:
        """Those that the grid is to cover. The first keeps to the early steps, since runs without feedback may
        drift too far for any grid. But a reward may lie where no policy so far has gone."""
        if self._for_tail or self._round > 2 or (self._round == 2 and self._gallery.best is self._latest):
            return [visit for outing in outings for visit in outing.visits]
        moves = self._runs.moves
        steps = min(moves.horizon, _EARLY_STEPS) if self._round == 1 else moves.horizon
        constants = np.unique(np.linspace(0, moves.count - 1, _CONSTANTS).round().astype(np.int64))
        scouts = [self._runs.follow(fixed(np.full(steps, choice)), _SCOUTS) for choice in constants]
        return [visit for outing in (*outings, *scouts) for visit in outing.visits[:steps]]

    def _pass(self, before: Outing, utility: Utility | None) -> tuple[Candidate, Outing]:
        gallery, runs, horizon = self._gallery, self._runs, self._runs.moves.horizon
        before = before if before.visits else runs.follow(before.tables)
        if self._game is None or self._for_tail:
            self._game = LotteryGame(self._setting, utility)
        reach = _reach(self._game, self._visits([before, gallery.best]))
        grid, is_last = self._grid(Shapes(self._game, reach, may_smooth=not self._game.is_replayed))
        if grid is None:
            return Candidate(rule_of(before.tables), True, exhausted=True, gained=False), before
        sweep = ChoosingSweep(self._game, grid)
        decisions = self._decisions(sweep, self._game, utility, before)
        outing = runs.follow([decision.table for decision in decisions])
        is_informed = all(decision.is_informed for decision in decisions) and not self._for_tail
        if is_informed or self._latest is None or outing.score >= self._latest.score:
            self._latest = gallery.show(self, outing)
        gain = sum(decision.gain for decision in decisions) / len(before.visits[0].choices)
        is_solved, gained = is_informed and sweep.is_exact, gain > NOTABLE_GAIN * gallery.scale
        thorough = is_last or self._links >= min(_THOROUGH_LINKS, _THOROUGH_BACKUPS / horizon)
        self._gainful = grid if gained or self._gainful is None else self._gainful
        is_settled = is_informed and thorough and _is_finer(grid, self._gainful)
        candidate = Candidate(
            rule_of(self._latest.tables),
            thorough,
            exhausted=is_solved or is_settled or (is_last and self._round > _PASSES),
            optimal=is_solved and runs.goal.is_whole_mean,
            gained=gained if is_informed else None,
        )
        return candidate, outing

    def _decisions(
        self, sweep: ChoosingSweep, game: Game, utility: Utility | None, before: Outing
    ) -> list[Decision]:
        runs, horizon, decisions = self._runs, game.system.horizon, list[Decision]()
        scale = 1.0 if utility and utility.kind == "miss" else self._gallery.scale
        loss = _INDIFFERENCE * float(runs.goal.share if utility else 1) / horizon
        decider = Decider(self._seen, self._free, runs.sign, (_ROUNDING if sweep.is_exact else loss) * scale)

        def decide(step: int, boxes: Boxes, worth: Floats) -> Ints:
            ends = {v.name: (boxes.low[:, i], boxes.high[:, i]) for i, v in enumerate(game.system.states)}
            for name, values in runs.listed.items():
                index = ends.pop(index_of(name))[0]
                ends[name] = ends[name] if step else (values[index.astype(np.int64)],) * 2
            decisions.append(decider(ends, worth, before.visits[step]))
            return decisions[-1].choices

        sweep.choose(decide, ruin=-runs.sign * _RUIN * horizon * (scale or 1.0))
        return decisions[::-1]

    def _utility(self, outing: Outing, spare: float, is_miss: bool) -> Utility:
        """Runs just above the threshold count too, lest a flat tail hide every gain."""
        goal, sign, finite = self._runs.goal, self._runs.sign, outing.returns[np.isfinite(outing.returns)]
        returns = np.sort(sign * finite) if len(finite) else np.zeros(1)
        cutoff = min(goal.cutoff(returns, spare), returns[-1])
        above = returns[min(int(returns.searchsorted(cutoff, "right")), len(returns) - 1)]
        threshold = cutoff / 2 + above / 2 if is_miss else above if cutoff == returns[0] else cutoff
        return Utility("miss" if is_miss else "shortfall", sign, Fraction(threshold))

    def _grid(self, shapes: Shapes) -> tuple[Grid | None, bool]:
        """The knobs take turns until it has the links wanted. Also says whether there is no finer one."""
        turns: Turns = Counter()
        if not self._fits(shapes, grid := shapes.grid(turns)):
            return None, True
        while shapes.links(grid) < self._links / 1.4:
            # The domain's turn comes when all else is counted.
            knobs: list[Knob] = sorted(shapes.knobs(turns), key=lambda knob: (knob == DOMAIN, turns[knob]))
            if not knobs or not self._fits(shapes, finer := shapes.grid(turns + Counter(knobs[:1]))):
                return grid, True
            turns, grid = turns + Counter(knobs[:1]), finer
        self._links = max(self._links, shapes.links(grid))
        return grid, False

    def _fits(self, shapes: Shapes, grid: Grid) -> bool:
        links, sloped = shapes.links(grid), sum(axis.is_sloped for axis in grid.states + grid.disturbances)
        cells = math.prod(axis.size for axis in grid.states[: len(self._seen)]) * self._runs.moves.horizon
        room = min(_MOST_BYTES, self._setting.watch.room / 2)
        return links <= _MOST_LINKS and links * _LINK_BYTES * (1 + sloped) <= room and cells <= _MOST_CELLS


def _reach(game: Game, visits: Sequence[Visit]) -> list[Range]:
    values = (np.concatenate([visit.states[state.name] for visit in visits]) for state in game.system.states)
    return [(float(own.min()), float(own.max())) for own in values]


def _is_finer(grid: Grid, other: Grid) -> bool:
    """Along every axis that is not counted."""
    pairs = zip(grid.states + grid.disturbances, other.states + other.disturbances, strict=True)
    narrower = [axis.width < before.width for axis, before in pairs if before.is_sloped]
    return bool(narrower) and all(narrower)
