"""Picks the errors that are worth a symbol of their own. Nothing here is trusted: any choice is sound."""

import itertools
from collections import Counter
from collections.abc import Collection, Sequence

from verified_bounds.arithmetic.ops import Op
from verified_bounds.halting import checkpoint
from verified_bounds.step.assembly import Assembler

_MOST = 24  # each symbol slows every instruction
_LINEAR = {Op.CONST, Op.INPUT, Op.NEG, Op.ADD, Op.SUB, Op.SELECT, Op.WITHIN, Op.LT, Op.UNDEFINED}


def worth_naming(assembler: Assembler, outputs: Sequence[int], sloped: Collection[int]) -> list[int]:
    """The first instructions that carry an error of linearisation and are used more than once."""
    instructions, live = assembler.instructions, sorted(assembler.needed_by(outputs))
    uses = Counter(itertools.chain(outputs, *(instructions[i].operands for i in live)))
    # A flow spreads each operand over many states.
    uses.update(x for i in live if instructions[i].op is Op.FLOW for x in instructions[i].operands)
    inexact: set[int] = set()
    named: list[int] = []
    for i in live:
        checkpoint()
        op, operands, _ = instructions[i]
        if op in (Op.NETWORK, Op.ENVELOPE, Op.FLOW, Op.LT) and i not in sloped:
            continue
        constant = [instructions[operand].op is Op.CONST for operand in operands]
        linear = op in _LINEAR or (op is Op.MUL and any(constant)) or (op is Op.DIV and constant[1])
        if not linear or i in sloped or inexact.intersection(operands[:1] if op is Op.WITHIN else operands):
            if uses[i] > 1 and len(named) < _MOST:
                named.append(i)
            else:
                inexact.add(i)
    return named
