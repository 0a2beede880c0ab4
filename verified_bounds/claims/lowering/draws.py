"""The pass that says which of a system's variables are drawn, and from what. See docs/certificate-laws.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.ops import Op
from verified_bounds.claims.lowering.draft import Draft
from verified_bounds.claims.lowering.finite_laws import index_at
from verified_bounds.claims.lowering.temporal.flow import integrate_rates
from verified_bounds.claims.lowering.variables import index_of, settle_step
from verified_bounds.knowledge.laws.bands import Bands
from verified_bounds.knowledge.laws.chances import Chances
from verified_bounds.knowledge.laws.samples import Samples
from verified_bounds.knowledge.laws.staircase import Staircase
from verified_bounds.model.laws import Ends, Finite
from verified_bounds.model.problem import Measured, Variable
from verified_bounds.model.regimes import by_regime

if TYPE_CHECKING:
    from verified_bounds.knowledge.laws.named import NamedLaw


class Masses(NamedTuple):
    """The law of an index: nodes between which each probability lies."""

    ends: Sequence[Ends]


class Replayed(NamedTuple):
    low: Floats  # [run, step]
    high: Floats


class Level:
    """Uniform on [0, 1]."""


Marginal: TypeAlias = "Staircase | NamedLaw | Masses | Replayed | Level"
# Variables that one random level settles. If there are several, a step depends on just one of them.
Draw: TypeAlias = Mapping[str, Marginal]


@dataclass
class Drawing:
    """Takes the place of `settle_step`. With `by_levels`, no marginal reads the state."""

    chances: Chances
    by_levels: bool

    def __post_init__(self) -> None:
        self.draws: list[Draw] = []  # none depends on a later one

    def __call__(self, draft: Draft) -> None:
        problem, self._draft = draft.problem, draft
        self._bands = {
            bands.samples.noise.name: bands for bands in self.chances.bands if _is_column(bands.samples)
        }
        replay = self.chances.replay
        replayed = list(zip(replay.entries, replay.draws, strict=True)) if replay else []
        self._replayed = {name: Replayed(*e[name]) for s, e in replayed if _is_column(s) for name in e}
        for variable in problem.states + problem.parameters:
            self._draw(variable)
        settle_step(draft, self._draw)
        integrate_rates(draft)
        for bands in self.chances.bands:
            for state in () if _is_column(bands.samples) else sorted(bands.stated):
                name = f"#noise {problem.noises.index(bands.samples.noise)} of {state}"
                self._add_to(bands.samples, state, name, self._banded(bands, state, name, None))
        for samples, ends in replayed:
            for state in () if _is_column(samples) else sorted(ends):
                name = f"#noise {problem.noises.index(samples.noise)} of {state}"
                self.draws.append({name: Replayed(*ends[state])})
                self._add_to(samples, state, name, self._declared(name, -np.inf, np.inf))

    def _draw(self, variable: Variable) -> int | None:
        """Returns the variable's index or value, if that is not the plain one."""
        draft, name = self._draft, variable.name
        if isinstance(law := draft.problem.laws.get(name), Finite):
            masses = [(draft.copy(low), draft.copy(high)) for low, high in law.probabilities]
            if self.by_levels and draft.graph.reads(*(end for ends in masses for end in ends)):
                self.draws.append({f"#level of {name}": Level()})
                level = self._declared(f"#level of {name}", 0.0, 1.0)
                return index_at(draft.graph, level, draft.graph.variable(index_of(name)), masses)
            self.draws.append({index_of(name): Masses(masses)})
        elif name in self._bands:
            return self._banded(self._bands[name], name, name, variable)
        elif law is not None:
            self.draws.append({name: self._replayed.get(name) or self.chances.stated[name]})
        return None

    def _banded(self, bands: Bands, key: str, name: str, own: Variable | None) -> int:
        """Each regime has a variable. The one called `name` serves where the log has no rows."""
        graph, keys = self._draft.graph, bands.samples.keys
        joined = {regime: bands.joined(regime, key) for regime in sorted(bands.logged)}
        rest = bands.stated[key] if keys else joined.pop((), bands.stated[key])
        draw, regimes = {name: rest}, {}
        value = graph.variable(name) if own else self._declared(name, rest.low, rest.high)
        for regime, band in joined.items():
            draw[helper := f"#{name} in {regime}"] = band
            regimes[regime] = self._declared(helper, band.low, band.high, own is not None and own.whole)
        self.draws.append(draw)
        return by_regime(graph, tuple(map(self._draft.copy, keys)), regimes, value) if regimes else value

    def _declared(self, name: str, low: float, high: float, whole: bool = False) -> int:
        graph = self._draft.graph
        ends = (
            graph.constant(Fraction(low)) if low > -np.inf else graph.add(Op.BOTTOM),
            graph.constant(Fraction(high)) if high < np.inf else graph.add(Op.NEG, graph.add(Op.BOTTOM)),
        )
        self._draft.disturbances.append(Variable(name, *ends, whole))
        return graph.variable(name)

    def _add_to(self, samples: Samples, state: str, name: str, noise: int) -> None:
        draft, graph = self._draft, self._draft.graph
        value, radius = map(draft.copy, samples.base[state])
        if samples.noise.mean is not None:
            position = self._declared(f"#position of {name}", -1.0, 1.0)
            value = graph.add(Op.ADD, value, graph.add(Op.MUL, position, radius))
        drawn = draft.copy(samples.noise.when), graph.add(Op.ADD, value, noise)
        draft.drawn.setdefault(state, []).append(drawn)


def _is_column(samples: Samples) -> bool:
    return isinstance(samples.noise, Measured)
