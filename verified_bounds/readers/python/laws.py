"""A law that is given in Python, as the table that a problem file would hold."""

import math
import sys
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from verified_bounds.errors import InputError
from verified_bounds.model.numerals import numeral
from verified_bounds.model.spelling import quoted

# Each SciPy name with its family, and the family's constants for SciPy's shapes, in order.
_SHAPED = {
    "gamma": ("gamma", ["shape"]),
    "beta": ("beta", ["a", "b"]),
    "weibull_min": ("weibull", ["shape"]),
    "t": ("student_t", ["df"]),
    "poisson": ("poisson", ["mean"]),
    "binom": ("binomial", ["n", "p"]),
}
_NAMES = ("norm", "truncnorm", "uniform", "triang", "lognorm", "expon", "bernoulli", *_SHAPED)


def law_table(value: Any, where: str) -> Any:
    """Anything that is not a law is returned as it is."""
    if _is_from_scipy(value):
        return _frozen_table(value, where)
    if not isinstance(value, Mapping):
        return value
    table = {key: entry for key, entry in value.items() if entry is not None}
    if _is_from_scipy(table.get("law")):
        own = _frozen_table(table.pop("law"), where)
        if extra := [key for key in table if key != "range" or key in own]:
            raise InputError(
                f"{where}: {quoted(extra[0])} cannot go with this SciPy law; keep one of the two"
            )
        table |= own
    if "probabilities" in table and isinstance(table.get("values"), range):
        table["values"] = list(table["values"])
    if isinstance(chances := table.get("probabilities"), list | tuple):
        decimals = [Decimal(str(own)) for own in chances if isinstance(own, float)]
        if len(decimals) == len(chances) and sum(decimals) == 1:  # as their doubles rarely do
            table["probabilities"] = decimals
    if isinstance(stated := table.get("percentiles"), Mapping):
        # A key is a label, so 99.9 is that decimal and not the nearest double.
        table["percentiles"] = {str(key): ends for key, ends in stated.items()}
        if len(table["percentiles"]) < len(stated):
            raise InputError(f"{where}.percentiles: a percent is given twice; remove one")
    return table


def _is_from_scipy(value: Any) -> bool:
    return any(cls.__module__.startswith("scipy.stats") for cls in type(value).__mro__)


def _frozen_table(frozen: Any, where: str) -> dict[str, Any]:
    family = getattr(frozen, "dist", None)
    name = getattr(family, "name", "")
    if name not in _NAMES or type(family) is not type(getattr(sys.modules["scipy.stats"], name)):
        raise InputError(
            f"{where}: expected a frozen SciPy law, as in stats.norm(0, 1), of {', '.join(_NAMES)}; "
            "state any other by its `percentiles`, or by `values` and `probabilities`"
        )
    keys = [*str(frozen.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = {"loc": 0, "scale": 1} | dict(zip(keys, frozen.args, strict=False)) | frozen.kwds
    *shapes, loc, scale = (
        _exact(given[key], f"{where}: `{key}` of {name}", name == "truncnorm" and key in ("a", "b"))
        for key in keys
    )
    if scale <= 0:
        raise InputError(f"{where}: `scale` of {name} must be above 0")
    if loc and name in ("poisson", "binom", "bernoulli"):
        raise InputError(f"{where}: a {name} law cannot have a `loc`; add that in the formulas that read it")
    table = _constants(name, shapes, loc, scale)
    defaults = {"shift": 0, "scale": 1}
    return {key: _written(value) for key, value in table.items() if defaults.get(key) != value}


def _constants(
    name: str, shapes: list[Any], loc: Fraction | float, scale: Fraction | float
) -> dict[str, Any]:
    match name:
        case "norm":
            return {"law": "normal", "mean": loc, "sd": scale}
        case "truncnorm":
            return {"law": "normal", "mean": loc, "sd": scale, "range": [loc + z * scale for z in shapes]}
        case "uniform":
            return {"law": "uniform", "range": [loc, loc + scale]}
        case "triang":
            return {"law": "triangular", "mode": loc + shapes[0] * scale, "range": [loc, loc + scale]}
        case "lognorm":
            mu = 0 if scale == 1 else f"log({_written(scale)})"
            return {"law": "lognormal", "mu": mu, "sigma": shapes[0], "shift": loc}
        case "bernoulli":
            return {"law": "binomial", "n": 1, "p": shapes[0]}
        case "expon":
            return {"law": "exponential", "mean": scale, "shift": loc}
    family, keys = _SHAPED[name]
    return {"law": family, **dict(zip(keys, shapes, strict=True)), "scale": scale, "shift": loc}


def _exact(value: Any, what: str, may_be_infinite: bool) -> Fraction | float:
    """A float only where it is infinite."""
    value = np.asarray(value).tolist()
    if not isinstance(value, int | float | Fraction | Decimal) or value != value:
        raise InputError(f"{what} must be one number")
    if value not in (-math.inf, math.inf):
        return Fraction(value)
    if not may_be_infinite:
        raise InputError(f"{what} must be finite")
    return float(value)


def _written(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_written, value))
    return numeral(value) if isinstance(value, Fraction) else value
