"""One step from a region, as a few branches that together hold every transition.

Instructions run on demand, so only the side of a SELECT that is taken has to be defined. A comparison that
the region does not decide forks the evaluation, and each side goes on narrowed by its condition.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from flint import arb

from . import forms, ranges
from .curves import angle, curve
from .forms import ONE, ZERO, Empty, Form, flat, settled, within
from .ranges import INF, Undefined, add_down, add_up, ceil, floor
from .tape import Tape
from .workers import checkpoint

# Past these, an undecided comparison is taken as [0, 1], and a SELECT as the hull of its sides.
_MOST_BRANCHES, _DEEPEST = 48, 16
Values = dict[Any, Form]  # by instruction, and a call's results by (call, readout)


class Branch(NamedTuple):
    ends: bool  # the run may end here
    next: list[Form]  # empty unless it may go on
    rest: list[Form]


class _Fork(Exception):
    """Holds the instruction, its two sides (a < b + margin or not), and its value on each."""


def take_step(tape: Tape, inputs: Sequence[Form], symbols: int, last: bool, narrow_all: bool) -> list[Branch]:
    """The inputs use the first `symbols` symbols. Raises `Undefined` if a needed formula may be."""
    branches: list[Branch] = []
    pending: list[tuple[Values, int]] = [(dict(enumerate(inputs)), 0)]
    while pending:
        checkpoint.get()()
        values, depth = pending.pop()
        may_fork = depth < _DEEPEST and len(branches) + depth + 1 < _MOST_BRANCHES
        try:
            branches.append(_Evaluation(tape, values, symbols, may_fork).branch(last))
        except Empty:
            continue
        except _Fork as fork:
            at, a, b, margin, results = fork.args
            for less, (smaller, larger) in enumerate(((b, a), (a, b))):
                with suppress(Empty):
                    side = _assuming(
                        values, smaller, larger, margin * less, narrow_all or at in tape.steering
                    )
                    side[at] = flat((results[less], results[less]))
                    pending.append((side, depth + less))
    return branches


def _assuming(values: Values, a: Any, b: Any, margin: int, narrow: bool) -> Values:
    """Keep only the points where a + margin ≤ b."""
    values = dict(values)
    values[a] = within(values[a], (-INF, add_up(values[b].range[1], -margin)))
    values[b] = within(values[b], (add_down(values[a].range[0], margin), INF))
    difference = forms.subtract(values[a], values[b])
    parts = forms.symbols_where(difference, 1, -margin) if narrow else {}
    middles = {symbol: ranges.middle(part) for symbol, part in parts.items()}
    return {at: forms.restricted(form, middles) for at, form in values.items()} if parts else values


class _Evaluation(NamedTuple):
    tape: Tape
    values: Values
    symbols: int
    may_fork: bool

    def branch(self, last: bool) -> Branch:
        allowed, terminal, *outputs = self.tape.outputs
        if self.value(allowed).range[1] < 1:
            raise Empty
        surely_ends, may_end = (1, 1) if last else self.value(terminal).range
        following = [] if surely_ends > 0 else list(map(self.value, outputs[: self.tape.states]))
        return Branch(may_end >= 1, following, list(map(self.value, outputs[self.tape.states :])))

    def value(self, root: int) -> Form:
        tape, values, stack = self.tape, self.values, [root]
        while root not in values:
            at = stack[-1]
            op, operands, payload = tape.code[at]
            if op == "SELECT" and operands[0] in values:
                low, high = values[operands[0]].range
                operands = operands[1:2] if low > 0 else operands[2:] if high < 1 else operands[1:]
            for operand in operands:
                if operand not in values:
                    if operand not in tape.constants:
                        stack.append(operand)
                        break
                    values[operand] = tape.constants[operand]
            else:
                form = self.apply(at, op, operands, payload)
                values[stack.pop()] = (
                    forms.named(form, self.symbols + tape.named[at]) if at in tape.named else form
                )
        return values[root]

    def apply(self, at: int, op: str, operands: Sequence[int], payload: Any) -> Form:
        values = self.values
        given = [values[operand] for operand in operands]
        if op in _STRUCTURAL:
            return self.structural(at, op, operands, payload, given)
        form = _compute(op, *given)
        return within(form, (ceil(form.range[0]), floor(form.range[1]))) if at in self.tape.whole else form

    def structural(self, at: int, op: str, operands: Sequence[int], payload: Any, given: list[Form]) -> Form:
        match op:
            case "CONST":
                return self.tape.constants[at]
            case "SELECT":
                return given[0] if len(given) == 1 else flat(ranges.hull(given[0].range, given[1].range))
            case "LT":
                return self.less(at, *operands)
            case "FLOOR":
                return self.floor(at, operands[0])
            case "OUTPUT":
                return self.values[operands[0], payload]
            case "NETWORK":
                results = payload.bound(given, self.tape.readouts[at])
            case "ENVELOPE":
                faces = payload.faces(tuple(form.range for form in given))
                results = [flat(faces[face]) for face, _ in self.tape.readouts[at]]
            case _:
                raise Undefined
        self.values.update(
            ((at, key), form) for key, form in zip(self.tape.readouts[at], results, strict=True)
        )
        return results[0]

    def less(self, at: int, a: int, b: int) -> Form:
        whole = a in self.tape.whole and b in self.tape.whole
        low, high = forms.subtract(self.values[a], self.values[b]).range
        if low >= 0 or (whole and low > -1):
            return flat((0.0, 0.0))
        if high >= 0 and self.may_fork:
            raise _Fork(at, a, b, int(whole), (0.0, 1.0))
        return flat((float(high < 0), 1.0))

    def floor(self, at: int, a: int) -> Form:
        low, high = ranges.enclose("FLOOR", self.values[a].range)
        if add_up(low, 1) < high:
            return forms.scaled((low, high), ONE, self.values[a], arb(-0.5), arb(0.5))
        if add_down(low, 1) == high > low and self.may_fork:
            self.values["edge"] = flat((high, high))
            raise _Fork(at, a, "edge", 0, (high, low))
        return flat((low, high))


_STRUCTURAL = {"CONST", "SELECT", "LT", "FLOOR", "OUTPUT", "NETWORK", "ENVELOPE", "UNDEFINED"}


def _compute(op: str, a: Form, *others: Form) -> Form:
    b = others[0] if others else a
    match op:
        case "ADD":
            return forms.add(a, b)
        case "MUL":
            return forms.product(ranges.times(a.range, b.range), a, b)
        case "SUB":
            return forms.subtract(a, b)
        case "DIV":  # the last operand is 1/b
            return forms.product(ranges.over(a.range, b.range), a, others[1])
        case "NEG":
            return forms.scaled(ranges.negative(a.range), -ONE, a, ZERO, ZERO)
        case "ABS":
            return forms.absolute(a)
        case "MIN" | "MAX":
            return forms.extreme(op, a, b)
        case "WITHIN":  # between its ends in either order, so that sources that conflict leave something
            return settled(*within(a, ranges.hull(b.range, others[1].range))[:4])
        case "SLACK":
            slack = max(b.range[1], 0.0)
            return forms.scaled(ranges.plus(a.range, (-slack, slack)), ONE, a, ZERO, arb(slack))
        case "ATAN2":
            return angle(a, b)
    return curve(op, a, b.range)
