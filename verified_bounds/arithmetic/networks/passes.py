"""The steps that take a state through one layer, and errors back through all of them.

docs/networks.md states the method; packing.py names the rows.
"""

from typing import Any

from numba import uint64

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, inlined, routine
from verified_bounds.arithmetic.compiled.vectors import (
    LANES,
    any_lane,
    binade,
    copies,
    fused,
    greater,
    lane_sum,
    lesser,
    load,
    plain,
    sheet_at,
    size_of,
    store,
    where,
)
from verified_bounds.arithmetic.networks.activations import relax
from verified_bounds.arithmetic.networks.packing import (
    AT_KINKS,
    BIAS,
    BIAS_SIZE,
    BIAS_TERMS,
    FLOOR,
    FRESH,
    GROW,
    JACOBIAN,
    LOCAL,
    LOOSE,
    OVER,
    REACH,
    S_CURVE,
    SEEDS,
    SHIFT,
    SIZE,
    SLOPE,
    SPREAD,
    STATES,
    STRAY,
    SUM_HIGH,
    SUM_LOW,
    TRACED,
    UNDER,
    VALUE,
    VALUE_HIGH,
    VALUE_LOW,
    WEIGHT_TERMS,
    WEIGHTS,
)
from verified_bounds.arithmetic.networks.product import MOST_ROWS, correlate, multiply, multiply_forward
from verified_bounds.arithmetic.rounding import INF, UNIT


@inlined
def record_of(inputs: int, index: int) -> int:
    """Where a layer's SLOPE and LOCAL rows are."""
    return STATES + 2 * (JACOBIAN + inputs + index)


@routine
def list_live(work: Floats, row: int, neurons: int, live: Ints) -> None:
    """List the neurons that are not zero in this row. The list's last place holds their number."""
    count = 0
    for k in range(neurons):
        live[uint64(count)] = k
        count += work[uint64(row), k] != 0.0
    live[-1] = count


@routine
def weigh(
    work: Floats, numbers: Floats, layer: Any, source: int, state: int, inputs: int, live: Ints
) -> float:
    """The layer's sums, with our own rounding in FRESH and STRAY. Returns the total of sizes and slopes."""
    weights = sheet_at(numbers, layer.weights, layer.inputs, layer.width)
    multiply_forward(work, source, state, JACOBIAN + inputs, weights, layer.width, live, live[-1])
    sheet = sheet_at(numbers, layer.sheet, WEIGHTS, layer.width)
    total = copies(0.0)
    for k in range(0, layer.width, LANES):
        size = load(work, state + SIZE, k) + load(sheet, BIAS_SIZE, k)
        fresh = fused(size, layer.own, FLOOR)
        spread, size_in_all = copies(0.0), size
        for i in range(inputs):
            steepness = size_of(load(work, state + JACOBIAN + i, k))
            spread, size_in_all = fused(steepness, work[REACH, i], spread), size_in_all + steepness
        store(work, state + VALUE, k, load(work, state + VALUE, k) + load(sheet, BIAS, k))
        store(work, state + SIZE, k, size)
        store(work, state + STRAY, k, load(work, state + STRAY, k) + fresh)
        store(work, FRESH, k, fresh)
        store(work, SPREAD, k, spread)
        total = total + size_in_all
    return lane_sum(total)


@routine
def trace(
    work: Floats, numbers: Floats, layers: Any, index: int, state: int, inputs: int, lives: Ints
) -> None:
    """Tighten one layer's STRAY: carry each earlier neuron's error here through the signed Jacobian."""
    outputs, chosen = layers[index].outputs, lives[index + 1]  # that list is not in use yet
    _choose(work, layers[index], state, inputs, chosen)
    for first in range(0, chosen[-1], MOST_ROWS):
        rows = min(MOST_ROWS, chosen[-1] - first)
        seeds, spare = SEEDS, SEEDS + MOST_ROWS
        weights = sheet_at(numbers, layers[index].back_weights, outputs, layers[index].back_width)
        for row in range(rows):
            work[TRACED, row] = work[FRESH, chosen[first + row]]
            for k in range(0, layers[index].back_width, LANES):
                store(work, seeds + row, k, load(weights, chosen[first + row], k))
        for earlier in range(index - 1, -1, -1):
            layer, record = layers[earlier], record_of(inputs, earlier)
            for row in range(rows):
                total = copies(0.0)
                for k in range(0, layer.width, LANES):
                    gradient = load(work, seeds + row, k)
                    total = fused(size_of(gradient), load(work, record + LOCAL, k), total)
                    store(work, seeds + row, k, gradient * load(work, record + SLOPE, k))
                work[TRACED, row] += lane_sum(total)
            if earlier:
                live = lives[earlier + 1]
                weights = sheet_at(numbers, layer.back_weights, layer.outputs, layer.back_width)
                multiply(work, seeds, spare, rows, weights, layer.back_width, live, live[-1])
                seeds, spare = spare, seeds
        for row in range(rows):
            traced = work[TRACED, row] * GROW + FLOOR
            if traced < work[state + STRAY, chosen[first + row]]:  # never so if a gradient overflowed
                work[state + STRAY, chosen[first + row]] = traced


