"""Taylor's rule."""

import numpy as np

from ..numbers.forms import ERROR, HEAD, ends_of
from ..numbers.ranges import Range
from . import blocks
from .paths import Attempt, Path, scales
from .series import Recurrences, Series

MOST_ORDER = 16
SHORT = 1 / 32


def _reach(coefficients: list[np.ndarray]) -> Range:
    """Holds Σ cₖuᵏ, from k = 1, for all u in [0, 1]."""
    ends = np.maximum([c[:2] for c in coefficients], 0.0).sum(axis=0)
    return blocks.span(ends * (1 + 2.0**-40))


def taylor(
    recurrences: Recurrences, x: np.ndarray, held: np.ndarray, h: np.ndarray, ease: float
) -> tuple[Attempt | None, np.ndarray]:
    """An attempt, unless it is hopeless; and the members for which the linear rule is worth trying if it fails."""
    series = Series(recurrences, x, held, h)
    c = series.solution
    sizes = [blocks.span(series.extend()).magnitude().max(axis=0) for _ in range(3)]
    pace = np.sqrt(6 * sizes[2] / (sizes[0] + sizes[1] + 1e-100))  # about h times the fastest eigenvalue
    hopeful, unsuited = pace < 6, ~(pace < np.maximum(2 * h / SHORT, 6)) | (h <= SHORT)
    if not hopeful.any():
        return None, unsuited
    while len(c) < 9 and (hopeful & (_excess(c) > 1)).any():
        series.extend()
    reach = _reach(c[1:])
    radius, size = scales(x, reach)
    floor = ease * (3e-7 * h * radius + 1e-13 * size)
    room = 0.05 * (reach.high - reach.low) + 4 * floor
    box = blocks.span(x) + reach + Range(-room, room)
    usable = np.isfinite(box.magnitude())
    box = Range(np.where(usable, box.low, 0.0), np.where(usable, box.high, 0.0))

    over_box = Series(recurrences, blocks.flat(box, 0), blocks.flat(blocks.span(held), 0), h)
    over_box.extend()
    history = [np.inf, np.inf, np.inf]
    for p in range(2, MOST_ORDER + 1):  # only from 2 on does a remainder show that the rates are smooth
        if len(c) < p:
            series.extend()
        rest = blocks.span(over_box.extend())
        errors = [term[ERROR] for term in c[1:p]]
        allowed = np.minimum(0.03 * sum(errors) + floor, room / 2)
        history.append(excess := ((rest.high - rest.low) / (2 * allowed)).max(axis=0))
        if not (hopeful & (excess > 1) & ((excess < history[-3] / 2) | (p < 7))).any():
            break
    c = [*c[:p], blocks.flat(rest, len(x) - HEAD)]
    swept = blocks.span(x) + _reach(c[1:])
    proved = ((box.low < swept.low) & (swept.high < box.high)).all(axis=0)

    # Errors of high orders are an artefact of a long sub-step.
    shares = [(error / (radius + (c[1][0] + c[1][1]) / 2 + 1e-6 * size)).sum(axis=0) for error in errors]
    late = sum(shares[2:]) / (0.25 * sum(shares[:2]) + 1e-5 * ease * h)
    strain = np.where(excess <= 1, np.maximum(late, p / 24), np.inf)
    speed, none = ends_of(blocks.span(over_box.rates) * h), np.zeros((2, *size.shape))
    speed[0] *= -1
    return Attempt(Path(np.array(c), none, none[0], speed), proved, strain), unsuited


def _excess(c: list[np.ndarray]) -> np.ndarray:
    """Above 1 where the last coefficient still matters to the box."""
    reach = _reach(c[1:])
    return (blocks.span(c[-1]).magnitude() / (0.03 * (reach.high - reach.low) + 1e-100)).max(axis=0)
