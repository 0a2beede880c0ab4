"""What a step costs on the clock of counted work, in nanoseconds. See benchmarks/counted_work.py."""

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Ints
from verified_bounds.arithmetic.ops import Op
from verified_bounds.step.tape import DETAIL, OP, SCALE, SHIFT, Tape

# As in `Workspace.prices`: to enclose, to estimate, and more for every 16 symbols.
_PLAIN = (55, 43, 2)
_CURVED = (310, 150, 2)
_LAYER, _THOUSAND_WEIGHTS = (230, 50, 0), (30, 45, 0)  # of a network
_ENVELOPE = (7, 7, 0)  # for each face and coordinate, times the square of its tree's depth
_BRANCH_ROW = (25, 85, 30)  # what a caller does with each result
_FORK_ROW = (5, 0, 7)

_PLAIN_OPS = (
    SCALE, SHIFT, Op.CONST, Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.ABS, Op.MIN, Op.MAX, Op.WITHIN, Op.SLACK, Op.LT,
    Op.FLOOR, Op.SELECT, Op.OUTPUT, Op.FLOW,
)  # fmt: skip


def prices_of(tape: Tape) -> Ints:
    ops = tape.code[:, OP]
    prices = np.where(np.isin(ops, _PLAIN_OPS)[:, np.newaxis], _PLAIN, _CURVED)
    for at in np.flatnonzero(ops == Op.NETWORK) if tape.network_at else ():
        call = tape.networks.calls[tape.code[at, DETAIL]]
        layers = tape.networks.layers[call["first_layer"] :][: call["layers"]]
        # An enclosure carries a row of slopes for each input.
        weights = (layers["inputs"] @ layers["width"]) * np.array([call["inputs"] + 3, 1, 0]) / 1000
        prices[at] = np.multiply(len(layers), _LAYER) + weights * _THOUSAND_WEIGHTS
    rows, faces = tape.envelope.faces.shape
    prices[ops == Op.ENVELOPE] = np.multiply(
        faces * len(tape.envelope.weights) * rows.bit_length() ** 2, _ENVELOPE
    )
    return np.vstack([prices, _FORK_ROW, np.multiply(len(tape.outputs), _BRANCH_ROW)])
