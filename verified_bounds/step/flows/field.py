"""A problem's rates and watched formulas, and the tapes that enclose them."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Ints, address_of
from verified_bounds.arithmetic.compiled.parcels import Parcel
from verified_bounds.arithmetic.exponential import make_response
from verified_bounds.arithmetic.forms.layout import FIRST
from verified_bounds.arithmetic.networks.packing import AS_RUN, ESTIMATE, REAL
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.registry import PRIMITIVES
from verified_bounds.model.graph import Graph
from verified_bounds.model.language.builders import piecewise
from verified_bounds.step.assembly import Assembler
from verified_bounds.step.branches import make_workspace
from verified_bounds.step.flows import extremes, integration, linear, taylor
from verified_bounds.step.flows.path import MOST_ORDER, Accuracy, Path
from verified_bounds.step.flows.series import Series
from verified_bounds.step.hints import MOST_TRACED, StepHints
from verified_bounds.step.interface import Workspace
from verified_bounds.step.naming import worth_naming
from verified_bounds.step.prices import prices_of
from verified_bounds.step.tape import ARITY, DETAIL, OP, OPERANDS, Tape, compile_step

_WHICH = "#which"
_HINTS = StepHints(depth=4, branches=8, traced=MOST_TRACED)
# The rows of `Flow.settings`. A replay is worth far more sub-steps than a bound or a simulation.
SETTINGS = {
    AS_RUN: (0.1, 1e-6, 1e-11, 0.25, 1e-3, 1e-6, 1e-6, 0.2, 32, 2.0**-17, 2.0**-8),
    REAL: (0.1, 1e-6, 1e-14, 0.25, 1e-3, 1e-7, 1e-8, 0.2, 32, 2.0**-28, 2.0**-10),
    ESTIMATE: (1.0, 0.0, 1e-9, 1.0, 0.0, 1e-5, 1e-6, 0.0, 8, 2.0**-17, 2.0**-7),
}
_STEEPEST = 1e300
_DERIVATIONS = 2 * MOST_ORDER  # a whole power's chain of derivatives may be far longer


@dataclass(frozen=True, eq=False)
class Field:
    """The payload of a FLOW. The rates are per step, one for each moving value."""

    graph: Graph
    moving: tuple[str, ...]
    held: tuple[str, ...]
    varying: tuple[str, ...]
    rates: tuple[int, ...]
    watched: tuple[int, ...]

    @property
    def results(self) -> int:
        return len(self.moving) + len(self.watched)

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.moving + self.held + self.varying

    @cached_property
    def _rate_tapes(self) -> tuple[Series, Tape, Tape]:
        """Then those with and without forks."""
        assembler = Assembler(self.graph, self.inputs, ())
        rates = assembler.lower(self.rates)
        comparisons = [i for i, found in enumerate(assembler.instructions) if found.op is Op.LT]
        moves, derivatives = _differentiate(assembler, rates, len(self.moving))
        forked = _tape(assembler, rates, (), _HINTS)
        shared = worth_naming(assembler, rates, comparisons)
        bridged = _tape(assembler, rates, comparisons, replace(_HINTS, depth=0), shared)
        lines = []
        for at in sorted(assembler.needed_by([*rates, *derivatives.values()]) - set(range(assembler.inputs))):
            op, first, arity, sign = forked.code[at, [OP, OPERANDS, ARITY, DETAIL]].tolist()
            operands = forked.operands[first : first + min(arity, 3)].tolist() or [0]
            lines.append(
                [at, op, *(operands + operands[:1] * 2)[:3], sign, at in moves, derivatives.get(at, -1)]
            )
        code = np.array(lines, np.int64).reshape(-1, 8)
        series = Series(
            code, forked.constants, np.array(rates), forked.enclose_at, forked.flatten, np.empty(0)
        )
        return series, forked, bridged

    @cached_property
    def _watch_tape(self) -> Tape:
        graph = self.graph
        edges = [graph.constant(k) for k in range(1, len(self.watched))]
        chosen = piecewise(graph, graph.variable(_WHICH), edges, self.watched or [graph.constant(0)])
        assembler = Assembler(graph, (*self.inputs, _WHICH), ())
        return _tape(assembler, assembler.lower([chosen]), (), _HINTS)

    @property
    def cost(self) -> int:
        """Roughly, in interpreted instructions."""
        return 10 * len(self._rate_tapes[0].code) + 30 * len(self.watched) + 50

    def memory(self, symbols: int, work: Ints) -> "FlowMemory":
        """For one thread, and forms with up to so many symbols."""
        (series, forked, bridged), moving, inputs = self._rate_tapes, len(self.moving), len(self.inputs)
        symbols += 2 * inputs + integration.MOST_BLOCKS * moving + bridged.named + 16

        def space(tape: Tape) -> Workspace:
            return make_workspace(tape, symbols, prices_of(tape), work)

        stride, read, watched = len(forked.code), self.graph.reads(*self.watched), len(self.watched)
        rows, known, culprits = (MOST_ORDER + 1) * stride + 1, np.zeros(1, np.int64), np.zeros(2, np.int64)
        path = Path(
            np.empty((rows, FIRST + symbols + 1)), stride, np.empty((3, moving, 2)), moving,
            inputs - len(self.varying), inputs, work,
        )  # fmt: skip
        expanding = taylor.Taylor(
            series._replace(scratch=np.empty(4)),
            np.empty((rows, FIRST + 1)),
            np.zeros((2, stride), np.int64),
            known,
        )
        response = make_response(moving, len(self.varying) + bridged.named)
        coarse = linear.SLIDING if np.isin(forked.code[:, OP], (Op.LT, Op.FLOOR)).any() else linear.COARSE
        linearising = linear.Linear(
            bridged, space(bridged), forked, space(forked), response, np.empty((linear.NOTES, moving)), coarse,
            culprits[:1],
        )  # fmt: skip
        watching = extremes.Extremes(
            self._watch_tape, space(self._watch_tape), np.array([name in read for name in self.inputs], np.int64),
            np.empty((watched, extremes.COLUMNS)), np.empty(watched), np.empty((extremes.DEEPEST, 3)), culprits[1:],
        )  # fmt: skip
        parcels = [
            taylor.PARCELS.pack((expanding, path)),
            linear.PARCELS.pack((linearising, path)),
            extremes.PARCELS.pack((watching, path)),
        ]
        rules = np.column_stack([_rule_addresses(), [parcel.address for parcel in parcels]])
        settings = np.array([SETTINGS[mode] for mode in sorted(SETTINGS)], np.float64)
        flow = integration.Flow(
            path, rules, known, watching.watches, settings, culprits, np.zeros(moving), np.zeros(1)
        )
        parcels.append(integration.PARCELS.pack(flow))
        return FlowMemory(_flow_address(), parcels[-1].address, flow, parcels)

    def culprit(self, flow: integration.Flow) -> int | None:
        """A node that may have been undefined where the latest flow was lost."""
        found = zip((self._watch_tape, self._rate_tapes[1]), flow.culprits[::-1], strict=True)
        return next((tape.node_of(at) for tape, at in found if at >= 0), None)


class FlowMemory(NamedTuple):
    """The addresses are valid while it lives."""

    kernel_at: int
    address: int
    flow: integration.Flow
    parcels: list[Parcel]


@functools.cache
def _rule_addresses() -> tuple[int, ...]:
    accuracy = Accuracy(0.0, 0.0, 0.0, 0.0)
    return (
        address_of(taylor.taylor_step, 0, 0.0, 0, accuracy),
        address_of(linear.linear_step, 0, 0.0, 0, 0, accuracy),
        address_of(extremes.watch_sub_step, 0, extremes.SubStep(0.0, 0.0, 0, 0, 0, 0, 0.0), False),
    )


@functools.cache
def _flow_address() -> int:
    return address_of(integration.take_flow, 0, np.empty((1, 1)), np.empty(1, np.int64), 0, 0, 0)


def _tape(
    assembler: Assembler,
    results: Sequence[int],
    bridged: Sequence[int],
    hints: StepHints,
    named: Sequence[int] = (),
) -> Tape:
    roots = [assembler.number(1), assembler.number(0), *results]
    return compile_step(assembler, roots, 0, named, [(i, _STEEPEST) for i in bridged], hints)


def _differentiate(
    assembler: Assembler, rates: Sequence[int], moving: int
) -> tuple[set[int], dict[int, int]]:
    """The instructions that move, and for the smooth functions among them the instructions of their derivatives."""
    instructions, moves, derivatives, done = assembler.instructions, set(range(moving)), dict[int, int](), 0

    def emit(op: Op, *operands: int | Fraction) -> int:
        return assembler.emit(op, *(x if isinstance(x, int) else assembler.number(x) for x in operands))

    for derivation in range(_DERIVATIONS + 1):
        fresh, done = range(done, len(instructions)), len(instructions)
        for at in fresh:
            op, operands, _ = instructions[at]
            if moves.isdisjoint(operands):
                continue
            moves.add(at)
            rule = PRIMITIVES[op].derivative if op in PRIMITIVES else None
            if rule is not None and moves.isdisjoint(operands[1:]) and derivation < _DERIVATIONS:
                exponent = [assembler.rational(operands[1])] if op is Op.POWI else operands[1:]
                derivatives[at] = rule(emit, at, operands[0], *exponent)
    return moves, derivatives