@inlined
def _choose(work: Floats, layer: Any, state: int, inputs: int, chosen: Ints) -> None:
    """List the neurons to trace. One that keeps to one side of its kinks is exact, however wide its range."""
    for k in range(0, layer.width, LANES):
        low, high, _ = _over_box(work, state, k, inputs)
        store(
            work,
            TRACED,
            k,
            where(_bends(layer, low, high, layer.traced != AT_KINKS), copies(1.0), copies(0.0)),
        )
    list_live(work, plain(TRACED), layer.outputs, chosen)


@inlined
def _over_box(work: Floats, state: int, k: int, inputs: int) -> tuple[Any, Any, Any]:
    """The sums' range over the inputs' box, and the margin in it for errors."""
    value, spread, stray = load(work, state + VALUE, k), load(work, SPREAD, k), load(work, state + STRAY, k)
    margin = fused(size_of(value) + spread + stray, (inputs + 8) * UNIT, stray)
    return value - spread - margin, value + spread + margin, margin


@inlined
def _bends(layer: Any, low: Any, high: Any, always: bool) -> Any:
    bends = copies(0.0) < (INF if always else 0.0)
    for kink in (layer.kink, layer.other_kink):
        bends = bends | ((low < kink) & (kink < high))
    return bends


@routine
def enclose(work: Floats, layer: Any, state: int, generators: Floats, symbols: int, always: bool) -> None:
    """SUM_LOW and SUM_HIGH: each sum's range over the inputs' box, cut by that over their affine forms.

    The cut is the only step whose cost grows with the symbols, so it is made only where the activation bends.
    """
    for k in range(0, layer.width, LANES):
        low, high, margin = _over_box(work, state, k, len(generators))
        bends = _bends(layer, low, high, always or layer.curve >= S_CURVE)
        if any_lane(bends):
            value = load(work, state + VALUE, k)
            shift, radius = _over_forms(work, state, k, generators, symbols)
            low = where(bends, greater(value + (shift - radius) - margin, low), low)
            high = where(bends, lesser(value + (shift + radius) + margin, high), high)
        _store_sums(work, k, low, high)


@inlined
def _over_forms(work: Floats, state: int, k: int, generators: Floats, symbols: int) -> tuple[Any, Any]:
    """The middle and radius of Σ JACOBIANᵢ·(xᵢ − mᵢ) over the inputs' affine forms."""
    shift = radius = copies(0.0)
    for i in range(len(generators)):
        slope = load(work, state + JACOBIAN + i, k)
        shift, radius = fused(slope, work[SHIFT, i], shift), fused(size_of(slope), work[LOOSE, i], radius)
    for s in range(0, symbols, LANES):
        radius = radius + correlate(work, state + JACOBIAN, k, generators, s)
    return shift, radius


@inlined
def _store_sums(work: Floats, k: int, low: Any, high: Any) -> None:
    # They cross only if the inputs' rows contradict themselves, and then any answer is true.
    store(work, SUM_LOW, k, lesser(low, high))
    store(work, SUM_HIGH, k, greater(low, high))


@routine
def cut_by_intervals(work: Floats, numbers: Floats, layer: Any) -> None:
    """Cut the sums' ranges by plain interval arithmetic, which knows where the layer before saturates."""
    sheet = sheet_at(numbers, layer.sheet, WEIGHTS + layer.inputs, layer.width)
    for k in range(0, layer.width, LANES):
        low = high = load(sheet, BIAS, k)
        size = load(sheet, BIAS_SIZE, k)
        for i in range(layer.inputs):
            weight = load(sheet, WEIGHTS + i, k)
            a, b = weight * work[VALUE_LOW, i], weight * work[VALUE_HIGH, i]
            low, high, size = low + lesser(a, b), high + greater(a, b), size + greater(size_of(a), size_of(b))
        margin = fused(size, layer.own, FLOOR)
        low, high = (
            greater(low - margin, load(work, SUM_LOW, k)),
            lesser(high + margin, load(work, SUM_HIGH, k)),
        )
        _store_sums(work, k, low, high)


