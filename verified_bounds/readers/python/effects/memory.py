"""Everything that the code which has run so far can reach, and what has changed in it.

An attribute or a global is followed only once some code that runs has its name. So a notebook's other
variables, and an agent's replay buffer, cost nothing.
"""

import sys
from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from verified_bounds.readers.python.effects.holders import (
    ATOMS,
    WHOLE,
    Attributes,
    Cached,
    Holder,
    Namespace,
)
from verified_bounds.readers.python.effects.libraries import OURS, is_bystander, is_library, package_of
from verified_bounds.readers.python.effects.parts import global_generators, holders_of

_REFLECTION = {"getattr", "setattr", "vars", "globals", "__dict__", "attrgetter", "methodcaller"}
_MOST_QUICK = 500


class Spot(NamedTuple):
    """A variable, or with the key WHOLE an object's contents."""

    holder: Holder
    key: Any

    @property
    def name(self) -> str:
        return self.holder.name_of(self.key)

    def get(self) -> Any:
        return self.holder.get(self.key)

    def set(self, value: Any) -> None:
        self.holder.set(self.key, value)

    def restore(self) -> None:
        self.set(self.holder.original(self.key))


def names_in(code: CodeType) -> set[str]:
    """Strings count, since they may name attributes."""
    words = (*code.co_names, *(item for item in code.co_consts if type(item) is str and len(item) < 100))
    return {part for word in words for part in word.split(".")}


class Memory:
    def __init__(self) -> None:
        self.holders: list[Holder] = []
        self.quick: dict[Holder, None] = {}  # those that are looked at after every call
        self._caches: list[Holder] = []
        self._things: dict[int, Any] = {}
        self._held_in: dict[int, set[Spot]] = defaultdict(set)
        self._users_names: set[str] = set()
        self._names: set[str] = set()  # the libraries' too
        self._unnamed: dict[Any, list[Holder]] = defaultdict(list)
        self._pending: deque[tuple[Any, str]] = deque()

    def things_since(self, count: int) -> list[Any]:
        return list(islice(self._things.values(), count, None))

    def __len__(self) -> int:
        return len(self._things)

    def __contains__(self, thing: Any) -> bool:
        return id(thing) in self._things

    def watch(self, thing: Any, name: str, place: Spot | None = None) -> None:
        if place:
            self._held_in[id(thing)].add(place)
        self._pending.append((thing, name))
        self._walk()

    def watch_generators(self) -> None:
        for generator, name in global_generators():
            self.watch(generator, name)

    def meet(self, code: CodeType, variables: dict[str, Any]) -> None:
        """Call this before the code first runs, with its globals."""
        names, module = names_in(code), variables.get("__name__")
        fresh = names - self._names
        self._names |= names
        if not is_library(module):
            fresh = set(self._unnamed) if names & _REFLECTION else names - self._users_names
            self._users_names |= names
            self._add_globals(variables, "")
            imports = [*code.co_names, *map(package_of, code.co_names), variables.get("__package__")]
            self._pending += [(sys.modules[name], name) for name in imports if name in sys.modules]
        for key in fresh & self._unnamed.keys():
            for holder in self._unnamed.pop(key):
                self._follow(holder, [(key, holder.kept[key])])
        self._walk()

    def changed(self, thorough: bool) -> list[Spot]:
        holders: Iterable[Holder] = self.holders if thorough else self.quick
        spots = [
            Spot(holder, key) for holder in holders for key in holder.changed() if self._named(holder, key)
        ]
        self.quick |= {spot.holder: None for spot in spots if not spot.holder.slow}
        for cache in self._caches:
            self._follow(cache, cache.items())
        self._walk()
        return spots

    def places(self, spot: Spot) -> set[Spot] | None:
        """The variables and items through which the spot is reached, if they can all be given another value."""
        found, seen, pending = set(), set(), [spot]
        while pending:
            holder, key = place = pending.pop()
            if key is not WHOLE and holder.can_set(key):
                found.add(place)
            elif id(holder.thing) not in seen:
                seen.add(id(holder.thing))
                if not (outer := self._held_in.get(id(holder.thing))) or isinstance(holder.thing, type):
                    return None
                pending += outer
        return found or None

    def _named(self, holder: Holder, key: Any) -> bool:
        if type(holder) is Namespace:
            reflects = not is_library(holder.kept.get("__name__")) and "globals" in self._users_names
            return key in self._users_names or (reflects and not _is_special(key))
        if type(holder) is Attributes:
            return key in self._names or _is_special(key) or not _REFLECTION.isdisjoint(self._users_names)
        return True

    def _follow(self, holder: Holder, items: Iterable[tuple[Any, Any]]) -> None:
        for key, value in items:
            if type(value) in ATOMS:
                continue
            if self._named(holder, key):
                self._held_in[id(value)].add(Spot(holder, key))
                if id(value) not in self._things:
                    self._pending.append((value, holder.name_of(key)))
            else:
                self._unnamed[key].append(holder)

    def _walk(self) -> None:
        while self._pending:
            thing, name = self._pending.popleft()
            if type(thing) in ATOMS or thing in self or package_of(type(thing).__module__) == OURS:
                continue
            self._things[id(thing)] = thing
            if issubclass(type(thing), ModuleType):
                if thing is not sys and not is_bystander(vars(thing).get("__name__")):
                    self._add_globals(vars(thing), name)
                continue
            holders: list[Holder] = []
            with suppress(Exception):  # what cannot be read, such as a dead proxy, is left to the comparison
                holders += holders_of(thing, name)
            for holder in holders:
                self._add(holder)
            if type(thing) is FunctionType:
                self._pending += zip(thing.__closure__ or (), thing.__code__.co_freevars, strict=True)

    def _add_globals(self, variables: dict[str, Any], name: str) -> None:
        if variables not in self:
            self._things[id(variables)] = variables
            self._add(Namespace(variables, name))

    def _add(self, holder: Holder) -> None:
        if isinstance(holder, Cached):
            self._caches.append(holder)
        if type(holder).changed is not Holder.changed:
            self.holders.append(holder)
            if not holder.slow and (
                len(self.quick) < _MOST_QUICK or holder.draws or type(holder) is Namespace
            ):
                self.quick[holder] = None
        self._follow(holder, holder.items())


def _is_special(key: Any) -> bool:
    return isinstance(key, str) and key.startswith("__") and key.endswith("__")
