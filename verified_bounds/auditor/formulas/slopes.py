"""The forms of an undecided comparison that does not fork, and of a `SELECT` on it."""

import numpy as np

from ..numbers import forms
from ..numbers.forms import Form
from ..numbers.ranges import Range

ZERO = Range(0.0, 0.0)


def ramp(d: Form, most: float) -> Form:
    """The comparison d < 0. For any s ≥ 0, it plus s·d is in [1 + s·l, 1] where it holds, and else in [0, s·h]."""
    s = np.fmax(np.fmin(most, 1 / d.range.magnitude()), 0.0)
    rise, truth = d.range * s, Range(np.zeros(len(s)), np.ones(len(s)))
    return forms.linear(d, -s, Range(np.minimum((1 + rise).low, 0.0), np.maximum(rise.high, 1.0)), truth)


def bridge(c: Form, d: Form, u: Form, v: Form, tilt: float) -> Form:
    """u if c is 1 and v if it is 0, where c·d = max(d, 0).

    For any g, that is v + g·max(d, 0) + c·(u - v - g·d).
    """
    apart = _kept(forms.subtract(u, v))
    d = _kept(d)
    g = (apart.slopes * d.slopes).sum(axis=0) / (d.slopes * d.slopes).sum(axis=0)
    g = np.where(np.isfinite(g), g, 0.0)

    def scaled(x: Form) -> Form:
        return _kept(forms.linear(x, g, ZERO, x.range * g))

    jump = _kept(forms.subtract(apart, scaled(d)))
    kink = _kept(forms.maximum(d, forms.constant(0.0, 0.0, d.symbols, len(g)), tilt))
    span = jump.range.hull(ZERO)
    result = forms.add(v, _kept(forms.add(scaled(kink), _kept(forms.multiply(c, jump, span)))))
    # It is also u + g·max(-d, 0) - (1 - c)·jump.
    return result.cut(u.range.hull(v.range)).cut(u.range + Range(0.0, np.maximum(-d.low, 0.0)) * g - span)


def _kept(x: Form) -> Form:
    """Flattened only where it has overflowed."""
    finite = x.error < np.inf
    return x if finite.all() else Form(np.where(finite, x.data, forms.flat(x.range, x.symbols).data))