@routine
def add_run_error(work: Floats, numbers: Floats, layer: Any, state: int, live: int, incoming: float) -> None:
    """Widen the sums by what the network's own float type can do to them, in any order of summation."""
    sheet = sheet_at(numbers, layer.sheet, WEIGHTS, layer.width)
    flush = (layer.flush + layer.flush_rate * incoming) * GROW
    drift = GROW / (1.0 - layer.terms * layer.unit)
    for k in range(0, layer.width, LANES):
        low, high, size = load(work, SUM_LOW, k), load(work, SUM_HIGH, k), load(work, state + SIZE, k)
        additions = greater(
            lesser(load(sheet, WEIGHT_TERMS, k), float(live)) + load(sheet, BIAS_TERMS, k) - 1.0, 0.0
        )
        products = fused(size, layer.term_error, flush)
        reach = greater(0.0 - low, high)
        partial = fused(size + lesser(reach, size), 0.5, products) * drift
        scale = partial if layer.folded else binade(partial)
        error = fused(additions * layer.unit, scale, products) * GROW
        margin = fused(reach + error, 2 * UNIT, error)
        store(work, SUM_LOW, k, low - margin)
        store(work, SUM_HIGH, k, high + margin)
        store(work, FRESH, k, load(work, FRESH, k) + error)
        store(work, state + STRAY, k, load(work, state + STRAY, k) + error)


@routine
def activate(work: Floats, layer: Any, state: int, inputs: int, record: int, as_run: bool) -> float:
    """Take the state from sums to values along each neuron's chord. Returns the total of their sizes."""
    if layer.activated:
        relax(work, layer, record + SLOPE)
        if as_run and layer.absolute:
            _tolerate(work, layer)
    if layer.activated < layer.outputs:
        for k in range(layer.activated, layer.width, LANES):
            store(work, record + SLOPE, k, 1.0)
            store(work, UNDER, k, 0.0)
            store(work, OVER, k, 0.0)
            store(work, VALUE_LOW, k, load(work, SUM_LOW, k))
            store(work, VALUE_HIGH, k, load(work, SUM_HIGH, k))
    total = copies(0.0)
    for k in range(0, layer.width, LANES):
        slope, under, over = load(work, record + SLOPE, k), load(work, UNDER, k), load(work, OVER, k)
        value, spread, stray = (
            load(work, state + VALUE, k),
            load(work, SPREAD, k),
            load(work, state + STRAY, k),
        )
        scale = fused(slope, size_of(value) + spread + stray, size_of(under) + size_of(over))
        # A dead neuron stays exactly zero, so that later layers can skip it.
        reach = greater(0.0 - load(work, VALUE_LOW, k), load(work, VALUE_HIGH, k))
        gap = (over - under) * 0.5 + fused(scale, 8 * UNIT, where(reach > 0.0, FLOOR, 0.0))
        value = fused(slope, value, (under + over) * 0.5)
        stray = fused(slope, stray, gap) * GROW
        size = (fused(slope, spread, size_of(value)) + stray) * GROW
        for i in range(inputs):
            store(work, state + JACOBIAN + i, k, load(work, state + JACOBIAN + i, k) * slope)
        store(work, record + LOCAL, k, fused(slope, load(work, FRESH, k), gap))
        store(work, state + VALUE, k, value)
        store(work, state + STRAY, k, stray)
        store(work, state + SIZE, k, size)
        total = total + size
    return lane_sum(total)


@inlined
def _tolerate(work: Floats, layer: Any) -> None:
    """Allow for a runtime's inexact activation."""
    for k in range(0, layer.width, LANES):
        low, high = load(work, VALUE_LOW, k), load(work, VALUE_HIGH, k)
        reach = greater(0.0 - low, high)
        error = fused(reach, 2 * UNIT, greater(reach * layer.relative, layer.absolute)) * GROW
        store(work, VALUE_LOW, k, low - error)
        store(work, VALUE_HIGH, k, high + error)
        store(work, UNDER, k, load(work, UNDER, k) - error)
        store(work, OVER, k, load(work, OVER, k) + error)
