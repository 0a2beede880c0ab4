"""Compiles one step of a graph to the flat tape that branches.py interprets."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats, Ints, address_of
from verified_bounds.arithmetic.enclose import enclose_address
from verified_bounds.arithmetic.lipschitz.envelope import bound_envelope, empty_envelope_arrays
from verified_bounds.arithmetic.networks.packing import pack_networks
from verified_bounds.arithmetic.networks.readouts import bound_network
from verified_bounds.arithmetic.ops import Op
from verified_bounds.halting import checkpoint
from verified_bounds.step.assembly import Assembler, Instruction
from verified_bounds.step.hints import StepHints

# Columns of `Tape.code`.
OP = 0
OPERANDS = 1  # where its operands start in `Tape.operands`
ARITY = 2
DETAIL = (
    3  # a call's number, which of its results an OUTPUT reads, or what a SELECT bridges: ± an LT, or itself
)
ROWS = 4  # how many rows it writes
WHOLE = 5
NAMED = 6  # the number of the symbol that takes over its error, or −1
STEERS = 7  # whether the course of the run depends on it, and not only the reward
SOURCE = 8  # the graph's node, for messages

# Instructions with their constant built in: constant + DETAIL·a, and constant·a. Most of a typical step.
SHIFT = -1
SCALE = -2
_FUSED = {Op.ADD: SHIFT, Op.SUB: SHIFT, Op.MUL: SCALE, Op.POWI: Op.POWI}
_SLOPED = (Op.ABS, Op.MIN, Op.MAX, Op.SELECT, Op.LT)


class Tape(NamedTuple):
    """The first instructions are the inputs. The outputs are: allowed, terminal, the next states, the rest."""

    code: Ints
    operands: Ints
    constants: Floats  # ends; or for a kink or a comparison, its hint among the `slopes`, if it has one
    outputs: Ints
    inputs: int
    states: int
    named: int  # the symbols that it reserves for errors
    flatten: float
    depth: int
    branches: int
    networks: Any
    envelope: Any
    enclose_at: int
    network_at: int
    envelope_at: int

    def node_of(self, instruction: int) -> int:
        return int(self.code[instruction, SOURCE])


def _fused(
    instructions: Sequence[Instruction], i: int
) -> tuple[int, tuple[int, ...], int, tuple[float, float]]:
    """An instruction's op, operands, sign and constant, with a constant operand built in where it can be."""
    checkpoint()
    op, operands, detail = instructions[i]
    if op is Op.CONST:
        return op, (), 0, detail[:2]
    if op is Op.NEG:
        return SHIFT, operands, -1, (0.0, 0.0)
    if op in _FUSED:
        for side in (1,) if op is Op.POWI else (0, 1):
            if instructions[operands[side]].op is Op.CONST:
                low, high = instructions[operands[side]].detail[:2]
                fused = _FUSED[op]
                sign = -1 if op is Op.SUB and side == 0 else 1
                return (
                    fused,
                    (operands[1 - side],),
                    sign,
                    (-high, -low) if op is Op.SUB and side == 1 else (low, high),
                )
    return op, operands, 0, (0.0, 0.0)


def _write_slopes(
    assembler: Assembler, slopes: Sequence[tuple[int, float]], code: Ints, constants: Floats
) -> None:
    for instruction, slope in reversed(slopes):
        instruction = abs(assembler.comparison_in(instruction)) or instruction
        if code[instruction, OP] in _SLOPED:
            constants[instruction, 0] = slope
    has_relays = (constants[code[:, OP] == Op.LT, 0] > 0).any()
    for select in np.flatnonzero(code[:, OP] == Op.SELECT) if has_relays else ():
        comparison = assembler.comparison_in(assembler.instructions[select].operands[0])
        code[select, DETAIL] = comparison if constants[abs(comparison), 0] > 0 else select


def compile_step(
    assembler: Assembler, roots: Sequence[int], states: int, named: Sequence[int | None],
    slopes: Sequence[tuple[int, float]], hints: StepHints,
) -> Tape:  # fmt: skip
    """`roots` are the instructions for: allowed, terminal, each of the `states` next states, and anything else."""
    instructions = assembler.instructions
    live = sorted(assembler.needed_by(roots))
    steering = assembler.needed_by(roots[: 2 + states])

    code = np.zeros((len(instructions), SOURCE + 1), np.int64)
    ops, operand_lists, signs, constants = zip(
        *(_fused(instructions, i) for i in range(len(code))), strict=True
    )
    code[:, OP], code[:, DETAIL], code[:, ARITY] = ops, signs, list(map(len, operand_lists))
    code[:, OPERANDS] = np.cumsum(code[:, ARITY]) - code[:, ARITY]
    code[:, ROWS] = 1
    code[list(assembler.whole), WHOLE] = 1
    code[list(steering), STEERS] = 1
    code[:, SOURCE] = assembler.sources
    code[:, NAMED] = -1
    for symbol, instruction in reversed(list(enumerate(named))):
        if instruction is not None:
            code[instruction, NAMED] = symbol
    ends = np.array(constants)
    _write_slopes(assembler, slopes, code, ends)

    readouts: dict[int, list[tuple[int, int]]] = {i: [] for i in live if instructions[i].op is Op.NETWORK}
    envelope = None
    for i in live:
        op, operands, detail = instructions[i]
        if op is Op.ENVELOPE:
            envelope, code[i, ROWS] = detail.arrays, 0
        elif op is Op.FLOW:
            code[i, ROWS] = detail.results
        elif op is Op.OUTPUT:
            (call,) = operands
            if call in readouts:
                readouts[call].append(detail)
            code[i, DETAIL] = len(readouts[call]) - 1 if call in readouts else detail[0]
            code[call, ROWS] = max(code[call, ROWS], code[i, DETAIL] + 1)
    code[list(readouts), DETAIL] = range(len(readouts))
    calls = [(instructions[call].detail, wanted) for call, wanted in readouts.items()]
    networks = pack_networks(calls, hints.traced)

    return Tape(
        code=code,
        operands=np.array([operand for listed in operand_lists for operand in listed], np.int64),
        constants=ends,
        outputs=np.array(roots, np.int64),
        inputs=assembler.inputs,
        states=states,
        named=len(named),
        flatten=float(hints.flatten),
        depth=hints.depth,
        branches=hints.branches,
        networks=networks,
        envelope=empty_envelope_arrays() if envelope is None else envelope,
        enclose_at=enclose_address(),
        network_at=_network_address() if readouts else 0,
        envelope_at=0 if envelope is None else _envelope_address(),
    )


@functools.cache
def _network_address() -> int:
    return address_of(
        bound_network, pack_networks([]), 0, np.empty((1, 1)), np.empty(1, np.int64), 0, 0, 0, np.empty(1)
    )


@functools.cache
def _envelope_address() -> int:
    return address_of(bound_envelope, empty_envelope_arrays(), np.empty(1), np.empty(1), np.empty(1))
