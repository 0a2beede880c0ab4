"""Establishes that no call of a problem's functions can change what a later call returns.

Each path is traced from the same memory, and whatever it wrote is noted and put back. If anything was written,
every function is traced again from every memory that calls can lead to, and must give the same formulas. A
written number or container is first replaced by an unknown, which covers all its values at once: so a log
passes. If the unknown is read, the real values are tried, and they must be few: so a cache passes.
"""

import operator
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from verified_bounds.errors import InputError
from verified_bounds.readers.python.effects.flags import assigned_flags
from verified_bounds.readers.python.effects.holders import ABSENT, ATOMS, WHOLE, Container, Holder, Namespace
from verified_bounds.readers.python.effects.likeness import is_data, likeness
from verified_bounds.readers.python.effects.memory import Memory, Spot
from verified_bounds.readers.python.effects.observer import DRAWS, Observer
from verified_bounds.readers.python.effects.unknown import Unknown, WasRead
from verified_bounds.readers.python.paths.exploring import KEEPS_STATE, Nodes

_MOST_VALUES = 8  # of one variable
_MOST_MEMORIES = 64
_FEW_KEYS = 3
# What a failed attempt wrote and could not put back. A latch that it set would show no change in the next.
_left_changed: deque[Holder] = deque(maxlen=32)

Writes = dict[Spot, Any]
Observed = Callable[[Callable[[], Any]], Any]  # makes a call under observation
# Prepares the memory for one path, and tidies up after it.
Around = Callable[[Callable[[Observed], Any]], Any]
Tracer = Callable[[Around], Nodes]


class _Trace(NamedTuple):
    where: str
    tracer: Tracer
    result: Nodes


class _Retry(Exception):
    """More has been learned about which variables can be unknown."""


