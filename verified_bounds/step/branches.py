"""The affine tape evaluator: one step from a region, as a few branches that together hold every transition.

Instructions run on demand, so only the side of an `if` that is taken has to be defined. A comparison that the
region does not decide forks the evaluation, and each side goes on with the region narrowed by its condition.
"""

from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import (
    Floats,
    Ints,
    address_of,
    call_at,
    inlined,
    kernel,
    routine,
)
from verified_bounds.arithmetic.forms.affine import (
    clamp,
    combine,
    copy_row,
    extreme,
    name_error,
    narrow_symbols,
    settle,
    subtract,
    write_range,
)
from verified_bounds.arithmetic.forms.layout import CENTRE, ERROR, FIRST, HIGH, LOW
from verified_bounds.arithmetic.forms.switches import SPARE_ROWS, bridge, relay
from verified_bounds.arithmetic.networks.packing import ESTIMATE, scratch_size
from verified_bounds.arithmetic.ops import DEFINED, NEVER_DEFINED, PERHAPS_UNDEFINED, Op
from verified_bounds.arithmetic.rounding import LARGEST, add_down, add_up
from verified_bounds.step.hints import MOST_BRANCHES, MOST_DEPTH
from verified_bounds.step.interface import (
    BRANCH_PRICE,
    CONFLICT,
    CONTINUES,
    DOUBTFUL,
    ENDS,
    FORK_PRICE,
    GAP,
    OWN,
    PERHAPS_EXCLUDED,
    UNDEFINED,
    Workspace,
    count_work,
)
from verified_bounds.step.operations import compute
from verified_bounds.step.tape import (
    ARITY,
    DETAIL,
    NAMED,
    OP,
    OPERANDS,
    ROWS,
    STEERS,
    WHOLE,
    Tape,
)

_EMPTY = 1024  # no point takes the branch
_INFEASIBLE = -1

_Place = tuple[int, int]  # the frame in use, and how many rows it has


class _Rules(NamedTuple):
    symbols: int
    deepest: int  # no fork opens at this depth
    narrow_all: bool
    mode: int
    flatten: float


def make_workspace(tape: Tape, symbols: int, prices: Ints, work: Ints) -> Workspace:
    instructions, width = len(tape.code), FIRST + symbols + 1
    rows, arity = int(tape.code[:, ROWS].sum()) + SPARE_ROWS + 1, int(tape.code[:, ARITY].max())
    space = Workspace(
        frames=np.empty((MOST_DEPTH + 1, rows, width)),
        results=np.empty((MOST_BRANCHES, len(tape.outputs) - 2, width)),
        kinds=np.empty(MOST_BRANCHES, np.int64),
        culprits=np.empty(MOST_BRANCHES, np.int64),
        conflict=np.empty(1, np.int64),
        crowded=np.empty(1, np.int64),
        row_of=np.where(np.arange(instructions) < tape.inputs, np.arange(instructions), -1),
        trail=np.empty(rows, np.int64),
        forks=np.empty(MOST_DEPTH + 1, np.int64),
        stack=np.empty(instructions + 1, np.int64),
        gathered=np.empty(arity, np.int64),
        scratch=np.empty(scratch_size(tape.networks, symbols) + 4 * arity + 2 * rows + 256),
        prices=prices,
        work=work,
        limits=np.empty((0, 2, 2)),
        step_at=0,
        flow_at=0,
        flow=0,
    )
    if not _step_address:
        _step_address.append(address_of(_take_step, tape, space, 0, False, False, 0))
    return space._replace(step_at=_step_address[0])


_step_address: list[int] = []


@inlined
def _assume(forms: Floats, rows: int, a: int, b: int, margin: float, narrow: bool, rules: _Rules) -> bool:
    """Keep only the points where a + margin ≤ b. Row `rows` is free."""
    forms[a, HIGH] = min(forms[a, HIGH], add_up(forms[b, HIGH], -margin))
    forms[b, LOW] = max(forms[b, LOW], add_down(forms[a, LOW], margin))
    if (
        forms[a, LOW] > forms[a, HIGH]
        or forms[b, LOW] > forms[b, HIGH]
        or not subtract(forms, rows, a, b, rules.symbols, rules.flatten)
    ):
        return False
    return not narrow or narrow_symbols(forms, rows, rows, -margin, rules.symbols, rules.flatten)


