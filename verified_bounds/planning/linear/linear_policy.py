"""The policies that least-squares value iteration learns."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from flint import arb, arb_mat, ctx, fmpq
from numpy.typing import ArrayLike, NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.model.evaluation.exact import Point
from verified_bounds.planning.features import FeatureMap, features_at, numbers
from verified_bounds.planning.formula_features import FormulaFeatures

_ROUNDING = 2.0**-50  # for each feature: more than doubles lose of a value's terms
_BITS = 512


@dataclass(frozen=True, eq=False)
class LinearPolicy:
    """Takes the first action with the largest clip(φ·w + β·‖Mφ‖, 0, steps left).

    Each step has its own w, β and M, the rows of `weights`, `bonuses` and `roots`. MᵀM is Λ⁻¹.
    On `FormulaFeatures`, a choice that rounding could sway is made over the real numbers, as the exported copy
    makes it. Otherwise the certificate would be about another policy.
    """

    features: FeatureMap
    actions: NDArray[Any]  # what each action index stands for
    weights: Floats
    bonuses: Floats
    roots: Floats

    @property
    def horizon(self) -> int:
        return len(self.weights)

    def __call__(self, step: int, states: ArrayLike) -> Ints:
        """The index of the action taken in each state."""
        return self.decide(step, states)[1]

    def decide(self, step: int, states: ArrayLike) -> tuple[Floats, Ints]:
        """The value of each state and action, with rewards rescaled to [0, 1], and the actions taken."""
        features = features_at(self.features, states, (len(self.actions), self.weights.shape[1]))
        unclipped = self._unclipped(step, features)
        values = np.clip(unclipped, 0, self.horizon - step)
        chosen = values.argmax(axis=1)
        if isinstance(self.features, FormulaFeatures):
            points = numbers(states, "the states").reshape(len(chosen), -1)
            for row in np.flatnonzero(self._is_close(step, features, unclipped, chosen)):
                chosen[row] = self._exact_choice(step, _blocks(self.features, points[row]))
        return values, chosen

    def _unclipped(self, step: int, features: Floats) -> Floats:
        widths = np.linalg.norm(features @ self.roots[step].T, axis=-1)
        return features @ self.weights[step] + self.bonuses[step] * widths

    def _is_close(self, step: int, features: Floats, unclipped: Floats, chosen: Ints) -> Any:
        widths = np.linalg.norm(abs(features) @ abs(self.roots[step]).T, axis=-1)
        terms = abs(features) @ abs(self.weights[step]) + abs(self.bonuses[step]) * widths
        error = _ROUNDING * (features.shape[-1] + 2) * terms
        low, high = np.clip([unclipped - error, unclipped + error], 0, self.horizon - step)
        places, chosen = np.arange(len(self.actions)), chosen[:, None]
        least = np.take_along_axis(low, chosen, axis=1)
        return ((places < chosen) & (high >= least) | (places > chosen) & (high > least)).any(axis=1)

    def _exact_choice(self, step: int, blocks: list[list[Any]]) -> int:
        """The first action that no other provably beats."""
        with ctx.workprec(_BITS):
            features = arb_mat(blocks)
            means = (features * arb_mat(self.weights[step, :, None].tolist())).entries()
            spreads = (features * arb_mat(self.roots[step].T.tolist())).tolist()
            widths = [sum((x * x for x in row), arb(0)).nonnegative_part().sqrt() for row in spreads]
            values = [
                (mean + arb(self.bonuses[step]) * width).max(0).min(self.horizon - step)
                for mean, width in zip(means, widths, strict=True)
            ]
            return next(i for i, value in enumerate(values) if not any(other > value for other in values))


def _blocks(features: FormulaFeatures, state: Floats) -> list[list[Any]]:
    """Each action's features, as balls."""
    nodes = features.nodes
    point = Point(features.graph, dict(zip(features.states, map(Fraction, state), strict=True)))
    with ctx.workprec(_BITS):
        ends = ([arb(fmpq(*end.as_integer_ratio())) for end in point.enclose(node)] for node in nodes)
        balls, zeros = [low.union(high) for low, high in ends], [arb(0)] * len(nodes)
    return [zeros * i + balls + zeros * (features.choices - 1 - i) for i in range(features.choices)]
