"""The names that a problem file declares, and its values read as formulas over them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from itertools import repeat
from typing import Any

from verified_bounds.errors import InputError
from verified_bounds.model import limits
from verified_bounds.model.graph import Graph
from verified_bounds.model.language.builders import truth
from verified_bounds.model.language.formula import located, lower, single
from verified_bounds.model.language.long_lists import LONG, LongList, Numbers, SpannedGraph
from verified_bounds.model.language.syntax import Syntax
from verified_bounds.model.language.vocabulary import Items, Value
from verified_bounds.model.numerals import exact_number
from verified_bounds.model.whole import WholeNodes
from verified_bounds.readers.section import Section, describe


class Deferred(ABC):
    """Something in a formula's place that is not text, such as a Python function."""

    @abstractmethod
    def names(self) -> set[str]:
        """The names that must be bound first."""

    @abstractmethod
    def value(self, scope: "Namespace") -> Value: ...


class _Names(Mapping[str, Value]):
    """What each name stands for. A column enters the graph only as far as it is read."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.bound: dict[str, Value | Numbers] = {}
        self.used: set[str] = set()

    def __getitem__(self, name: str) -> Value:
        value = self.bound[name]
        self.used.add(name)
        if isinstance(value, Numbers):
            value = self.bound[name] = self._listed(value)
        return value

    def _listed(self, numbers: Numbers) -> Value:
        if len(numbers) <= LONG:
            return Items(map(self._graph.constant, numbers))
        return LongList(len(numbers), lambda row: self._graph.constant(numbers[row]), numbers)

    def __contains__(self, name: object) -> bool:
        return name in self.bound

    def __iter__(self) -> Iterator[str]:
        return iter(self.bound)

    def __len__(self) -> int:
        return len(self.bound)


def _in_full(value: Value) -> Value:
    if isinstance(value, int):
        return value
    if isinstance(value, LongList) and len(value) > limits.REACHED_ITEMS:
        raise InputError(
            f"a column of {len(value):,} rows is past the limit of {limits.REACHED_ITEMS:,} for a function; "
            'pick its item in a formula, as in define={"price": "tariff.price[step]"}, and read that'
        )
    return Items(map(_in_full, value)) if isinstance(value, LongList | Items) else value


class Namespace(Mapping[str, Value]):
    """Each reading method takes a TOML value, and `where`: how a message names its key."""

    def __init__(self) -> None:
        self.graph = SpannedGraph()
        self.whole = WholeNodes(self.graph)
        self._names = _Names(self.graph)
        self.used = self._names.used
        self._syntax: dict[str, Syntax] = {}

    def __getitem__(self, name: str) -> Value:
        """With every item of its lists, as a Python function needs them."""
        return _in_full(self._names[name])

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def bind(self, name: str, value: Value) -> None:
        self._names.bound[name] = value

    def bind_input(self, name: str, whole: bool = False) -> None:
        if whole:
            self.whole.inputs.add(name)
        self.bind(name, self.graph.variable(name))

    def bind_column(self, name: str, numbers: Numbers) -> None:
        self._names.bound[name] = numbers

    def names_read(self, value: Any, where: str) -> set[str]:
        if isinstance(value, list):
            return set().union(*map(self.names_read, value, repeat(where)))
        if isinstance(value, Deferred):
            return value.names()
        with located(where):
            return self._parsed(value).names() if isinstance(value, str) else set()

    def value(self, value: Any, where: str) -> Value:
        """A number, a formula, or a list of either."""
        with located(where):
            return self._value(value)

    def formula(self, value: Any, where: str) -> int:
        with located(where):
            if isinstance(value, list):
                raise InputError(f"expected a number or a formula in quotes, not {describe(value)}")
            return single(self._value(value), "its result" if isinstance(value, Deferred) else value)

    def condition(self, value: Any, where: str) -> int:
        return truth(self.graph, self.formula(value, where))

    def flat_list(self, value: Any, where: str) -> tuple[int, ...]:
        """A formula that is itself a list gives all its items."""
        flat: list[int] = []
        pending = [self.value(value, where)]
        while pending:
            item = pending.pop()
            if isinstance(item, int):
                flat.append(item)
            else:
                pending += reversed(item)
        return tuple(flat)

    def number(self, value: Any, where: str) -> Fraction:
        """A number, or a formula such as "1/3" with a rational value."""
        number = self.graph.value(self.formula(value, where))
        if number is None or isinstance(value, bool):
            raise InputError(f"{where}: expected a plain number, not {describe(value)}")
        return number

    def number_at(self, section: Section, key: str) -> Fraction:
        return self.number(section[key], section.place(key))

    def optional_number(self, section: Section, key: str) -> Fraction | None:
        return self.number_at(section, key) if key in section else None

    def range(self, value: Any, where: str) -> tuple[int, int]:
        """`[low, high]`, or one value for both ends."""
        ends = self.value(value, where) if isinstance(value, list | Deferred) else self.formula(value, where)
        match ends:
            case int():
                return ends, ends
            case (int(low), int(high)):
                return low, high
        raise InputError(
            f"{where}: expected one value or [low, high], not {describe(ends)}; "
            "for a finite set write { values = [...] }"
        )

    def finite_set(self, value: Any, where: str) -> tuple[int, ...]:
        """`{ values = [...] }`, or just the list, without repeats."""
        if isinstance(value, Mapping):
            value = Section(value, where).allow(["values"])["values"]
        if not (members := self.flat_list(value, where)):
            raise InputError(f"{where}: the set is empty; list at least one value")
        return tuple(dict.fromkeys(members))

    def _parsed(self, text: str) -> Syntax:
        if text not in self._syntax:
            self._syntax[text] = Syntax(text)
        return self._syntax[text]

    def _value(self, value: Any) -> Value:
        match value:
            case str():
                return lower(self.graph, self._parsed(value), self._names, self.whole)
            case int() | float() | Decimal():
                return self.graph.constant(exact_number(value))
            case list():
                return Items(list(map(self._value, value)))
            case Deferred():
                return value.value(self)
        raise InputError(f"expected a number or a formula in quotes, not {describe(value)}")
