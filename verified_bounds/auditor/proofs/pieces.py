"""Keeping tubes small: joining pieces, and giving up symbols.

Pieces are a stack of the states and then the return so far, with the tube of each. A tube's pieces are adjacent.
"""

import numpy as np

from ..certificate.records import TubeHints
from ..control import tick
from ..numbers import forms
from ..numbers.forms import CENTRE, ENDS, ERROR, HEAD, SLOPES, TERMS
from ..numbers.ranges import UNIT

ROUNDING = 1e-14  # a state this narrow, for its size, has no say in a choice


def firsts(tube: np.ndarray) -> np.ndarray:
    """Where each tube's run of pieces starts."""
    return np.flatnonzero(np.concatenate([[True], tube[1:] != tube[:-1]]))


def admit(
    branches: np.ndarray,
    tube: np.ndarray,
    before: np.ndarray,
    before_tube: np.ndarray,
    spare: int,
    hints: TubeHints,
    flatten: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The next pieces. A tube takes its branches one by one, so round r deals with branch r of every tube."""
    if not np.count_nonzero(tube[1:] == tube[:-1]):
        return branches, tube
    starts = firsts(tube)
    counts = np.diff(starts, append=len(tube))
    rows = np.ascontiguousarray(branches.transpose(2, 0, 1))
    radii = _radii(rows)
    weights = _inverse_widths(before, before_tube, tube[starts])
    # Each tube's pieces so far, as places among the rows.
    lists = np.zeros((len(starts), min(counts.max(), hints.pieces)), np.intp)
    lists[:, 0], lengths = starts, np.ones(len(starts), np.intp)
    for r in range(1, counts.max()):
        tick()
        busy = np.flatnonzero(counts > r)
        new, length = starts[busy] + r, lengths[busy]
        listed = np.arange(length.max()) < length[:, None]
        which, place = np.nonzero(listed)
        old = lists[busy[which], place]
        gaps = np.abs(rows[old, :-1, TERMS] - rows[new[which], :-1, TERMS]).sum(axis=2)
        close = (gaps <= hints.join * (radii[old] + radii[new[which]])).all(axis=1)
        distance = np.fmin((1 + hints.lean * place) * (gaps * weights[busy[which]]).sum(axis=1), 1e300)
        cost = np.full(listed.shape, np.inf)
        cost[listed] = np.where(close, -1.0, distance)
        best = cost.argmin(axis=1)
        joins = (cost.min(axis=1) < 0) | (length >= hints.pieces)
        if np.count_nonzero(joins):
            old = lists[busy[joins], best[joins]]
            rows[old] = joined = _join(rows[old], rows[new[joins]], spare, flatten)
            radii[old] = _radii(joined)
        lists[busy[~joins], length[~joins]] = new[~joins]
        lengths[busy] += ~joins
    kept = lists[np.arange(lists.shape[1]) < lengths[:, None]]
    return rows[kept].transpose(1, 2, 0), tube[kept]


def _radii(rows: np.ndarray) -> np.ndarray:
    return np.abs(rows[:, :-1, SLOPES]).sum(axis=2) + rows[:, :-1, ERROR]


def _inverse_widths(pieces: np.ndarray, tube: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Of the hull of each wanted tube's states: tubes × states."""
    starts = firsts(tube)
    ends = np.maximum.reduceat(pieces[:-1, ENDS], starts, axis=2)[:, :, np.searchsorted(tube[starts], wanted)]
    width = ends.sum(axis=1)
    return np.where(width > ROUNDING * ends.max(axis=1), 1 / width, 0.0).T


def _join(piece: np.ndarray, branch: np.ndarray, spare: int, flatten: float) -> np.ndarray:
    """Of members × quantities × rows. No branch uses the spare symbol. It is +1 for the piece, -1 for the branch."""
    unused = np.repeat(~piece[:, :, HEAD + spare].any(axis=1), piece.shape[1])
    a, b = piece.reshape(-1, piece.shape[2]).T, branch.reshape(-1, piece.shape[2]).T
    terms, half = 0.5 * a[TERMS] + 0.5 * b[TERMS], 0.5 * a[TERMS] - 0.5 * b[TERMS]
    terms[1 + spare] = np.where(unused, half[0], terms[1 + spare])
    half[0, unused] = 0.0
    error = np.maximum(a[ERROR], b[ERROR]) + np.abs(half).sum(axis=0) * (1 + 2 * len(half) * UNIT)
    joined = forms.rounded(np.maximum(a[ENDS], b[ENDS]), terms, error)
    joined.settle(flatten)
    return joined.data.T.reshape(piece.shape)


def keep_symbols(
    pieces: np.ndarray, tube: np.ndarray, first: int, order: int, lean: float, flatten: float
) -> np.ndarray:
    """Give up all but so many first symbols, and in each tube the `order` others with the highest scores."""
    symbols = pieces.shape[1] - HEAD
    if symbols <= first + order:
        return pieces
    sizes = np.abs(pieces[:, SLOPES])
    radii = sizes[:-1].sum(axis=1) + pieces[:-1, ERROR]
    weights = np.where(radii > ROUNDING * np.abs(pieces[:-1, CENTRE]), 1 / radii, 0.0)
    starts = firsts(tube)
    scores = np.add.reduceat(np.einsum("qsn,qn->ns", sizes[:-1], weights), starts)
    scores *= 1 + lean * np.arange(symbols)
    ranked = first + np.argsort(scores[:, first:], axis=1, kind="stable")
    kept = np.ones(scores.shape, bool)
    np.put_along_axis(kept, ranked[:, : symbols - first - order], False, axis=1)
    kept = np.repeat(kept, np.diff(starts, append=len(tube)), axis=0)
    result = np.empty((len(pieces), HEAD + first + order, len(tube)))
    result[:, :HEAD] = pieces[:, :HEAD]
    result[:, SLOPES] = pieces[:, HEAD + np.nonzero(kept)[1].reshape(len(tube), -1).T, np.arange(len(tube))]
    lost = (sizes * ~kept.T).sum(axis=1) * (1 + 2 * symbols * UNIT)
    result[:, ERROR] = (result[:, ERROR] + lost) * (1 + 4 * UNIT)
    for data in result:
        forms.Form(data).settle(flatten)
    return result
