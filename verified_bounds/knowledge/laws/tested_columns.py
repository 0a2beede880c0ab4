"""Holds a stated law against the logged column of its disturbance. The column proves nothing."""

from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np

from verified_bounds.errors import InputError
from verified_bounds.knowledge.laws.bands import logged_band
from verified_bounds.knowledge.laws.staircase import Staircase
from verified_bounds.model.logs.log import Log
from verified_bounds.model.screening.rarity import resolution_of

if TYPE_CHECKING:
    from verified_bounds.knowledge.laws.named import NamedLaw

_EDGES = 129


def require_fit(name: str, law: "NamedLaw | Staircase", log: Log, false_alarm: Fraction) -> None:
    """Each value may have been rounded, and each excluded row may have lain anywhere."""
    low, high = log.columns[name]
    blur, lost = resolution_of(low), sum(e.count for e in log.exclusions)
    logged = logged_band((low - blur, high + blur), int(log.counted.sum()), lost, false_alarm, adaptive=True)
    if not isinstance(law, Staircase):
        edges = np.quantile(low, np.linspace(0, 1, _EDGES))
        law = law.staircase(np.union1d(edges - 1.01 * blur, edges + 1.01 * blur))
    if (law & logged).crossing() is not None:
        quartiles = ", ".join(f"{value:.4g}" for value in np.quantile(low, [0.25, 0.5, 0.75]))
        raise InputError(
            f"the log refutes the law of {name}: its column has the quartiles {quartiles}. "
            'Correct the law, or write `learn = "steps"` to take it from the log.'
        )