@routine
def _fork(
    frames: Floats, depth: int, rows: int, a: int, b: int, margin: float, narrow: bool, rules: _Rules
) -> int:
    """Assume a ≥ b in the frame at `depth`, and a < b in a copy above. Bit i is set if depth + i is feasible."""
    for row in range(rows + 2):
        copy_row(frames[depth + 1], row, frames[depth], row, rules.symbols)
    feasible = 0
    for side in range(2):
        smaller, larger = (a, b) if side else (b, a)
        if _assume(frames[depth + side], rows, smaller, larger, margin * side, narrow, rules):
            feasible |= 1 << side
    return feasible


@inlined
def _call(tape: Tape, space: Workspace, forms: Floats, row: int, at: int, symbols: int, mode: int) -> int:
    """Write the rows of a network, a flow or the Lipschitz envelope. Returns the status."""
    code, gathered, scratch = tape.code, space.gathered, space.scratch
    arity, results = code[at, ARITY], code[at, ROWS]
    for i in range(arity):
        gathered[i] = space.row_of[tape.operands[code[at, OPERANDS] + i]]
    if code[at, OP] == Op.NETWORK:
        call_at(
            tape.network_at,
            (tape.networks, code[at, DETAIL], forms, gathered[:arity], row, symbols, mode, scratch),
        )
    elif code[at, OP] == Op.FLOW:
        if call_at(space.flow_at, (space.flow, forms, gathered[:arity], row, symbols, mode)) != DEFINED:
            return PERHAPS_UNDEFINED
    else:
        low, high, faces = scratch[:arity], scratch[arity : 2 * arity], scratch[2 * arity :]
        for i in range(arity):
            low[i], high[i] = forms[gathered[i], LOW], forms[gathered[i], HIGH]
        call_at(tape.envelope_at, (tape.envelope, low, high, faces))
        for i in range(results):
            write_range(forms, row + i, min(faces[i], LARGEST), max(faces[i], -LARGEST), symbols)
    feasible = True
    for i in range(results):
        feasible &= settle(forms, row + i, symbols, tape.flatten)
    return DEFINED if feasible else _INFEASIBLE


@inlined
def _missing_operand(tape: Tape, row_of: Ints, forms: Floats, at: int) -> int:
    """An operand that the instruction needs and that has no row yet, or −1."""
    first, last = tape.code[at, OPERANDS], tape.code[at, OPERANDS] + tape.code[at, ARITY]
    if tape.code[at, OP] == Op.SELECT and row_of[tape.operands[first]] >= 0:
        condition = row_of[tape.operands[first]]
        # Where no run is, a limit may leave it neither 0 nor 1. It then counts as true, as in `_execute`.
        is_true = forms[condition, LOW] > 0.0
        is_false = forms[condition, HIGH] < 1.0 and not is_true
        first, last = first + (2 if is_false else 1), last - (1 if is_true else 0)
    for i in range(first, last):
        if row_of[tape.operands[i]] < 0:
            return tape.operands[i]
    return -1


@inlined
def _limit(limits: Floats, at: int, which: int, forms: Floats, row: int) -> None:
    if len(limits):
        clamp(forms, row, limits[at, which, 0], limits[at, which, 1])


@inlined
def _decide(
    op: int, forms: Floats, row: int, a: int, b: int, whole: bool, rules: _Rules, limits: Floats, at: int
) -> tuple[float, float]:
    """The least and greatest value of a comparison or a floor."""
    if op == Op.FLOOR:
        if rules.mode == ESTIMATE and forms[a, ERROR] < np.inf:
            return np.floor(forms[a, CENTRE]), np.floor(forms[a, CENTRE])
        return np.floor(forms[a, LOW]), np.floor(forms[a, HIGH])
    if rules.mode == ESTIMATE:
        value = 1.0 if forms[a, CENTRE] < forms[b, CENTRE] and not forms[a, LOW] >= forms[b, HIGH] else 0.0
        return value, value
    subtract(forms, row, a, b, rules.symbols, rules.flatten)
    _limit(limits, at, GAP, forms, row)
    low, high = forms[row, LOW], forms[row, HIGH]
    if low >= 0.0 or (whole and low > -1.0):
        return 0.0, 0.0
    return (1.0 if high < 0.0 else 0.0), 1.0


