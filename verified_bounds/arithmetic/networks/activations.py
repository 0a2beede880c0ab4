"""Each neuron's chord, and how far its activation strays from that chord."""

from typing import Any

from verified_bounds.arithmetic.compiled.jit import Floats, inlined, routine
from verified_bounds.arithmetic.compiled.vectors import (
    LANES,
    fused,
    greater,
    lesser,
    load,
    plain,
    root,
    size_of,
    store,
    where,
)
from verified_bounds.arithmetic.functions.elementary import exp_at, log_at, tanh_at
from verified_bounds.arithmetic.networks.packing import (
    ARGUMENT,
    CEILINGS,
    CLIP,
    ELU,
    FLOOR,
    FLOORS,
    LEAKY,
    OVER,
    S_CURVE,
    SOFTPLUS,
    SPARE,
    SUM_HIGH,
    SUM_LOW,
    UNDER,
    VALUE_HIGH,
    VALUE_LOW,
)
from verified_bounds.arithmetic.rounding import UNIT

_PAD = 32 * UNIT  # more than all the rounding in any one closed form below, relative to its terms
_FLATTEST = 2.0**-200  # logarithms are taken of slopes at least this steep
_EXP, _LOG, _TANH = range(3)


@routine
def _enclose_function(work: Floats, function: int, rows: int, width: int) -> None:
    """FLOORS ≤ function(ARGUMENT) ≤ CEILINGS. All three are compiled once, here."""
    for row in range(rows):
        x, low, high = work[ARGUMENT + row], work[FLOORS + row], work[CEILINGS + row]
        if function == _TANH:
            for k in range(width):
                low[k], high[k] = tanh_at(x[k])
        elif function == _LOG:
            for k in range(width):
                low[k], high[k] = log_at(x[k])
        else:
            for k in range(width):
                low[k], high[k] = exp_at(x[k])


@routine
def evaluate(work: Floats, layer: Any, first_row: int, rows: int) -> None:
    """FLOORS ≤ the activation of one or two rows ≤ CEILINGS."""
    curve, a, b, width = layer.curve, layer.first, layer.second, layer.width
    if curve >= S_CURVE:
        _evaluate_core(work, layer, first_row, rows)
    for row in range(rows):
        for k in range(0, width, LANES):
            x = load(work, first_row + row, k)
            low, high = load(work, FLOORS + row, k), load(work, CEILINGS + row, k)
            if curve == CLIP:
                low = high = x
            elif curve == LEAKY:
                low = where(x < 0.0, x * a * (1.0 + _PAD) - FLOOR, x)
                high = where(x < 0.0, lesser(x * a * (1.0 - _PAD) + FLOOR, 0.0), x)
            elif curve == S_CURVE:
                low, high = fused(a, low, b) - b * 4 * UNIT, fused(a, high, b) + b * 4 * UNIT
            elif curve == ELU:
                line = greater(x, 0.0) * b
                pad = (line + a) * _PAD
                low, high = fused(a, low - 1.0, line) - pad, fused(a, high - 1.0, line) + pad
            else:
                line = greater(x, 0.0)
                pad = (line + 1.0) * _PAD
                low, high = line + low - pad, line + high + load(work, SPARE + row, k) + pad
            store(work, FLOORS + row, k, lesser(greater(low, layer.least), layer.most))
            store(work, CEILINGS + row, k, lesser(greater(high, layer.least), layer.most))


@inlined
def _evaluate_core(work: Floats, layer: Any, first_row: int, rows: int) -> None:
    """The transcendental part: tanh(a·x), exp(min(x, 0)), or log(1 + exp(−|x|)) less at most SPARE."""
    curve, width = layer.curve, layer.width
    for row in range(rows):
        for k in range(0, width, LANES):
            x = load(work, first_row + row, k)
            if curve == S_CURVE:
                store(work, ARGUMENT + row, k, x * layer.first)
            else:
                store(work, ARGUMENT + row, k, lesser(x, 0.0) if curve == ELU else 0.0 - size_of(x))
    _enclose_function(work, _TANH if curve == S_CURVE else _EXP, rows, width)
    if curve == SOFTPLUS:
        for row in range(rows):
            for k in range(0, width, LANES):
                low = load(work, FLOORS + row, k)
                store(work, SPARE + row, k, load(work, CEILINGS + row, k) - low)
                store(work, ARGUMENT + row, k, low + 1.0)
        _enclose_function(work, plain(_LOG), rows, width)


