"""Refuses laws that contradict the rest of the problem in a state that rough runs reach."""

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.errors import InputError
from verified_bounds.model.laws import Finite
from verified_bounds.proof.objective import Objective

_ROUNDING, _CLIPPED = 1e-9, 1e-6


class Consistency:
    """`nodes` are those of the system that it needs to see."""

    def __init__(self, objective: Objective, has_adversary: bool) -> None:
        problem, system = objective.problem, objective.system
        assert system.origins is not None
        copies, self._states = system.origins.copies, [state.name for state in system.states]
        laws = {name: law.probabilities for name, law in problem.laws.items() if isinstance(law, Finite)}
        ends = {name: [end for pair in own for end in pair] for name, own in laws.items()}
        self._masses = {
            name: [copies[n] for n in own] for name, own in ends.items() if problem.graph.reads(*own)
        }
        # An adversary's choice may be ruled out by a range. A draw cannot be.
        may_clip = system.genuine is not None and not has_adversary and not problem.noises
        self._formulas = {
            s: copies[low] for s, (low, high) in problem.equations.items() if may_clip and low == high
        }
        self.nodes = [*(node for own in self._masses.values() for node in own), *self._formulas.values()]

    def require(self, reached: Floats, seen: Floats) -> None:
        """As [run, step, next state], and [run, step, node]."""
        for name, nodes in self._masses.items():
            _require_a_law(name, seen[..., : len(nodes)])
            seen = seen[..., len(nodes) :]
        for column, state in enumerate(self._formulas):
            stated, kept = seen[..., column], reached[..., self._states.index(state)]
            if (is_clipped := np.abs(stated - kept) > _CLIPPED * (1 + np.abs(kept))).any():
                raise InputError(
                    f"[next] {state} reaches {stated[is_clipped][0]:.6g} under the laws, which a sure range rules out. "
                    "Truncate the law with `range`, write clip(…) in the formula, or widen that range."
                )


def _require_a_law(name: str, ends: Floats) -> None:
    ends = ends.reshape(-1, ends.shape[-1])
    low, high = ends[:, 0::2], ends[:, 1::2]
    is_outside = (high < -_ROUNDING) | (low > high + _ROUNDING)
    is_unbalanced = (np.maximum(low, 0).sum(axis=1) > 1 + _ROUNDING) | (high.sum(axis=1) < 1 - _ROUNDING)
    if (is_faulty := is_outside.any(axis=1) | is_unbalanced).any():
        at = int(is_faulty.argmax())
        shown = (
            f"{a:.6g}" if a == b else f"[{a:.6g}, {b:.6g}]" for a, b in zip(low[at], high[at], strict=True)
        )
        raise InputError(
            f"[disturbance] {name}: in a state that a run reaches, the probabilities are {', '.join(shown)}, which "
            + ("are not all between 0 and 1" if is_outside[at].any() else "cannot sum to 1")
        )
