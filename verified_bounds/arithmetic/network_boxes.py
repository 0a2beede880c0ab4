"""A network's outputs over many boxes at once."""

import numpy as np
from numpy.typing import ArrayLike

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, address_of, call_at, kernel
from verified_bounds.arithmetic.compiled.threads import in_parallel
from verified_bounds.arithmetic.compiled.vectors import plain
from verified_bounds.arithmetic.doubles import doubles_around
from verified_bounds.arithmetic.forms.layout import CENTRE, ERROR, FIRST, HIGH, LOW
from verified_bounds.arithmetic.networks.packing import (
    AS_RUN,
    Chain,
    PackedNetworks,
    pack_networks,
    scratch_size,
)
from verified_bounds.arithmetic.networks.readouts import bound_network
from verified_bounds.arithmetic.rounding import INF
from verified_bounds.errors import InputError
from verified_bounds.halting import checkpoint

_BOXES_PER_JOB = 512


def bound_boxes(network: Chain, low: ArrayLike, high: ArrayLike) -> tuple[Floats, Floats]:
    """Each output's lower and upper bound over each box. `low` and `high` have one row for each box."""
    inputs, outputs = network.layers[0].inputs, network.layers[-1].outputs
    low, high = (np.array(doubles_around(end)[side], order="C") for side, end in enumerate((low, high)))
    if low.shape != high.shape or low.shape[1:] != (inputs,):
        raise InputError(
            f"low and high have shapes {low.shape} and {high.shape}; give both as (boxes, {inputs})"
        )
    if not (low <= high).all():
        raise InputError(
            f"box {np.argwhere(~(low <= high))[0, 0]} has a NaN or reversed range; give low ≤ high"
        )
    packed = pack_networks([(network, [(output, -1) for output in range(outputs)])])
    bounds = np.empty((len(low), 2, outputs))
    input_rows = np.arange(inputs)
    address = address_of(bound_network, packed, 0, low, input_rows, 0, 0, 0, np.empty(0))

    def bound_part(start: int) -> None:
        checkpoint()
        part = slice(start, start + _BOXES_PER_JOB)
        forms, scratch = np.empty((inputs + outputs, FIRST)), np.empty(scratch_size(packed, 0))
        _bound_each(address, packed, low[part], high[part], bounds[part], forms, input_rows, scratch)

    in_parallel(bound_part, range(0, len(low), _BOXES_PER_JOB))
    return bounds[:, 0], bounds[:, 1]


@kernel
def _bound_each(
    address: int,
    packed: PackedNetworks,
    low: Floats,
    high: Floats,
    bounds: Floats,
    forms: Floats,
    input_rows: Ints,
    scratch: Floats,
) -> None:
    inputs = len(input_rows)
    for box in range(len(low)):
        for i in range(inputs):
            forms[i, LOW], forms[i, HIGH], forms[i, CENTRE], forms[i, ERROR] = (
                low[box, i],
                high[box, i],
                0.0,
                INF,
            )
        call_at(address, (packed, plain(0), forms, input_rows, inputs, plain(0), plain(AS_RUN), scratch))
        for k in range(bounds.shape[2]):
            bounds[box, 0, k], bounds[box, 1, k] = forms[inputs + k, LOW], forms[inputs + k, HIGH]
