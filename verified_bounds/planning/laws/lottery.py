"""The problem with its choice drawn by lot, so that one random system holds the steps of all policies."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from verified_bounds.claims.lowering.draws import Draw, Replayed
from verified_bounds.claims.lowering.utilities import Utility
from verified_bounds.claims.random_system import random_system
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.knowledge.laws.staircase import Staircase
from verified_bounds.model.laws import Finite
from verified_bounds.planning.policies.choices import CHOICE, Choices
from verified_bounds.proof.laws.grids.game import Game
from verified_bounds.proof.laws.hints import Setting


def by_lot(choices: Choices) -> Knowledge:
    """The lot is the first of the system's disturbances, and of a step's draws."""
    graph, count = choices.problem.graph, len(choices)
    problem, chance = choices.numbered_by(graph.variable(CHOICE)), graph.constant(Fraction(1, count))
    lot = replace(choices.number, values=tuple(map(graph.constant, range(count))))
    drawn = replace(
        problem,
        disturbances=(lot, *problem.disturbances),
        laws={CHOICE: Finite(((chance, chance),) * count), **problem.laws},
    )
    return Knowledge(drawn)


class LotteryGame(Game):
    """A grid cannot replay a log. It takes each step's logged draws as a law: with seasons, but without memory."""

    def __init__(self, setting: Setting, utility: Utility | None) -> None:
        random, problem = random_system(setting.knowledge, utility), setting.knowledge.problem
        pooled = replace(random, draws=_as_laws(random.draws, None))
        super().__init__(problem, pooled, setting.sign, setting.watch)
        self.choices, self._logged = (
            len(problem.disturbances[0].values),
            random.draws_of(self.system.disturbances),
        )
        self.is_replayed = setting.knowledge.chances.replay is not None
        self.is_steady &= not self.is_replayed

    def draws_at(self, step: int) -> list[Draw]:
        return _as_laws(self._logged, step)


def _as_laws(draws: Sequence[Draw], step: int | None) -> list[Draw]:
    def law(own: Replayed) -> Staircase:
        column = slice(None) if step is None else min(step, own.low.shape[1] - 1)
        low, high = (np.sort(end[:, column], axis=None) for end in own)
        levels = np.arange(len(low) + 1) / len(low)
        return Staircase.of(low[0], high[-1], (levels[:-1], low), (levels[1:], high))

    return [{name: law(m) if isinstance(m, Replayed) else m for name, m in draw.items()} for draw in draws]
