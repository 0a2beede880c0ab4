"""The linear rule."""

from typing import NamedTuple

import numpy as np

from ..numbers.forms import CENTRE, ERROR, HEAD
from ..numbers.ranges import TINY, UNIT, Range, where
from . import blocks
from .enclosures import Formulas
from .exponential import respond
from .paths import Attempt, Path, scales, strictly_inside
from .taylor import SHORT

TRIES = 4  # of a box, for one length of sub-step


class Effort(NamedTuple):
    """How far sub-steps are halved. Any would be sound."""

    ease: float  # a factor on the tolerances
    finest: float  # at this length, one is no longer halved for its drift
    enough: float  # at this length, any that is proved is taken


class Linearised(NamedTuple):
    """h times the rates are A·d + w + H·p, in the range `speed`. Members are the last axis."""

    a: np.ndarray  # column, row
    w: np.ndarray  # term, row
    pushes: np.ndarray  # column, row: H, with a column for each rate's own error too
    e: np.ndarray  # about Σ|Hⱼ|. This and the next only judge a sub-step
    free: np.ndarray  # the part of e that varies freely
    speed: Range


def _linearise(rates: Formulas, x: np.ndarray, held: np.ndarray, h: np.ndarray, box: Range) -> Linearised:
    rows, n = x.shape[:2]
    d = blocks.named(box, rows - HEAD, rows - HEAD + n)
    middle, radius = (part[:, None] for part in box.ball())  # as in d
    y = rates.forms(blocks.add(blocks.widened(x, rows + n), d), held)
    terms = y[CENTRE:] * h  # exact but for underflow, as h is a power of 2
    w, slopes, shared = np.split(terms, [rows - CENTRE, rows - CENTRE + n])
    a, free = slopes / radius, np.abs(shared[: rates.free]).sum(axis=0)
    w[0] -= (a * middle).sum(axis=0)
    sizes = (np.abs(a) + TINY) * (np.abs(middle) + radius)
    rounding = (n + 4) * UNIT * (sizes.sum(axis=0) + np.abs(w[0]))
    own = (y[ERROR] * h + rounding + TINY) * (1 + 2 * (len(y) + 4) * UNIT)
    pushes = np.concatenate([shared, np.eye(n)[..., None] * own])
    return Linearised(a, w, pushes, own + np.abs(shared).sum(axis=0), free, blocks.span(y) * h)


def _path(x: np.ndarray, rates: Linearised, wanted: np.ndarray) -> tuple[Path, Range, np.ndarray, np.ndarray]:
    """The path, and a range of its displacements. Then, to judge it by, the effect of a part of e, and |Φ|·e."""
    total, moved, bend, gain, drift = respond(rates.a.T, rates.w.T, rates.pushes.T)
    error = moved.radius.sum(axis=-1).T * (1 + 2 * len(x) * UNIT)
    chord = blocks.rounded(np.full((2, *error.shape), np.inf), moved.middle.T, error)
    bend, drift = np.array([-bend[0].T, bend[1].T]), drift.T
    reach = blocks.span(np.maximum(chord, 0.0)) + Range(*bend) + Range(-drift, drift)
    path = Path(np.array([x, chord]), bend, drift, np.array([rates.speed.low, rates.speed.high]))
    effect, steady = ((np.abs(m.T) * e[:, None]).sum(axis=0) for m, e in ((gain, wanted), (total, rates.e)))
    return path, reach, effect * np.fmin(drift / steady, 1.0), steady


def linear(
    rates: Formulas, x: np.ndarray, held: np.ndarray, h: np.ndarray, effort: Effort, watched: np.ndarray
) -> Attempt:
    """`watched` says which values of each member matter within the sub-step, and not only at its end."""
    # A first look, with hardly any displacement, says how far to look and which errors no sub-step avoids.
    near = 1e-9 * blocks.span(x).magnitude() + 1e-100
    box = Range(-near, near)
    still = _linearise(rates, x, held, h, box)
    first, reach, _, _ = _path(x, still, still.e)
    # At a jump, so small a box may make A too large to follow. The rates' range still says how far to look.
    most = still.speed.hull(Range(0.0, 0.0))
    reach = where(np.isfinite(reach.magnitude()), reach.cut(most), most)
    radius, size = scales(x, reach * (1 / np.maximum(h, SHORT)))  # a fast rate does not last
    allowed = effort.ease * np.maximum(h, SHORT) * (5e-4 * radius + 5e-7 * size)
    proved = np.zeros(len(h), bool)
    for attempt in range(TRIES):
        room = 0.1 * 2**attempt * (reach.high - reach.low) + 1e-9 * h * size
        wider = reach + Range(-room, room)
        box = where(proved | ~np.isfinite(wider.magnitude()), box, wider)
        found = _linearise(rates, x, held, h, box)
        avoidable = np.maximum(found.e - 1.2 * still.e + 0.19 * still.free, 0.0)
        path, reach, effect, steady = _path(x, found, avoidable)
        # Neither bound on the displacement fails before the solution leaves the box.
        reach = reach.cut(found.speed.hull(Range(0.0, 0.0)))
        proved = strictly_inside(reach, box)
        strain = np.where(h > effort.enough, (effect / allowed).max(axis=0), 0.0)
        if (proved | ~(strain <= 1)).all():
            break
    # Shorter sub-steps also bend less, and lose less by a box around errors that turn.
    bent = watched * (path.bend[1] - path.bend[0]) / (0.01 * radius + 0.005 * reach.magnitude() + 2e-6 * size)
    turned = (path.drift - steady) / (0.02 * steady + allowed / 8)
    # Across a jump e hardly depends on the box, but the pull towards the jump does.
    slid = np.fmax((h > SHORT / 2) * (path.drift - first.drift) / (0.25 * first.drift + allowed), 0.0)
    grown = path.drift / (0.25 * radius + allowed)
    drifted = (h > effort.finest) * np.maximum(turned, grown)
    strains = np.max([(h > SHORT) * bent, drifted, slid], axis=0)
    return Attempt(path, proved, np.maximum(strain, strains.max(axis=0)), np.isnan(still.e.sum(axis=0)))