class Purity:
    def __init__(self) -> None:
        self._memory = Memory()
        self._observer = Observer(self._memory)
        self._traces: list[_Trace] = []
        self._writer: dict[Spot, str] = {}
        self._first_writes: list[list[Writes]] = []  # by function and path
        self._unknown: dict[Spot, None] = {}
        self._read: dict[Spot, None] = {}
        self._inherited: set[Spot] = set()

    def trace(self, function: Any, where: str, tracer: Tracer) -> Nodes:
        self._memory.watch_generators()
        self._memory.watch(function, "self")
        writes: list[Writes] = []
        try:
            result = self._traced(where, tracer, {}, writes)
        except InputError as error:
            lost = [spot for path in writes for spot in path if not self._can_replay(spot)]
            if lost and (KEEPS_STATE in str(error) or "StopIteration" in str(error)):
                raise InputError(_cause(lost)) from None
            raise
        self._traces.append(_Trace(where, tracer, result))
        self._first_writes.append(writes)
        return result

    def require(self) -> None:
        """Call this once every function has been traced, since one may read what another writes."""
        self._recall_failed_attempts()
        while self._writer:
            with suppress(_Retry):
                self._explore()
                break
        for flag, other in assigned_flags(self._memory, self._observer.users_code):
            self._require_not_latched(flag, other)
        for holder in [holder for holder in _left_changed if holder.thing in self._memory]:
            _left_changed.remove(holder)

    def _recall_failed_attempts(self) -> None:
        """What is still as they left it counts as written."""
        left = {id(old.thing) for old in _left_changed if old.thing in self._memory and not old.changed()}
        spots = [Spot(h, WHOLE) for h in self._memory.holders if id(h.thing) in left and not h.restorable]
        if writes := {spot: spot.get() for spot in spots if spot not in self._writer}:
            self._writer |= dict.fromkeys(writes, self._traces[0].where)
            self._inherited.update(writes)
            self._first_writes.append([writes])

    @contextmanager
    def plain_calls(self, where: str) -> Iterator[Observed]:
        """For calls with plain numbers, which may take paths that traced ones do not."""
        try:
            yield self._observer.observed
        finally:
            writes = self._undo(thorough=True)
        if self._observer.fault:
            raise InputError(f"{where}: {self._observer.fault}")
        if unforeseen := {spot: value for spot, value in writes.items() if spot not in self._writer}:
            self._writer |= dict.fromkeys(unforeseen, where)
            if any(spot.holder.draws for spot in unforeseen):
                raise self._refusal(unforeseen)
            self._first_writes.append([unforeseen])
            self.require()
        for spot in writes.keys() & self._unknown.keys():  # a record of calls keeps the ordinary ones
            if self._can_replay(spot):
                spot.set(writes[spot])

    def _undo(self, thorough: bool) -> Writes:
        writes = {spot: spot.get() for spot in self._memory.changed(thorough)}
        for spot in writes:
            spot.restore()
            holder = spot.holder
            if not (holder.restorable or holder.draws or spot in self._unknown or holder in _left_changed):
                _left_changed.append(holder)
        return writes

    def _traced(self, where: str, tracer: Tracer, memory: Writes, writes: list[Writes]) -> Nodes:
        """Each path starts from `memory`, and adds the memory that it leaves to `writes`."""

        def around(call: Callable[[Observed], Any]) -> Any:
            try:
                with self._recalled(memory):
                    return call(self._observer.observed)
            finally:
                writes.append(self._undo(thorough=False))

        try:
            result = tracer(around)
        finally:
            watched = self._memory.quick.copy()
            writes.append(late := self._undo(thorough=True))
            for path in writes:
                self._writer = dict.fromkeys(path, where) | self._writer
            if self._observer.fault:
                raise InputError(self._observer.fault)
        # What was noticed only at the end may have misled some paths. From now on it is looked at after each.
        if any(spot.holder not in watched and self._can_replay(spot) for spot in late):
            return self._traced(where, tracer, memory, writes)
        return result

    @contextmanager
    def _recalled(self, memory: Writes) -> Iterator[None]:
        for spot, value in memory.items():
            spot.set(value)
        hidden: Writes = {}
        for spot in self._unknown:
            for place in self._memory.places(spot) or ():
                value = place.get()
                is_there = (
                    spot not in memory if place == spot else type(value) not in ATOMS and value is not ABSENT
                )
                if is_there and place not in hidden:
                    hidden[place] = value
                    place.set(Unknown(partial(self._read.setdefault, spot)))
        try:
            yield
        finally:
            for place, value in hidden.items():
                if isinstance(place.get(), Unknown):
                    place.set(value)

    def _can_replay(self, spot: Spot) -> bool:
        return spot.holder.restorable and spot.holder in self._memory.quick

    def _explore(self) -> None:
        pending: list[Writes] = [{}]
        seen: set[Hashable] = {frozenset()}
        values: dict[Spot, set[Hashable]] = defaultdict(set)

        def add(paths: list[Writes]) -> None:
            for memory in map(self._without_unknowns, _with_caches_filled(paths)):
                alike = {spot: likeness(value, self._memory) for spot, value in memory.items()}
                if (key := frozenset(alike.items())) in seen:
                    continue
                seen.add(key)
                pending.append(memory)
                for spot in memory:
                    values[spot].add(alike[spot])
                    if len(values[spot]) > _MOST_VALUES or len(seen) > _MOST_MEMORIES:
                        raise self._refusal([spot])

        for paths in self._first_writes:
            add(paths)
        unknown = len(self._unknown)
        while pending:
            memory = pending.pop(0)
            if memory or self._unknown:
                self._watch_values(memory)
                for trace in self._traces:
                    add(self._retraced(trace, memory))
            if len(self._unknown) > unknown:
                raise _Retry

    def _retraced(self, trace: _Trace, memory: Writes) -> list[Writes]:
        writes: list[Writes] = []
        result = None
        with suppress(InputError, WasRead):
            result = self._traced(trace.where, trace.tracer, memory, writes)
        if self._observer.fault:
            raise InputError(f"{trace.where}: {self._observer.fault}")
        read = [spot for spot in self._unknown if spot in self._read]
        if result == trace.result and not read:
            return writes
        if not self._unknown or (memory and not read):
            raise self._refusal(memory)
        for spot in read or list(self._unknown):
            self._read[spot] = self._unknown.pop(spot)
        raise _Retry

    def _without_unknowns(self, writes: Writes) -> Writes:
        """Values that code may tell apart with `is` or `isinstance` are always tried as they are."""
        memory = {}
        for spot, value in writes.items():
            can_hide = spot not in self._read and not spot.holder.draws and self._memory.places(spot)
            if can_hide and (spot.key is WHOLE or is_data(value) or not self._can_replay(spot)):
                self._unknown[spot] = None
            elif self._can_replay(spot) and not isinstance(value, Unknown):
                memory[spot] = value
            else:
                raise self._refusal([spot])
        return memory

    def _watch_values(self, memory: Writes) -> None:
        """What a call has stored may itself be changed by the next."""
        for spot, value in memory.items():
            if isinstance(spot.holder, Namespace):
                self._memory.watch(value, spot.name, spot)
            elif isinstance(spot.holder, Container):
                for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                    self._memory.watch(item, spot.holder.name_of(key), Spot(spot.holder, key))

    def _require_not_latched(self, flag: Spot, other: Any) -> None:
        """A latch that was set before tracing shows no change, until it is given another value."""
        left: list[Any] = []

        def around(call: Callable[[Observed], Any]) -> Any:
            flag.set(other)
            try:
                return call(operator.call)
            finally:
                left.append(flag.get())
                flag.set(before)
                self._undo(thorough=False)

        before, reader = flag.get(), None
        for trace in self._traces:
            with suppress(InputError):
                reader = reader or (trace.tracer(around) != trace.result and trace.where)
        if reader and any(value is not other for value in left):
            raise InputError(f"{reader}: {_cause([flag])}")

    def _refusal(self, spots: Iterable[Spot]) -> InputError:
        spots = list(spots)
        read = [spot for spot in spots if spot in self._read or spot.holder.draws] or spots
        if not read:
            return InputError(f"{self._traces[0].where}: two traces differ; {KEEPS_STATE}")
        if read[0] in self._inherited:
            return InputError(
                f"an earlier attempt's functions changed `{read[0].name}`, and these read it; build it afresh, "
                "and make a state of whatever they write to it"
            )
        return InputError(f"{self._writer[read[0]]}: {_cause(read)}")


def _cause(spots: list[Spot]) -> str:
    if draws := [spot.name for spot in spots if spot.holder.draws]:
        also = " (as SciPy's `rvs` does)" if draws[0] == "np.random" else ""
        return f"the function draws random numbers from `{draws[0]}`{also}; {DRAWS}"
    names = ", ".join(f"`{name}`" for name in list(dict.fromkeys(spot.name for spot in spots))[:3])
    return (
        f"the function changes {names}, and later calls depend on that; make it a state, with its first value "
        "in `start` and its update in `next`"
    )


def _with_caches_filled(paths: list[Writes]) -> list[Writes]:
    """Where many paths each add their own entry to a dict, it is tried with them all, not with every subset."""
    added: dict[Spot, dict[Any, Any]] = defaultdict(dict)
    for path in paths:
        for spot, value in path.items():
            if isinstance(spot.holder, Container) and isinstance(value, Mapping):
                added[spot] |= {key: item for key, item in value.items() if key not in spot.holder.kept}
    many = {spot: entries for spot, entries in added.items() if len(entries) > _FEW_KEYS}
    return [{spot: many[spot] | v if spot in many else v for spot, v in path.items()} for path in paths]
