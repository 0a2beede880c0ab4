"""The kinds of object in which something can outlive a call: how each is read, compared and put back."""

import gc
import operator
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from functools import cache
from itertools import compress
from types import MemberDescriptorType, ModuleType, NoneType
from typing import Any

import numpy as np

from verified_bounds.readers.python.effects.libraries import is_library

ABSENT: Any = object()  # the value of a variable that is not set
WHOLE: Any = object()  # the key of an object's whole contents
ATOMS = frozenset({NoneType, bool, int, float, complex, str, bytes, range, Fraction, Decimal}).union(
    set(np.sctypeDict.values()) - {np.void, np.object_}
)
NESTING = frozenset({list, tuple, dict, set, frozenset, deque})
_MOST_RECORDS = 2000  # of one class that are watched one by one

Items = Iterable[tuple[Any, Any]]


def same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and type(a) in ATOMS and bool(a == b))


def _all_same(a: Any, b: Any) -> bool:
    return len(a) == len(b) and (all(map(operator.is_, a, b)) or all(map(same, a, b)))


class Holder:
    """An object that cannot change, though what it holds may. `kept` is what it held when it was first seen."""

    kept: Any = None
    restorable = True
    slow = False  # too large to look at after every call
    draws = False

    def __init__(self, thing: Any, name: str) -> None:
        self.thing, self.name = thing, name

    def items(self) -> Items:
        return ((WHOLE, item) for item in gc.get_referents(self.thing))

    def changed(self) -> Iterable[Any]:
        return ()

    def can_set(self, key: Any) -> bool:
        """Whether another object can take the place of the one at this key."""
        return False

    def get(self, key: Any) -> Any:
        raise NotImplementedError

    def set(self, key: Any, value: Any) -> None:
        raise NotImplementedError

    def original(self, key: Any) -> Any:
        return self.kept

    def name_of(self, key: Any) -> str:
        return self.name


class Link(Holder):
    def __init__(self, thing: Any, name: str, held: Iterable[Any]) -> None:
        super().__init__(thing, name)
        self._held = list(held)

    def items(self) -> Items:
        return ((WHOLE, item) for item in self._held)


class Namespace(Holder):
    """Variables that code reaches by name. This one is a module's globals."""

    def __init__(self, thing: Any, name: str) -> None:
        super().__init__(thing, name)
        self.kept = dict(self.variables())

    def variables(self) -> Mapping[Any, Any]:
        return self.thing

    def items(self) -> Items:
        return self.kept.items()

    def changed(self) -> Iterable[Any]:
        now, kept = self.variables(), self.kept
        if now.keys() == kept.keys() and all(map(operator.is_, now.values(), kept.values())):
            return ()
        keys = [key for key in {**kept, **now} if not same(now.get(key, ABSENT), kept.get(key, ABSENT))]
        return [key for key in keys if key in kept or not isinstance(now[key], ModuleType)]  # not an import

    def can_set(self, key: Any) -> bool:
        return True

    def get(self, key: Any) -> Any:
        return self.variables().get(key, ABSENT)

    def set(self, key: Any, value: Any) -> None:
        _store(self.thing, key, value)

    def original(self, key: Any) -> Any:
        return self.kept.get(key, ABSENT)

    def name_of(self, key: Any) -> str:
        return f"{self.name}.{key}" if self.name else str(key)


def _store(variables: dict[Any, Any], key: Any, value: Any) -> None:
    if value is ABSENT:
        variables.pop(key, None)
    else:
        variables[key] = value


class Attributes(Namespace):
    def variables(self) -> Mapping[Any, Any]:
        if not (slots := _slots(self.thing)):
            return _dict_of(self.thing)
        found = dict(_dict_of(self.thing))
        for name, slot in slots.items():
            with suppress(AttributeError):
                found[name] = slot.__get__(self.thing)
        return found

    def set(self, key: Any, value: Any) -> None:
        if isinstance(self.thing, type):
            type.__delattr__(self.thing, key) if value is ABSENT else type.__setattr__(self.thing, key, value)
        elif slot := _slots(self.thing).get(key):
            slot.__delete__(self.thing) if value is ABSENT else slot.__set__(self.thing, value)
        else:
            _store(_dict_of(self.thing), key, value)


def has_attributes(thing: Any) -> bool:
    return _has_dict(thing) or bool(_slots(thing))


def _has_dict(thing: Any) -> bool:
    return bool(type(thing).__dictoffset__) or issubclass(type(thing), threading.local)


def _dict_of(thing: Any) -> Any:
    return getattr(thing, "__dict__", {}) if _has_dict(thing) else {}


def _slots(thing: Any) -> dict[str, Any]:
    kind: Any = type(thing)
    return _slots_of(kind) if hasattr(kind, "__slots__") else {}


@cache
def _slots_of(kind: Any) -> dict[str, Any]:
    members = (item for base in kind.__mro__ if "__slots__" in vars(base) for item in vars(base).items())
    return {name: member for name, member in members if isinstance(member, MemberDescriptorType)}


class Cell(Namespace):
    """A variable of a closure."""

    def variables(self) -> Mapping[Any, Any]:
        try:
            return {self.name: self.thing.cell_contents}
        except ValueError:
            return {}

    def set(self, key: Any, value: Any) -> None:
        if value is ABSENT:
            del self.thing.cell_contents
        else:
            self.thing.cell_contents = value

    def name_of(self, key: Any) -> str:
        return self.name