@routine
def relax(work: Floats, layer: Any, slopes: int) -> None:
    """For sums z between SUM_LOW and SUM_HIGH: UNDER ≤ f(z) − slope·z ≤ OVER, but for the last rounding of
    each, and VALUE_LOW ≤ f(z) ≤ VALUE_HIGH. That holds whatever the slope, so the slope needs no care.
    """
    evaluate(work, layer, plain(SUM_LOW), plain(2))
    for k in range(0, layer.width, LANES):
        left, right = load(work, SUM_LOW, k), load(work, SUM_HIGH, k)
        left_low, left_high = load(work, FLOORS, k), load(work, CEILINGS, k)
        right_low, right_high = load(work, FLOORS + 1, k), load(work, CEILINGS + 1, k)
        slope = lesser(greater((right_low - left_low) / (right - left), 0.0), layer.steepest)
        down = 0.0 - slope
        under = lesser(fused(down, left, left_low), fused(down, right, right_low))
        over = greater(fused(down, left, left_high), fused(down, right, right_high))
        for kink in (layer.kink, layer.other_kink):
            inside, gap = (left < kink) & (kink < right), fused(down, kink, kink)
            under, over = where(inside, lesser(gap, under), under), where(inside, greater(gap, over), over)
        store(work, slopes, k, slope)
        store(work, UNDER, k, under)
        store(work, OVER, k, over)
        store(work, VALUE_LOW, k, left_low)
        store(work, VALUE_HIGH, k, right_high)
    if layer.curve == S_CURVE:
        _reach_s_curve(work, layer, slopes)
    elif layer.curve > S_CURVE:
        _reach_convex(work, layer, slopes)


@inlined
def _reach_s_curve(work: Floats, layer: Any, slopes: int) -> None:
    """tanh(y) − s·y peaks where tanh(y) = t = √(1 − s), at t − s·½·log((1 + t)²/s), and dips opposite."""
    scale, offset, steepness = layer.first, layer.second, 1.0 / layer.steepest
    for k in range(0, layer.width, LANES):
        s = load(work, slopes, k) * steepness
        t = root(1.0 - s)
        store(work, SPARE, k, t)
        store(work, ARGUMENT, k, (1.0 + t) * (1.0 + t) / greater(s, _FLATTEST))
    _enclose_function(work, plain(_LOG), plain(1), layer.width)
    for k in range(0, layer.width, LANES):
        t = load(work, SPARE, k)
        peak = (t - load(work, slopes, k) * (0.5 * steepness) * load(work, FLOORS, k)) * scale + _PAD
        touch = t * scale - _PAD
        bulge = _bulge(work, k, 0.77 * scale * scale * scale)
        under, over = load(work, UNDER, k), load(work, OVER, k)
        lowest = lesser(under, greater(offset - peak, under - bulge))
        highest = greater(over, lesser(offset + peak, over + bulge))
        store(work, UNDER, k, where(load(work, VALUE_LOW, k) < offset - touch, lowest, under))
        store(work, OVER, k, where(offset + touch < load(work, VALUE_HIGH, k), highest, over))


@inlined
def _reach_convex(work: Floats, layer: Any, slopes: int) -> None:
    """softplus(z) − s·z dips to −s·log s − (1 − s)·log(1 − s), and a·(eᶻ − 1) − s·z to s − a − s·log(s/a)."""
    is_elu = layer.curve == ELU
    a = layer.first if is_elu else 1.0
    for k in range(0, layer.width, LANES):
        s = load(work, slopes, k)
        store(work, ARGUMENT, k, greater(s / a, _FLATTEST))
        store(work, ARGUMENT + 1, k, greater(1.0 - s, _FLATTEST))
    _enclose_function(work, plain(_LOG), 1 if is_elu else 2, layer.width)
    pad = a * _PAD
    for k in range(0, layer.width, LANES):
        s, under = load(work, slopes, k), load(work, UNDER, k)
        dip = 0.0 - s * load(work, CEILINGS, k) - pad
        if is_elu:
            # On the curved side the derivative is f + a: the dip counts if that passes s.
            least, most = load(work, VALUE_LOW, k), lesser(load(work, VALUE_HIGH, k), 0.0)
            passes = (least + (a - pad) < s) & (s < most + (a + pad)) & (load(work, SUM_LOW, k) < 0.0)
            dip = where(passes, dip + (s - a), under)
        else:
            dip = dip - (1.0 - s) * load(work, CEILINGS + 1, k)
        store(work, UNDER, k, lesser(under, greater(dip, under - _bulge(work, k, a))))


@inlined
def _bulge(work: Floats, k: int, curvature: float) -> Any:
    """How far a function with |f″| ≤ curvature can leave its chord.

    On thin ranges this beats the closed forms, as the slope is then mostly rounding noise.
    """
    width = load(work, SUM_HIGH, k) - load(work, SUM_LOW, k)
    return width * width * (0.126 * curvature)
