"""The logged draws of one learned entry, regime by regime, and the tests of their premises."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import InputError
from verified_bounds.knowledge.learned.entry import enclose_finitely, name_of
from verified_bounds.knowledge.learned.ridge import learn_linear_mean, mean_band
from verified_bounds.knowledge.learned.tolerance import regime_name, regime_rows
from verified_bounds.knowledge.odds import transitions
from verified_bounds.knowledge.statistics import dependence
from verified_bounds.knowledge.statistics.association import grades
from verified_bounds.knowledge.statistics.locality import Tails
from verified_bounds.model.logs.log import Key
from verified_bounds.model.problem import LinearMean, Measured, Noise
from verified_bounds.model.regimes import formulas_of, grid, is_adaptive
from verified_bounds.model.rows import Ends, Rows, is_readable


class Group(NamedTuple):
    name: str
    members: Ints  # surely its own, and counted
    doubtful: Ints
    outside: int  # further samples, which were excluded by their outcome


@dataclass(frozen=True, eq=False)
class Samples:
    """A step's outcome is a value in `base` plus a draw. Each row's draw lies in `draws`."""

    noise: Noise
    rows: Rows
    base: Mapping[str, tuple[int, int]]  # a centre and a radius
    draws: Mapping[str, Ends]
    keys: tuple[int, ...] = ()
    groups: Mapping[Key, Group] = field(default_factory=dict)
    adaptive: bool = False
    outside: int = 0

    @property
    def draws_in_a_run(self) -> int:
        problem = self.rows.problem
        if not isinstance(self.noise, Measured):
            return transitions(problem)
        return problem.horizon if any(v.name == self.noise.name for v in problem.disturbances) else 1

    def middles(self, name: str, rows: Ints) -> Floats:
        """For tests, from which the draws' enclosures would hide much."""
        low, high = (end[rows] for end in self.draws[name])
        middles = low / 2 + high / 2
        return (
            _gathered(middles, np.median(high - low)) if isinstance(self.noise.mean, LinearMean) else middles
        )

    def graded(self, name: str) -> Floats:
        """By row of the log: the draw's grade within its regime, or NaN."""
        found = np.full(len(self.rows.log), np.nan)
        for group in self.groups.values():
            found[self.rows.indices[group.members]] = grades(self.middles(name, group.members))
        return found

    def tested(self, false_alarm: Fraction) -> Tails:
        """Raises `InputError` if the draws of a regime are clearly not independent, or not of one law."""
        noise, rarity = self.noise, np.ones(len(self.rows))
        for name, members, _, _ in self.groups.values():
            own = [(low[members], high[members]) for low, high in self.draws.values()]
            if isinstance(noise.mean, LinearMean):
                noise, own = replace(noise, mean=None), [(self.middles(s, members),) * 2 for s in self.draws]
            rows = self.rows.take(members)
            if objection := dependence.objection(name, noise, rows, own, false_alarm / len(self.groups)):
                raise InputError(objection)
            rarity[members], noise = dependence.rarity(noise, rows, own), self.noise
        return Tails(name_of(noise), self.rows, rarity, dependence.BY_REGIMES)


def _gathered(values: Floats, width: float) -> Floats:
    """A fit's error splits ties by the state. So values stay apart only across the widest gap in each `width`."""
    order = np.argsort(values)
    ordered, gaps = values[order], np.diff(values[order])
    stretch = np.unique(np.floor(ordered / (width or 1e-300)), return_inverse=True)[1]
    widest = np.zeros(stretch[-1] + 1)
    widest[[0, -1]] = np.inf
    for side in (stretch[:-1], stretch[1:]):
        np.maximum.at(widest, side, gaps)
    is_first = np.append(True, gaps >= np.minimum(widest[stretch[:-1]], widest[stretch[1:]]))
    return ordered[is_first][np.cumsum(is_first) - 1][np.argsort(order)]


def is_plain(rows: Rows, noise: Noise) -> bool:
    """Whether its draws are the same whatever a run does, so that they can be replayed."""
    return noise.mean is None and noise.by is None and rows.problem.graph.value(noise.when) == 1


def samples_of(rows: Rows, noise: Noise, place: int, risk: Fraction, false_alarm: Fraction) -> Samples:
    """`risk` is for the fit of a linear mean. Without a fit there are no groups."""
    graph, outside = rows.problem.graph, rows.log.samples_outside(place)
    if not is_readable(graph, formulas_of(noise)):
        raise InputError(
            f"{name_of(noise)} uses a network, which cannot be read at logged rows; use formulas"
        )
    rows, (keys, blur) = rows.stepped(formulas_of(noise)), grid(graph, noise)
    base: Mapping[str, tuple[int, int]] = {name: (node, blur) for name, node in noise.around.items()}
    if isinstance(noise.mean, LinearMean):
        alpha = Fraction(1, 1 if noise.mean.bounded else 2)  # of a box that is not used
        fit = learn_linear_mean(rows, noise, noise.mean, outside.total(), alpha, risk, false_alarm)
        if fit.objection:
            raise InputError(fit.objection)
        if fit.source is None:
            return Samples(noise, rows, {}, {})
        base = mean_band(rows, noise, noise.mean, risk)
    surely, possibly = rows.holds(noise.when)
    rows, draws = rows.take(possibly), {}
    for name, (centre, radius) in base.items():
        residual = graph.add(Op.SUB, graph.variable(noise.outcome(name)), centre)
        ends = [graph.add(op, residual, radius) for op in (Op.SUB, Op.ADD)]
        (low, _), (_, high) = enclose_finitely(rows, ends, noise)
        draws[name] = low, high
    groups = {
        key: Group(regime_name(noise, key), members, doubtful, sum(outside[k] for k in {(), key}))
        for key, members, doubtful in regime_rows(rows, noise, keys, surely[possibly] & rows.counted)
    }
    adaptive = is_adaptive(rows.problem, [noise.when, *keys])
    return Samples(noise, rows, base, draws, keys, groups, adaptive, outside.total())
