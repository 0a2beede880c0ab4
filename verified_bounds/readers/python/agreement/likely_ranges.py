"""Roughly where a law's draws fall, for a variable whose range has no end. It proves nothing."""

from collections.abc import Callable

import numpy as np

from verified_bounds.model.laws import ENDLESS, Banded, Named
from verified_bounds.model.problem import Problem, Variable

Value = Callable[[int], float]  # of a constant node
_SPREADS = 4  # standard deviations, or what is as rare in another family


def likely_range(problem: Problem, variable: Variable, value: Value) -> tuple[float, float]:
    """The variable's own ends, where it has them."""
    low, high, law = value(variable.low), value(variable.high), problem.laws.get(variable.name)
    no_low, no_high = low == -ENDLESS, high == ENDLESS
    if not (no_low or no_high) or not isinstance(law, Named | Banded):
        return low, high
    with np.errstate(over="ignore"):
        rough = _named(law, value) if isinstance(law, Named) else _banded(problem, variable, law, value)
    least, most = np.clip(rough, -1e150, 1e150).tolist()
    # The range may hold only a far tail.
    reach = (most - least) / (2 * _SPREADS) or abs(most) or 1.0
    low = min(least, (most if no_high else high) - reach) if no_low else low
    return low, max(most, low + reach) if no_high else high


def _named(law: Named, value: Value) -> tuple[float, float]:
    least, most = (
        {"shift": np.float64(0), "scale": np.float64(1)}
        | {key: np.float64(value(ends[side])) for key, ends in law.constants.items()}
        for side in (0, 1)
    )
    rare = _SPREADS**2 / 2  # −ln of a tail's mass
    match law.family:
        case "normal":
            return least["mean"] - _SPREADS * most["sd"], most["mean"] + _SPREADS * most["sd"]
        case "student_t":
            return least["shift"] - rare * most["scale"], most["shift"] + rare * most["scale"]
        case "lognormal":
            top = np.exp(most["mu"] + _SPREADS * most["sigma"])
        case "exponential":
            top = rare * most["mean"]
        case "weibull":
            top = rare ** (1 / least["shape"])
        case "gamma" | "poisson":
            mean = most["shape" if law.family == "gamma" else "mean"]
            top = mean + _SPREADS * np.sqrt(mean) + _SPREADS
        case _:
            top = most.get("n", 1.0)
    return least["shift"], most["shift"] + most["scale"] * top


def _banded(problem: Problem, variable: Variable, law: Banded, value: Value) -> tuple[float, float]:
    seen = [value(end) for _, ends in law.percentiles for end in ends]
    if law.learn is not None and problem.log is not None:
        column = problem.log.columns[variable.name][0]
        seen += [column.min(), column.max()]
    margin = (max(seen) / 2 - min(seen) / 2) or abs(seen[0]) or 1.0
    return min(seen) - margin, max(seen) + margin