class Defaults(Namespace):
    def variables(self) -> Mapping[Any, Any]:
        return self._positional() | (self.thing.__kwdefaults__ or {})

    def _positional(self) -> dict[str, Any]:
        code, values = self.thing.__code__, self.thing.__defaults__ or ()
        return dict(zip(code.co_varnames[code.co_argcount - len(values) :], values, strict=False))

    def set(self, key: Any, value: Any) -> None:
        if key in (positional := self._positional()):
            self.thing.__defaults__ = tuple((positional | {key: value}).values())
        else:
            self.thing.__kwdefaults__[key] = value


class Container(Holder):
    """A list, dict, set or deque."""

    def __init__(self, thing: Any, name: str) -> None:
        super().__init__(thing, name)
        self._base: Any = next(base for base in (dict, list, set, deque) if isinstance(thing, base))
        self.kept = self.get(WHOLE)

    def items(self) -> Items:
        return self.kept.items() if self._base is dict else enumerate(self.kept)

    def changed(self) -> Iterable[Any]:
        now, kept = self.get(WHOLE), self.kept
        if self._base is set:
            return [WHOLE] * (now != kept)
        alike = _all_same(now, kept) and (self._base is not dict or _all_same(now.values(), kept.values()))
        return [WHOLE] * (not alike)

    def can_set(self, key: Any) -> bool:
        return self._base is not set and key is not WHOLE

    def get(self, key: Any) -> Any:
        if key is WHOLE:
            if self._base is dict:
                return dict(self.thing.items())
            return (set if self._base is set else list)(self._base.__iter__(self.thing))
        if self._base is dict:
            return dict.get(self.thing, key, ABSENT)
        return self._base.__getitem__(self.thing, key) if key < len(self.thing) else ABSENT

    def set(self, key: Any, value: Any) -> None:
        if key is not WHOLE:
            self._base.__setitem__(self.thing, key, value)
            return
        self.thing.clear()
        if self._base is dict:
            for name, item in value.items():  # one by one, since a Counter's `update` adds
                self.thing[name] = item
        else:
            (self._base.update if self._base is set else self._base.extend)(self.thing, value)

    def name_of(self, key: Any) -> str:
        return self.name if key is WHOLE or self._base is set else f"{self.name}[{key!r}]"


class Bulk(Container):
    """A large container, with the plain containers inside it flattened at the speed of C."""

    restorable = False  # only its outer level is
    slow = True

    def __init__(self, thing: Any, name: str) -> None:
        super().__init__(thing, name)
        self._nested: list[Any] = []
        self._others: list[Any] = []
        level, seen = self._outer(), {id(thing)}
        while present := set(map(type, level)) - ATOMS:
            kinds = list(map(type, level))
            records = {kind for kind in present if _is_record(kind) and kinds.count(kind) > _MOST_RECORDS}
            self._others += [
                *records,
                *compress(level, map((present - NESTING - records).__contains__, kinds)),
            ]
            nested = list(compress(level, map(NESTING.__contains__, kinds)))
            nested += map(vars, compress(level, map(records.__contains__, kinds)))
            if not seen.isdisjoint(map(id, nested)):
                nested = [item for item in nested if id(item) not in seen]
            seen.update(map(id, nested))
            self._nested += nested
            level = gc.get_referents(*nested)
        self._flat = self._flattened()

    def items(self) -> Items:
        return ((WHOLE, item) for item in self._others)

    def changed(self) -> Iterable[Any]:
        return [WHOLE] * (not _all_same(self._flat, self._flattened()))

    def set(self, key: Any, value: Any) -> None:
        super().set(key, value)
        self._flat = self._flattened()

    def _outer(self) -> list[Any]:
        return list(self.thing.values() if self._base is dict else self._base.__iter__(self.thing))

    def _flattened(self) -> list[Any]:
        flat = self._outer()
        flat += gc.get_referents(*self._nested)
        return flat


def _is_record(kind: type) -> bool:
    """Whether all that an instance holds is in its dict."""
    own = all(not is_library(base.__module__) and "__slots__" not in vars(base) for base in kind.__mro__[:-1])
    return own and bool(kind.__dictoffset__) and kind.__new__ is object.__new__


class Contents(Holder):
    """An object whose state is read, and perhaps written, all at once."""

    def __init__(
        self, thing: Any, name: str, read: Callable[[], Any], write: Callable[[Any], Any] | None = None
    ) -> None:
        super().__init__(thing, name)
        self._read, self._write, self.restorable = read, write, write is not None
        self.kept = read()

    def items(self) -> Items:
        return ()

    def changed(self) -> Iterable[Any]:
        return [WHOLE] * (not _equal(self._read(), self.kept))

    def get(self, key: Any) -> Any:
        return self._read()

    def set(self, key: Any, value: Any) -> None:
        if self._write:
            self._write(value)
        else:
            self.kept = self._read()


def _equal(a: Any, b: Any) -> bool:
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(_equal(a[key], b[key]) for key in a)
    return a.tobytes() == b.tobytes() if isinstance(a, np.ndarray) else a is b or bool(a == b)


class Checksum(Contents):
    slow = True


class Generator(Contents):
    draws = True


class Stream(Contents):
    """An iterator does not show its position, so it counts as changed."""

    def __init__(self, thing: Any, name: str) -> None:
        super().__init__(thing, name, lambda: None)
        self.kept = ABSENT


class Cached(Holder):
    def items(self) -> Items:
        for part in gc.get_referents(self.thing):
            is_cache = type(part) is dict and part is not vars(self.thing)
            yield from ((WHOLE, item) for item in (gc.get_referents(part) if is_cache else [part]))