@inlined
def _branch(
    tape: Tape, space: Workspace, at: int, a: int, b: int, place: _Place, rules: _Rules
) -> tuple[int, int]:
    """Write the row of a comparison or a floor, forking if it can take two values. Returns the status and depth."""
    code, (depth, row), symbols = tape.code, place, rules.symbols
    op, first, forms = code[at, OP], code[at, OPERANDS], space.frames[depth]
    whole = op == Op.LT and code[tape.operands[first], WHOLE] == code[tape.operands[first + 1], WHOLE] == 1
    low, high = _decide(op, forms, row, a, b, whole, rules, space.limits, at)
    if high - low > 1.0:
        forms[row, LOW], forms[row, HIGH] = low, high
        combine(forms, row, 1.0, a, 0.0, a, -1.0, 0.0, symbols)
        settle(forms, row, symbols, rules.flatten)
        return DEFINED, depth
    if high - low == 1.0 and tape.constants[at, 0] > 0.0:
        relay(forms, row, tape.constants[at, 0], symbols)
        settle(forms, row, symbols, rules.flatten)
        return DEFINED, depth
    if high - low != 1.0 or depth >= rules.deepest:
        space.crowded[0] |= high - low == 1.0 and depth < tape.depth
        write_range(forms, row, low, high, symbols)
        return DEFINED, depth
    if op == Op.FLOOR:
        b = row + 1
        write_range(forms, b, high, high, symbols)
    narrow = rules.narrow_all or code[at, STEERS] == 1
    feasible = _fork(space.frames, depth, row, a, b, 1.0 if whole else 0.0, narrow, rules)
    if_less, otherwise = (1.0, 0.0) if op == Op.LT else (low, high)
    write_range(forms, row, otherwise, otherwise, symbols)
    if feasible & 2:
        space.forks[depth] = row + 1 if feasible & 1 else _INFEASIBLE
        depth += 1
        write_range(space.frames[depth], row, if_less, if_less, symbols)
    return (DEFINED if feasible else _INFEASIBLE), depth


@inlined
def _execute(tape: Tape, space: Workspace, at: int, place: _Place, rules: _Rules) -> tuple[int, int]:
    """Write the rows of an instruction whose operands are ready. Returns the status and the depth."""
    code, (depth, row), symbols = tape.code, place, rules.symbols
    op, first, arity, forms = code[at, OP], code[at, OPERANDS], code[at, ARITY], space.frames[depth]
    a = space.row_of[tape.operands[first]] if arity > 0 else 0
    b = space.row_of[tape.operands[first + 1]] if arity > 1 else a
    c = space.row_of[tape.operands[first + 2]] if arity > 2 else a
    status = DEFINED
    if op == Op.CONST:
        write_range(forms, row, tape.constants[at, 0], tape.constants[at, 1], symbols)
    elif op == Op.UNDEFINED:
        status = NEVER_DEFINED
    elif op == Op.LT or op == Op.FLOOR:
        status, depth = _branch(tape, space, at, a, b, place, rules)
    elif op == Op.NETWORK or op == Op.ENVELOPE or op == Op.FLOW:
        status = _call(tape, space, forms, row, at, symbols, rules.mode)
    elif op == Op.OUTPUT:
        copy_row(forms, row, forms, a + code[at, DETAIL], symbols)
    elif op == Op.SELECT and (forms[a, LOW] > 0.0 or forms[a, HIGH] < 1.0):
        copy_row(forms, row, forms, b if forms[a, LOW] > 0.0 else c, symbols)
    elif op == Op.SELECT and code[at, DETAIL] == 0:
        write_range(
            forms, row, min(forms[b, LOW], forms[c, LOW]), max(forms[b, HIGH], forms[c, HIGH]), symbols
        )
    else:
        if op == Op.SELECT:
            compared = code[abs(code[at, DETAIL]), OPERANDS]
            less, more = space.row_of[tape.operands[compared]], space.row_of[tape.operands[compared + 1]]
            sides = (more, less) if code[at, DETAIL] > 0 else (less, more)
            if code[at, DETAIL] == at:
                sides = (a, a)
            bridge(forms, row, (a, b, c), sides, tape.constants[at, 0] or 1.0, symbols)
        elif op == Op.MIN or op == Op.MAX:
            subtract(forms, row, a, b, symbols, tape.flatten)
            _limit(space.limits, at, GAP, forms, row)
            extreme(forms, row, a, b, 1.0 if op == Op.MAX else -1.0, tape.constants[at, 0] or 1.0, symbols)
        else:
            constant = (tape.constants[at, 0], tape.constants[at, 1])
            rule = (op, code[at, DETAIL], constant, tape.enclose_at, tape.flatten)
            status = compute(rule, forms, row, a, b, c, symbols, rules.mode, space.scratch)
        if op == Op.WITHIN and forms[b, LOW] > forms[c, HIGH]:
            space.conflict[0] = at
        if status == DEFINED and not _finish(forms, row, code[at, WHOLE] == 1, rules):
            status = _INFEASIBLE
    _limit(space.limits, at, OWN, forms, row)
    if code[at, NAMED] >= 0:
        name_error(space.frames[depth], row, symbols - tape.named + code[at, NAMED])
    return status, depth


