"""Arithmetic on *blocks*: the rows of a form, by any further axes, of which the last is the members of a batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..numbers import forms
from ..numbers.forms import ENDS, ERROR, HEAD, SLOPES, TERMS, Form
from ..numbers.ranges import TINY, UNIT, Range


def span(x: np.ndarray) -> Range:
    return Range(-x[0], x[1])


def flat(x: Range, symbols: int) -> np.ndarray:
    return forms.flat(Range(x.low.ravel(), x.high.ravel()), symbols).data.reshape(
        HEAD + symbols, *x.low.shape
    )


def named(x: Range, first: int, symbols: int) -> np.ndarray:
    """Values × members, each with a symbol of its own from `first` on."""
    block, each = flat(x, symbols), np.arange(len(x.low))
    block[HEAD + first + each, each], block[ERROR] = block[ERROR], 0.0
    return block


def widened(x: np.ndarray, rows: int) -> np.ndarray:
    """With unused symbols added."""
    return x if len(x) == rows else np.concatenate([x, np.zeros((rows - len(x), *x.shape[1:]))])


def cut(x: np.ndarray, to: Range) -> np.ndarray:
    return Form(x).cut(to).data


def rounded(ends: np.ndarray, terms: np.ndarray, error: np.ndarray) -> np.ndarray:
    form = forms.rounded(ends.reshape(2, -1), terms.reshape(len(terms), -1), error.ravel())
    return form.data.reshape(-1, *error.shape)


def add(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return forms.add(Form(a.reshape(len(a), -1)), Form(b.reshape(len(b), -1))).data.reshape(a.shape)


def products(left: Sequence[np.ndarray], right: Sequence[np.ndarray], weights: Any) -> np.ndarray:
    """Σ w·a·b, as in `forms.multiply`. A weight is in (0, 1], and may be off by one rounding. NaN stays NaN."""
    a, b = (x[0][:, None] if len(x) == 1 else np.array(x).swapaxes(0, 1) for x in (left, right))
    w, pad = np.reshape(weights, (-1,) + (1,) * (a.ndim - 2)), (2 * len(left) + 8) * UNIT
    p, q = (a[1] - a[0]) / 2, (b[1] - b[0]) / 2
    wp, wq, rest = w * p, w * q, np.maximum(a[1] - p, a[0] + p) * np.maximum(b[1] - q, b[0] + q) * w
    terms = np.einsum("j...,sj...->s...", wq, a[TERMS]) + np.einsum("j...,sj...->s...", wp, b[TERMS])
    terms[0] -= (wp * q).sum(axis=0)
    wp, wq = np.abs(wp) + TINY, np.abs(wq) + TINY  # these may have underflowed
    sizes = wq * np.abs(a[TERMS]).sum(axis=0) + wp * (np.abs(b[TERMS]).sum(axis=0) + np.abs(q))
    error = (wq * a[ERROR] + wp * b[ERROR] + rest + pad * sizes).sum(axis=0) * (1 + pad)
    alike, unlike = a[ENDS] * b[ENDS], a[ENDS] * b[1::-1]
    ends = np.array([np.maximum(unlike, -alike), np.maximum(alike, -unlike)]).max(axis=1) * w
    return rounded(ends.sum(axis=1) + (pad * np.abs(ends).sum(axis=1) + TINY), terms, error)


def given_up(x: np.ndarray, kept: int) -> np.ndarray:
    """With only the first `kept` rows. The other symbols go into the error."""
    result = x[:kept].copy()
    result[ERROR] = (x[ERROR] + np.abs(x[kept:]).sum(axis=0)) * (1 + 2 * (len(x) - kept + 1) * UNIT)
    return result


def with_errors_named(x: np.ndarray, kept: int, most: int) -> np.ndarray:
    """Values × members, each with a new symbol for its error. At most `most` symbols follow the first `kept` rows."""
    count = x.shape[1]
    x = np.concatenate([x[:kept], x[kept:][x[kept:].any(axis=(1, 2))]])
    if len(x) + count > kept + most:
        # Those that lie nearest to an axis lose least when they become a box.
        sizes = np.abs(x[kept:]) / (np.abs(x[SLOPES]).sum(axis=0) + x[ERROR] + TINY)
        order = np.argsort(sizes.max(axis=1) - sizes.sum(axis=1), axis=0)
        x[kept:] = np.take_along_axis(x[kept:], order[:, None], axis=0)
        x = given_up(x, kept + most - count)
    x, each = widened(x, len(x) + count), np.arange(count)
    x[each - count, each] = moved = np.where(x[ERROR] < np.inf, x[ERROR], 0.0)
    x[ERROR] -= moved
    return x
