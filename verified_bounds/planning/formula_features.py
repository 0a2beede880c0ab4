"""Features written in the problem file's own language, so that a policy learned on them can be certified."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.errors import InputError
from verified_bounds.model.evaluation.exact import NoValue, enclose
from verified_bounds.model.graph import Graph
from verified_bounds.model.language.formula import parse_formula
from verified_bounds.planning.features import check_count, numbers


class FormulaFeatures:
    """Formulas of the states, with separate weights for each of the `choices` actions.

    `states` names the entries of an observation, in order. Action a's features are the formulas' values in
    block a, and zero in the other blocks.
    """

    def __init__(self, formulas: Sequence[str], states: Sequence[str], choices: int) -> None:
        check_count("choices", choices)
        for name, texts in (("formulas", formulas), ("states", states)):
            if isinstance(texts, str) or not len(texts) or not all(isinstance(text, str) for text in texts):
                raise InputError(f"{name} is {texts!r}. Give a list of at least one string.")
        self.formulas, self.states, self.choices = tuple(formulas), tuple(states), choices
        self.graph = Graph()
        names = {name: self.graph.variable(name) for name in states}
        self.nodes = [parse_formula(self.graph, text, names, f"feature {text!r}") for text in formulas]

    def __call__(self, states: ArrayLike) -> Floats:
        points = numbers(states, "the states")
        points = points.reshape(len(points), -1)
        if points.shape[1] != len(self.states) or not np.isfinite(points).all():
            raise InputError(
                f"a state must be one finite number for each of {', '.join(self.states)}, but the states are "
                f"{points}. Name every entry of an observation, in order."
            )
        values = np.array([self._at(point) for point in points])
        return np.einsum("ab,sk->sabk", np.eye(self.choices), values).reshape(len(points), self.choices, -1)

    def _at(self, point: Floats) -> list[float]:
        inputs = dict(zip(self.states, map(Fraction, point), strict=True))
        try:
            return [float(enclose(self.graph, node, inputs)[0]) for node in self.nodes]
        except NoValue as error:
            raise InputError(
                f"a feature has no value at state {point}: {error}. Define every feature at every state."
            ) from None
