"""Interval instructions, and their evaluation over arrays of boxes on all threads."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.batches.blocks import STORE, run_blocks
from verified_bounds.arithmetic.batches.sweeps import LANES, REGISTER
from verified_bounds.arithmetic.compiled.jit import Floats, Ints
from verified_bounds.arithmetic.compiled.threads import in_parallel
from verified_bounds.arithmetic.enclose import enclose_address
from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import InputError

_WORK_IN_A_JOB = 1 << 19  # boxes × instructions: a fraction of a millisecond


def _aligned(size: int) -> Floats:
    """Vectors that straddle two cache lines are slow."""
    room = np.empty(size + 7)
    skip = -room.ctypes.data % 64 // 8
    return room[skip : skip + size]


@dataclass(frozen=True, eq=False)
class Program:
    """`code` and `constants` are as `run_blocks` reads them. `inputs` names each row of the inputs."""

    code: Ints
    constants: Floats
    inputs: Sequence[str]
    outputs: int
    registers: int

    def run(
        self, ends: Sequence[tuple[Floats, Floats]], count: int
    ) -> tuple[Floats, Floats, NDArray[np.int8]]:
        """The low ends, high ends and statuses, as [output, box]. Each input holds `count` values, or one."""
        shape = (self.outputs, count)
        low, high, status = np.empty(shape), np.empty(shape), np.empty(shape, np.int8)
        share = LANES * min(64, 1 + _WORK_IN_A_JOB // (LANES * (1 + len(self.code))))

        def run_from(first: int) -> None:
            inputs = np.empty((len(ends), 2, min(share, count - first)))
            for row, pair in enumerate(ends):
                for side, end in enumerate(pair):
                    inputs[row, side] = end if end.size == 1 else end[first : first + share]
            registers = _aligned(self.registers * REGISTER + 2)
            faulty = run_blocks(
                enclose_address(), self.code, self.constants, inputs, registers, low, high, status, first
            )
            if faulty >= 0:
                raise InputError(
                    f"`{self.inputs[faulty]}` has a range that holds no number: "
                    "give ends with low ≤ high, low < ∞, high > −∞ and no NaN"
                )

        in_parallel(run_from, range(0, count, share))
        return low, high, status


@functools.cache
def single_operation(op: Op, arity: int) -> Program:
    a, b, result = 0, (arity - 1) * REGISTER, arity * REGISTER
    code = [(Op.INPUT, row * REGISTER, row, 0, 0) for row in range(arity)]
    instructions = np.array([*code, (op, result, a, b, b), (STORE, 0, result, 0, 0)], np.int64)
    return Program(instructions, np.empty((0, 3)), ("a", "b")[:arity], 1, arity + 1)
