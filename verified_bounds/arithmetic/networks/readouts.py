"""Affine bounds through a network. docs/networks.md states the method."""

from typing import Any

from numba import uint64

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, inlined, kernel, routine
from verified_bounds.arithmetic.compiled.vectors import (
    LANES,
    copies,
    lane_sum,
    load,
    plain,
    sheet_at,
    size_of,
    store,
    wholes_at,
)
from verified_bounds.arithmetic.forms.layout import CENTRE, ERROR, FIRST, HIGH, LOW
from verified_bounds.arithmetic.networks.activations import evaluate
from verified_bounds.arithmetic.networks.packing import (
    AS_RUN,
    BIAS,
    CEILING,
    ESTIMATE,
    FLOOR,
    FLOORS,
    GROW,
    JACOBIAN,
    LOOSE,
    REACH,
    REAL,
    SHIFT,
    SIZE,
    STATES,
    STRAY,
    SUM_HIGH,
    SUM_LOW,
    VALUE,
    VALUE_HIGH,
    VALUE_LOW,
    WEIGHTS,
    PackedNetworks,
    pack_networks,
    scratch_size,
)
from verified_bounds.arithmetic.networks.passes import (
    activate,
    add_run_error,
    cut_by_intervals,
    enclose,
    list_live,
    record_of,
    trace,
    weigh,
)
from verified_bounds.arithmetic.networks.product import multiply
from verified_bounds.arithmetic.rounding import INF, UNIT, add_down, add_up, fma

__all__ = ["AS_RUN", "ESTIMATE", "REAL", "PackedNetworks", "bound_network", "pack_networks", "scratch_size"]


@kernel
def bound_network(
    packed: PackedNetworks,
    call: int,
    forms: Floats,
    input_rows: Ints,
    first_output_row: int,
    symbols: int,
    mode: int,
    scratch: Floats,
) -> int:
    """Write one row for each of the call's readouts. Returns 0, or 1 if something may overflow."""
    plan = packed.calls[call]
    layers = packed.layers[plan.first_layer : plan.first_layer + plan.layers]
    readouts = packed.readouts[plan.first_readout : plan.first_readout + layers[-1].outputs]
    results = forms[first_output_row : first_output_row + len(readouts)]
    start = -plain(scratch.ctypes.data) // 8 % LANES
    work = sheet_at(scratch, start, plan.rows, plan.stride)
    lives = wholes_at(scratch, start + work.size, plan.layers + 1, plan.stride)
    generators = sheet_at(scratch, start + work.size + lives.size, plan.inputs, symbols + LANES)
    as_run = mode == AS_RUN and plan.unit > 0.0
    if mode == ESTIMATE:
        for i in range(plan.inputs):
            work[STATES, i] = forms[input_rows[i], CENTRE]
        done = _estimate(work, packed.numbers, layers, lives[0], results, symbols)
    else:
        total = _read_inputs(work, generators, forms, input_rows, symbols, plan, as_run)
        state = _propagate(work, packed.numbers, layers, lives, generators, symbols, total, as_run)
        done = state > 0
        if done:
            _write_forms(work, state, generators, results, symbols)
            _write_ranges(work, readouts, results)
    if not done:
        _write_unbounded(layers[-2], readouts, results, symbols, as_run or mode == ESTIMATE)
    return 0 if done else 1


@routine
def _read_inputs(
    work: Floats, generators: Floats, forms: Floats, input_rows: Ints, symbols: int, plan: Any, as_run: bool
) -> float:
    """The first state, expanded about the middle of the inputs' box. Returns the total of their sizes."""
    inputs, total = plan.inputs, 0.0
    for i in range(inputs):
        row = forms[input_rows[i]]
        radius = (row[ERROR] + _copy_coefficients(row, generators, i, symbols)) * (
            1.0 + (symbols + 2) * 2 * UNIT
        )
        low, high = max(row[LOW], add_down(row[CENTRE], -radius)), min(row[HIGH], add_up(row[CENTRE], radius))
        middle = 0.5 * low + 0.5 * high
        rounding = fma(max(abs(low), abs(high)), plan.unit * GROW, plan.tiny) if as_run else 0.0
        reach = (max(abs(high - middle), abs(middle - low)) + rounding) * (1.0 + 4 * UNIT)
        shift = row[CENTRE] - middle
        # The last term pays for rounding wherever a Jacobian meets the shift and the symbols.
        loose = row[ERROR] + rounding + (abs(shift) + radius + rounding) * ((inputs + symbols + 8) * 2 * UNIT)
        if not abs(shift) + radius < CEILING:  # only the box is of use
            shift, loose = 0.0, reach
            for s in range(0, symbols, LANES):
                store(generators, i, s, 0.0)
        work[REACH, i], work[SHIFT, i], work[LOOSE, i] = reach, shift, loose
        size = (abs(middle) + reach) * GROW
        work[STATES + STRAY, i], work[STATES + SIZE, i], work[STATES + VALUE, i] = 0.0, size, middle
        for other in range(inputs):
            work[STATES + JACOBIAN + other, i] = 1.0 if other == i else 0.0
        total += size
    return total


