"""A whole proof by backups."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import TypeVar

import numpy as np

from ..certificate.records import Backups, Facts, LawClaim
from ..control import advance, parallel
from ..laws.learned import Learned
from ..laws.named import Truncated
from ..laws.system import RandomSystem
from ..learning.knowledge import Knowledge
from ..numbers.ranges import Range
from ..step.denominators import Denominators
from ..step.splits import Formulas
from . import lanes
from .axes import MOST_CELLS, Axis, Grid, read_axes
from .hull import find_hull, whole_states
from .links import Linker, Links, Sources
from .means import Means, mean_at_the_start
from .outcomes import Outcomes
from .smoothing import Smoother, added_noises
from .utilities import UtilitySystem

Batch = TypeVar("Batch")


def attempts(proof: Backups) -> Iterator[Backups]:
    """The hints, and then halved cells: slopes are chosen discontinuously, so other rounding can fall short."""
    yield proof
    states, starts, disturbances = map(_halved, (proof.states, proof.starts, proof.disturbances))
    changed = (states != proof.states).any() or (disturbances != proof.disturbances).any()
    cells = math.prod(count + 2 for count in states[:, 1].tolist() if count)
    if changed and cells <= MOST_CELLS:
        yield replace(proof, states=states, starts=starts, disturbances=disturbances)


def _halved(axes: np.ndarray) -> np.ndarray:
    sloped = (axes[:, 1] > 0) & (axes[:, 3] == 0)
    return np.where(sloped[:, None], axes * [2, 2, 1, 1] - [0, 0, 1, 0], axes)


def prove_by_backups(knowledge: Knowledge, learned: Learned, claim: LawClaim, proof: Backups) -> Facts:
    if proof.utility:
        chain = Chain(UtilitySystem(knowledge, learned, claim.sign, proof.utility), 1, claim, proof)
    else:
        chain = Chain(RandomSystem(knowledge, learned), claim.sign, claim, proof)
    if proof.spacing is not None:
        return Facts(tails=chain.lanes(proof.spacing, proof.slack).tails(proof.spacing))
    mean = chain.mean()
    if not np.isfinite(mean):
        return Facts()
    if proof.utility is None:
        return Facts(mean=Fraction(mean))
    kind, threshold, _ = proof.utility
    if kind == "miss":
        return Facts(tails=[(threshold, Fraction(max(-mean, 0.0)))])
    return Facts(shortfall=(threshold, Fraction(mean)))


class Chain:
    """A random system on its axes."""

    def __init__(self, system: RandomSystem, sign: int, claim: LawClaim, proof: Backups) -> None:
        self.system, self.whole, states = system, whole_states(system), len(system.states)
        self.grid = Grid(read_axes(proof.states, self.whole))
        starts = dict(enumerate(read_axes(proof.starts, self.whole)))
        axes = dict(enumerate(read_axes(proof.disturbances, system.whole_variables[states:]), states))

        added = added_noises(system) if proof.smoothed else {}
        self.smoothers = [Smoother(self.grid, axes[i], *noise) for i, noise in added.items()]
        noise, late = (
            Range(system.noise.low.copy(), system.noise.high.copy()),
            np.zeros(len(system.variables), int),
        )
        for i, axis in axes.items():
            if i in added:
                noise.low[i - states] = noise.high[i - states] = 0.0
                axes[i] = Axis(0, 0, 0, 0)
            elif system.problem.lipschitz and system.declared[i].name.startswith("#position"):
                # Its pieces must share one Lipschitz range, so the step cuts it.
                late[i], axes[i] = (
                    min(max(-axis.exponent, 0), 12) * axis.sloped,
                    Axis(0, int(axis.sloped), 0, 0),
                )

        first = [draw for draw in system.draws if draw.variables[0] < states]
        later = [draw for draw in system.draws[len(first) :] if draw.variables[0] not in added]
        self.start, self.outcomes = (
            Outcomes(system, first, starts, system.start),
            Outcomes(system, later, axes, noise),
        )
        self.linker = Linker(system, claim.step, sign, self.grid, self.outcomes, late)

        smooth = [
            x.variables[0]
            for x in first
            if isinstance(x.law, Truncated) and x.law.precise and not x.law.whole
        ]
        self.first = Sources(
            self.start.boxes, self.start.drawn + self.start.picked, np.isin(range(states), smooth)
        )
        smooth = [smoother.state for smoother in self.smoothers]
        cells = self.grid.boxes(find_hull(system, claim.step, self.whole))
        self.later = Sources(cells, self.grid.sloped, np.isin(range(states), smooth))

    def _steps(self, prepare: Callable[[Links], Batch]) -> Iterator[tuple[int, Range, list[Batch]]]:
        """From the last to the first: the step, γᵏ, and its links. Neighbours with equal formulas share those."""
        system, horizon = self.system, self.system.horizon
        formulas = Formulas(system, system.stated + self.linker.formulas)
        phases = formulas.phases(len(system.variables), horizon)
        batches: list[Batch] = []
        for k in reversed(range(horizon)):
            if k == 0 or k >= horizon - 2 or phases[k] != phases[k + 1]:
                batches = []  # frees the old ones first
                batches = [prepare(links) for links in self.linker.links(k, self.later if k else self.first)]
            yield k, Range(*system.weight(1, k)), batches
            advance(1 / horizon)

    def mean(self) -> float:
        f = np.zeros((1 + len(self.grid.sloped), self.grid.size))
        for k, weight, batches in self._steps(lambda links: links):
            for smoother in self.smoothers if k < self.system.horizon - 1 else ():
                f = smoother(f)
            f = np.hstack(parallel(partial(Means(f).back_up, outcomes=self.outcomes, weight=weight), batches))
        return mean_at_the_start(f, np.concatenate([links.allowed for links in batches]), self.start)

    def lanes(self, spacing: Fraction, slack: float) -> lanes.Lanes:
        system = self.system
        d = Denominators(system, self.whole.astype(int).tolist()).of(system.resolve(system.stated[2]))
        multiples = system.discount == 1 and d > 0 and (1 / (d * spacing)).denominator == 1

        def back_up(
            backup: lanes.Backup, weight: Range, batch: tuple[lanes.Moves, np.ndarray]
        ) -> lanes.Lanes:
            return backup.back_up(
                batch[0], lanes.pays(batch[0].least, weight, spacing, multiples), self.outcomes
            )

        found: list[lanes.Lanes] = []
        for _, weight, batches in self._steps(lambda links: (lanes.moves_of(links), links.allowed)):
            found = parallel(partial(back_up, lanes.Backup(found, slack), weight), batches)
        box = np.flatnonzero(np.concatenate([allowed for _, allowed in batches]))
        nothing, none = np.zeros(len(box)), np.zeros(self.start.count, bool)
        moves = lanes.Moves(self.start.outcome[box], box, nothing, none, self.start.masses())
        return lanes.Backup(found, slack).back_up(moves, nothing, self.start)