@inlined
def _demand(tape: Tape, space: Workspace, root: int, place: _Place, rules: _Rules) -> tuple[int, int, _Place]:
    """Evaluate an instruction and all that it needs. Returns the status and the last instruction that ran."""
    (depth, rows), stack, status, at = place, space.stack, DEFINED, root
    stack[0], top = root, 1 if space.row_of[root] < 0 else 0
    while top > 0 and status == DEFINED:
        at = stack[top - 1]
        missing = _missing_operand(tape, space.row_of, space.frames[depth], at)
        if missing >= 0:
            stack[top], top = missing, top + 1
            continue
        status, depth = _execute(tape, space, at, (depth, rows), rules)
        count_work(space, at, 1, rules.symbols, rules.mode)
        space.row_of[at], space.trail[rows], top = rows, at, top - 1
        for row in range(rows + 1, rows + tape.code[at, ROWS]):
            space.trail[row] = at
        rows += tape.code[at, ROWS]
    return status, at, (depth, rows)


@inlined
def _evaluate(
    tape: Tape, space: Workspace, place: _Place, last: bool, rules: _Rules
) -> tuple[int, int, _Place]:
    """Evaluate the outputs of one branch. Returns its kind, and the instruction to blame if it is doubtful."""
    kind = 0
    for position in range(len(tape.outputs)):
        if (position == 1 and last) or (2 <= position < 2 + tape.states and not kind & CONTINUES):
            kind |= ENDS
            continue
        status, at, place = _demand(tape, space, tape.outputs[position], place, rules)
        if status == _INFEASIBLE:
            return (kind & PERHAPS_EXCLUDED) | _EMPTY, at, place
        if status != DEFINED:
            return (
                (kind & PERHAPS_EXCLUDED) | DOUBTFUL | (UNDEFINED if status == NEVER_DEFINED else 0),
                at,
                place,
            )
        value = space.frames[place[0], space.row_of[tape.outputs[position]]]
        if position == 0 and value[HIGH] < 1.0:
            return PERHAPS_EXCLUDED | _EMPTY, at, place
        if position == 0 and value[LOW] <= 0.0:
            kind |= PERHAPS_EXCLUDED
        if position == 1:
            kind |= (ENDS if value[HIGH] >= 1.0 else 0) | (CONTINUES if value[LOW] <= 0.0 else 0)
    return kind, space.conflict[0], place


@inlined
def _backtrack(tape: Tape, space: Workspace, place: _Place) -> _Place:
    """Return to the latest fork whose other side is feasible; the depth is −1 if there is none."""
    depth = place[0] - 1
    while depth >= 0 and space.forks[depth] == _INFEASIBLE:
        depth -= 1
    kept = space.forks[depth] if depth >= 0 else tape.inputs
    for row in range(kept, place[1]):
        space.row_of[space.trail[row]] = -1
    return depth, kept


@kernel
def _take_step(tape: Tape, space: Workspace, given: int, last: bool, narrow_all: bool, mode: int) -> int:
    place, branches, excluded = (0, tape.inputs), 0, 0
    space.conflict[0], space.crowded[0] = -1, 0
    while place[0] >= 0:
        rules = _Rules(
            given + tape.named, min(tape.depth, tape.branches - 1 - branches), narrow_all, mode, tape.flatten
        )
        kind, culprit, place = _evaluate(tape, space, place, last, rules)
        count_work(space, BRANCH_PRICE, 1, rules.symbols, mode)
        count_work(space, FORK_PRICE, place[1] if place[0] else 0, rules.symbols, mode)
        excluded |= kind & PERHAPS_EXCLUDED
        if not kind & (_EMPTY | DOUBTFUL):
            # Only now, since a later fork re-parametrises every earlier row.
            for position in range(2 if kind & CONTINUES else 2 + tape.states, len(tape.outputs)):
                row = space.row_of[tape.outputs[position]]
                copy_row(space.results[branches], position - 2, space.frames[place[0]], row, rules.symbols)
        if not kind & _EMPTY:
            space.kinds[branches] = kind | (CONFLICT if space.conflict[0] >= 0 else 0)
            space.culprits[branches], branches = culprit, branches + 1
        place = _backtrack(tape, space, place)
    for branch in range(branches):
        space.kinds[branch] |= excluded
    return branches


@inlined
def _finish(forms: Floats, row: int, whole: bool, rules: _Rules) -> bool:
    feasible = settle(forms, row, rules.symbols, rules.flatten)
    if whole:
        forms[row, LOW], forms[row, HIGH] = np.ceil(forms[row, LOW]), np.floor(forms[row, HIGH])
    return feasible and forms[row, LOW] <= forms[row, HIGH]
