"""The tapes of one system's step under one set of hints, and the memory to run them in."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from verified_bounds.arithmetic.compiled.meter import Meter
from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.problem import STEP
from verified_bounds.step.assembly import Assembler
from verified_bounds.step.branches import make_workspace
from verified_bounds.step.hints import MOST_TRACED, Name, Slopes, StepHints
from verified_bounds.step.interface import Workspace
from verified_bounds.step.naming import worth_naming
from verified_bounds.step.prices import prices_of
from verified_bounds.step.system import System
from verified_bounds.step.tape import Tape, compile_step

if TYPE_CHECKING:
    from verified_bounds.step.flows.field import Field

_WEIGHT, _SO_FAR = "#discount so far", "#return so far"


class Step:
    """`paid` is `reward` with its discount, and `total` the return after this step."""

    def __init__(self, system: System, reward: int, meter: Meter, hints: StepHints | None = None) -> None:
        self.meter = meter
        self._system, self._given, self._local, graph = system, hints, threading.local(), system.graph
        self.paid = reward if system.discount == 1 else graph.add(Op.MUL, graph.variable(_WEIGHT), reward)
        self.total = graph.add(Op.ADD, graph.variable(_SO_FAR), self.paid)
        self._tapes: dict[tuple[tuple[int, ...], tuple[Name, ...], Slopes, bool], Tape] = {}
        self.field: Field | None = None  # once a tape has a FLOW

    @cached_property
    def hints(self) -> StepHints:
        return self._given or StepHints(self.worth_naming([self.paid]), traced=MOST_TRACED)

    def tape(
        self,
        results: Sequence[int],
        named: Sequence[Name] | None = None,
        slopes: Slopes = (),
        forks: bool = True,
    ) -> Tape:
        """Its results are the next states, then these nodes. `named` replaces that of the hints."""
        key = tuple(results), self.hints.named if named is None else tuple(named), slopes, forks
        if key not in self._tapes:
            assembler, roots = self._assembled(results)
            for op, _, detail in assembler.instructions:
                if op is Op.FLOW:
                    assert self.field in (None, detail)  # a workspace has the memory of one
                    self.field = detail
            instructions = [self._instruction(assembler, name) for name in key[1]]
            found = [(self._instruction(assembler, name), slope) for name, slope in slopes]
            self._tapes[key] = compile_step(
                assembler,
                roots,
                len(self._system.states),
                instructions,
                [(instruction, slope) for instruction, slope in found if instruction is not None],
                self.hints if forks else replace(self.hints, depth=0),
            )
        return self._tapes[key]

    def workspace(self, tape: Tape, symbols: int) -> Workspace:
        """This thread's memory for one of its tapes."""
        spaces = vars(self._local)
        key = f"{id(tape)} {symbols}"
        if key not in spaces:
            spaces[key] = make_workspace(tape, symbols, prices_of(tape), self.meter.counter())
            if (field := self.field) is not None:
                memory = spaces[f"{key} flow"] = field.memory(symbols, self.meter.counter())
                spaces[key] = spaces[key]._replace(flow_at=memory.kernel_at, flow=memory.address)
        return spaces[key]

    def flow_memory(self, tape: Tape, symbols: int) -> Any:
        """The `Flow` behind that workspace."""
        return vars(self._local)[f"{id(tape)} {symbols} flow"].flow

    @cached_property
    def nodes(self) -> dict[Name, int]:
        """By name. A network's call is no value."""
        graph, origins = self._system.graph, self._system.origins
        named = {} if origins is None else origins.by_name()
        return {name: node for name, node in named.items() if graph[node].op not in (Op.NETWORK, Op.FLOW)}

    @cached_property
    def names(self) -> dict[int, Name]:
        """By node."""
        return {node: name for name, node in reversed(self.nodes.items())}

    def worth_naming(self, results: Sequence[int], slopes: Slopes = ()) -> tuple[Name, ...]:
        assembler, roots = self._assembled(results)
        sloped = (self._instruction(assembler, name) for name, _ in slopes)
        if not (chosen := worth_naming(assembler, roots, {i for i in sloped if i is not None})):
            return ()
        names = {assembler.lowered.get(node): name for name, node in reversed(self.nodes.items())}
        for (word, *operands), instruction in assembler.derived.items():
            if all(operand in names for operand in operands):
                names.setdefault(instruction, (word, *(names[operand] for operand in operands)))
        return tuple(names.get(instruction) for instruction in chosen)

    def _instruction(self, assembler: Assembler, name: Name) -> int | None:
        match name:
            case ("inverse" | "difference" as word, *parts):
                return assembler.derived.get((word, *(self._instruction(assembler, part) for part in parts)))
        return assembler.lowered.get(self.nodes.get(name, -1))

    def _assembled(self, results: Sequence[int]) -> tuple[Assembler, list[int]]:
        """Each tape starts from a copy, so that none depends on which others were compiled."""
        assembler, roots = self._common
        assembler = assembler.copy()
        return assembler, roots + assembler.lower(results)

    @cached_property
    def _common(self) -> tuple[Assembler, list[int]]:
        system, variables = self._system, self._system.states + self._system.disturbances
        inputs = [*(v.name for v in variables), STEP, _WEIGHT, _SO_FAR]
        assembler = Assembler(system.graph, inputs, {v.name for v in variables if v.whole})
        return assembler, assembler.lower([system.allowed, system.terminal, *system.next, self.paid])[:-1]