@inlined
def _copy_coefficients(row: Floats, generators: Floats, i: int, symbols: int) -> float:
    """Copy them, with zeros after, and return the sum of their sizes."""
    store(generators, i, symbols, 0.0)
    for s in range(symbols):
        generators[i, uint64(s)] = row[uint64(FIRST + s)]
    total = copies(0.0)
    for s in range(0, symbols, LANES):
        total = total + size_of(load(generators, i, s))
    return lane_sum(total)


@routine
def _propagate(
    work: Floats,
    numbers: Floats,
    layers: Any,
    lives: Ints,
    generators: Floats,
    symbols: int,
    total: float,
    as_run: bool,
) -> int:
    """Returns the first row of the readouts' state, or 0 if something may overflow."""
    inputs = len(generators)
    source, state = plain(STATES), STATES + JACOBIAN + inputs
    for index in range(len(layers)):
        layer, live = layers[index], lives[index]
        limit = layer.limit if as_run else CEILING
        list_live(work, source + SIZE, layer.inputs, live)
        if not (total < limit and weigh(work, numbers, layer, source, state, inputs, live) < limit):
            return 0
        if layer.traced:
            trace(work, numbers, layers, index, state, inputs, lives)
        is_readout = index == len(layers) - 1
        enclose(work, layer, state, generators, symbols, is_readout)
        if is_readout:
            break
        if layer.boxed:
            cut_by_intervals(work, numbers, layer)
        if as_run:
            add_run_error(work, numbers, layer, state, live[-1], total)
        total = activate(work, layer, state, inputs, record_of(inputs, index), as_run)
        source, state = state, source
    return state


@routine
def _write_forms(work: Floats, state: int, generators: Floats, results: Floats, symbols: int) -> None:
    for k in range(len(results)):
        result = results[k]
        value, shift, error = work[state + VALUE, k], 0.0, work[state + STRAY, k]
        _clear(result, symbols)
        for i in range(len(generators)):
            slope = work[state + JACOBIAN + i, k]
            shift, error = fma(slope, work[SHIFT, i], shift), fma(abs(slope), work[LOOSE, i], error)
            for s in range(symbols):
                result[uint64(FIRST + s)] = fma(slope, generators[i, uint64(s)], result[uint64(FIRST + s)])
        result[CENTRE] = value + shift
        result[ERROR] = fma(abs(result[CENTRE]), UNIT, error) * GROW + FLOOR


@inlined
def _clear(result: Floats, symbols: int) -> None:
    for s in range(symbols):
        result[uint64(FIRST + s)] = 0.0


@routine
def _write_ranges(work: Floats, readouts: Ints, results: Floats) -> None:
    """The readouts' own ranges, cut by what the last activation's ranges allow."""
    for k in range(len(results)):
        output, other = readouts[k, 0], readouts[k, 1]
        low, high = work[VALUE_LOW, output], work[VALUE_HIGH, output]
        if other >= 0:
            low, high = add_down(low, -work[VALUE_HIGH, other]), add_up(high, -work[VALUE_LOW, other])
        results[k, LOW] = min(max(work[SUM_LOW, k], low), high)
        results[k, HIGH] = max(min(work[SUM_HIGH, k], high), low)


@routine
def _write_unbounded(last: Any, readouts: Ints, results: Floats, symbols: int, anything: bool) -> None:
    """An overflow can make a run NaN, but the real function stays in its last activation's range."""
    for k in range(len(results)):
        result = results[k]
        free = anything or readouts[k, 0] >= last.activated or readouts[k, 1] >= 0
        result[LOW], result[HIGH] = (-INF, INF) if free else (last.least, last.most)
        result[CENTRE], result[ERROR] = 0.0, INF
        _clear(result, symbols)


@routine
def _estimate(work: Floats, numbers: Floats, layers: Any, live: Ints, results: Floats, symbols: int) -> bool:
    values, sums = plain(STATES), plain(STATES + 1)
    for index in range(len(layers)):
        layer = layers[index]
        list_live(work, values, layer.inputs, live)
        weights = sheet_at(numbers, layer.weights, layer.inputs, layer.width)
        multiply(work, values, sums, plain(1), weights, layer.width, live, live[-1])
        sheet, total = sheet_at(numbers, layer.sheet, WEIGHTS, layer.width), copies(0.0)
        for k in range(0, layer.width, LANES):
            value = load(work, sums, k) + load(sheet, BIAS, k)
            store(work, values, k, value)
            total = total + size_of(value)
        if not lane_sum(total) < CEILING:
            return False
        if layer.activated:
            evaluate(work, layer, values, plain(1))
            for k in range(layer.activated):
                work[STATES, k] = work[FLOORS, k]
    for k in range(len(results)):
        result = results[k]
        result[LOW] = result[HIGH] = result[CENTRE] = work[STATES, k]
        result[ERROR] = 0.0
        _clear(result, symbols)
    return True
