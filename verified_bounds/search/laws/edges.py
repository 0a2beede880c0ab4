"""Where to cut a named law."""

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.knowledge.laws.named import NamedLaw
from verified_bounds.knowledge.laws.staircase import Staircase
from verified_bounds.proof.watch import Watch

_FARTHEST = 1e150
_NEGLIGIBLE = 2.0**-48
_EDGE_SECONDS = 2e-5


def central_range(law: NamedLaw | Staircase, tail: float) -> tuple[float, float]:
    """Roughly the least range with at most `tail` of the mass on either side. It may be endless."""
    if isinstance(law, Staircase):
        low, high = law.between(np.array([tail, 1 - tail]))
        return float(low[0]), float(high[0])

    def is_below(x: float, end: int) -> bool:
        if end and law.is_precise and tail < 1e-12:
            return bool(law.parts(np.array([x, np.inf])).mass[0, 1] > tail)
        least, most = law.levels_at(np.array([x]))[0]
        return bool(least < 1 - tail if end else most <= tail)

    ends: list[float] = []
    for end in (0, 1):
        low, high = np.arcsinh(np.clip([law.low - law.is_whole, law.high], -_FARTHEST, _FARTHEST) * _FARTHEST)
        for _ in range(52):
            middle = (low + high) / 2
            low, high = (middle, high) if is_below(np.sinh(middle) / _FARTHEST, end) else (low, middle)
            if ends and np.sinh(high) - np.sinh(low) < 1e-3 * (np.sinh(low) - ends[0] * _FARTHEST):
                break
        ends.append(float(np.clip(np.sinh(high if end else low) / _FARTHEST, law.low, law.high)))
    return (round(ends[0]), round(ends[1])) if law.is_whole else (ends[0], ends[1])


def first_edges(law: NamedLaw) -> Floats:
    """Short numbers, twice as far apart each time, out to where next to no mass is left."""
    low, high = central_range(law, 0.25)
    width = 2.0 ** np.floor(np.log2(max(high - low, 1.0 if law.is_whole else 1e-12 * abs(low), 1e-200) / 2))
    width = max(width, float(law.is_whole))
    edges = [middle := np.round((low + high) / 2 / width) * width]
    for sign in (-1, 1):
        for power in range(400):
            edges.append(edge := middle + sign * width * 2.0**power)
            least, most = law.levels_at(np.array([edge]))[0]
            if (most if sign < 0 else 1 - least) < _NEGLIGIBLE or abs(edge) > _FARTHEST:
                break
    return np.unique(edges)


def finer_edges(law: NamedLaw, edges: Floats, count: int, watch: Watch) -> Floats:
    """Halves the stretches whose mass times width is greatest, until there are so many edges or none is worth it."""
    while len(edges) < count:
        middles = edges[:-1] / 2 + edges[1:] / 2
        middles = np.floor(middles) if law.is_whole else middles
        loss = np.diff(law.levels_at(edges), axis=0).max(axis=1) * np.diff(edges)
        loss[(middles <= edges[:-1]) | (middles >= edges[1:])] = 0.0
        if not (is_cut := (loss > 0) & (loss >= loss.max() / 4)).any():
            break
        watch.charge(_EDGE_SECONDS * is_cut.sum())
        edges = np.union1d(edges, middles[is_cut])
    return edges
