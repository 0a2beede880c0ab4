"""What every prover and search knows of a step: write its inputs, take it, and read its branches.

A tape's inputs are the states, the disturbances, then three rows for the clock. The kernel behind `take_step` is
found by its address, so another kind of step needs no change in its callers.
"""

from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, call_at, inlined, routine
from verified_bounds.arithmetic.forms.affine import name_error, write_range
from verified_bounds.arithmetic.networks.packing import ESTIMATE
from verified_bounds.step.tape import Tape

STEP_ROW, WEIGHT_ROW, SO_FAR_ROW = 0, 1, 2  # the step's number, its discount, and the return before it

# What a branch may do: bits of `Workspace.kinds`.
ENDS = 1
CONTINUES = 2
DOUBTFUL = 4  # some formula may be undefined; the branch's rows are not written
UNDEFINED = 8  # … and surely is
CONFLICT = 16  # two sources leave no next state
PERHAPS_EXCLUDED = 32  # `allowed` may fail somewhere in the region, on this branch or another


class Workspace(NamedTuple):
    """One thread's memory. The caller writes the input rows of `frames[0]` and reads `results`."""

    frames: Floats  # [depth, row, column]: the rows so far, for each fork that is still open
    results: Floats  # [branch, output, column]: the outputs after `terminal`
    kinds: Ints
    culprits: Ints  # the instruction that made a branch doubtful, or the conflict
    conflict: Ints  # the latest WITHIN whose ends crossed, or −1
    crowded: Ints  # whether a fork was not made because of how many branches there were
    row_of: Ints
    trail: Ints  # the instruction in each row
    forks: Ints  # the number of rows at each open fork
    stack: Ints
    gathered: Ints
    scratch: Floats
    # Nanoseconds for each instruction, then for a row that a fork copies, and for a branch. The columns are: to
    # enclose, to estimate, and more for every 16 symbols.
    prices: Ints
    work: Ints  # this thread's counter
    # [instruction, OWN or GAP, end], or empty: what the caller knows of its value, and of its operands' difference.
    limits: Floats
    step_at: int
    flow_at: int  # if the tape has a FLOW: its kernel, and the address of that kernel's memory
    flow: int


OWN, GAP = 0, 1
FORK_PRICE, BRANCH_PRICE = -2, -1


@inlined
def count_work(space: Workspace, item: int, times: int, symbols: int, mode: int) -> None:
    prices = space.prices[item]
    space.work[0] += times * (prices[1 if mode == ESTIMATE else 0] + (prices[2] * symbols >> 4))


@routine
def write_input(forms: Floats, row: int, low: float, high: float, symbol: int, symbols: int) -> None:
    write_range(forms, row, low, high, symbols)
    name_error(forms, row, symbol)


@routine
def write_clock(forms: Floats, row: int, step: int, weight: Floats, symbols: int) -> None:
    """The inputs that follow the states and disturbances."""
    write_range(forms, row + STEP_ROW, float(step), float(step), symbols)
    write_range(forms, row + WEIGHT_ROW, weight[0], weight[1], symbols)
    write_range(forms, row + SO_FAR_ROW, 0.0, 0.0, symbols)


@inlined
def take_step(tape: Tape, space: Workspace, symbols: int, last: bool, narrow_all: bool, mode: int) -> int:
    """Evaluate the tape and return the number of branches.

    The input rows use the first `symbols` symbols, and are zero in the `tape.named` after them. At the `last`
    step the next state is not computed. Unless `narrow_all`, forks that only affect the reward leave the symbols
    alone, so that their branches can be joined without loss. `mode` says what a network stands for.
    """
    flags = (np.bool_(last), np.bool_(narrow_all))
    return call_at(space.step_at, (tape, space, np.int64(symbols), flags[0], flags[1], np.int64(mode)))
