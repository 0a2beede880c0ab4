"""The functions that a formula may call, and the arguments that each takes."""

from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple, Self, TypeAlias

from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.registry import PRIMITIVES
from verified_bounds.errors import InputError
from verified_bounds.model import limits
from verified_bounds.model.graph import Graph
from verified_bounds.model.language import builders
from verified_bounds.model.language.long_lists import LongList

# A node, or a list such as a network's outputs or a table's column.
Value: TypeAlias = "int | tuple[Value, ...] | LongList"


class Items(tuple):
    """A list within the limits, which lists of shared lists could otherwise pass in a few lines."""

    size: int
    depth: int

    def __new__(cls, values: Iterable[Value]) -> Self:
        items = super().__new__(cls, values)
        lists = [item for item in items if isinstance(item, Items)]
        items.size = len(items) + sum(item.size for item in lists)
        items.depth = 1 + max((item.depth for item in lists), default=0)
        if items.size > limits.LIST_ITEMS:
            raise InputError(f"a list is past the limit of {limits.LIST_ITEMS:,} items; shorten it")
        if items.depth > limits.NESTING:
            raise InputError(f"a list is past the nesting limit of {limits.NESTING}; flatten it")
        return items


class Function(NamedTuple):
    build: Callable[..., int]
    parameters: tuple[str, ...]  # those in square brackets are lists


def primitive(op: Op) -> Callable[..., int]:
    return lambda graph, *operands: graph.add(op, *operands)


def _temporal(op: Op, conditions: int) -> Callable[..., int]:
    def build(graph: Graph, *given: int) -> int:
        if not all(map(graph.is_condition, given[:conditions])):
            raise InputError(
                f"`{op.name.lower()}` takes a condition, and not a number; compare it, as in x >= 0"
            )
        return graph.add(op, *given, *[graph.constant(0)] * (len(given) == conditions))

    return build


_ITEMS = ("[a, b, …]",)
_WINDOW = ("from", "to")  # either may be left off

FUNCTIONS = {
    **{
        op.name.lower(): Function(primitive(op), record.parameters)
        for op, record in PRIMITIVES.items()
        if record.in_formulas
    },
    "slack": Function(primitive(Op.SLACK), ("x", "bound")),
    "sign": Function(builders.sign, ("x",)),
    "ceil": Function(builders.ceil, ("x",)),
    "round": Function(builders.round_half_even, ("x",)),
    "double": Function(builders.nearest_double, ("number",)),
    "clip": Function(builders.clip, ("x", "low", "high")),
    "wrap": Function(builders.wrap, ("x", "low", "high")),
    "min": Function(builders.minimum, _ITEMS),
    "max": Function(builders.maximum, _ITEMS),
    "sum": Function(builders.total, _ITEMS),
    "argmax": Function(builders.argmax, _ITEMS),
    "argmin": Function(builders.argmin, _ITEMS),
    "interp": Function(builders.interp, ("x", "[xs]", "[ys]")),
    "lookup": Function(builders.lookup, ("x", "[edges]", "[values]")),
    "implies": Function(builders.implies, ("a", "b")),
    "always": Function(_temporal(Op.ALWAYS, 1), ("a", *_WINDOW)),
    "eventually": Function(_temporal(Op.EVENTUALLY, 1), ("a", *_WINDOW)),
    "until": Function(_temporal(Op.UNTIL, 2), ("a", "b", *_WINDOW)),
}

# The same functions of a long column, given as multiples of a unit, without a node for each item.
_OF_A_COLUMN: dict[str, Callable[[list[int], Fraction], Fraction | int]] = {
    "min": lambda multiples, unit: min(multiples) * unit,
    "max": lambda multiples, unit: max(multiples) * unit,
    "sum": lambda multiples, unit: sum(multiples) * unit,
    "argmax": lambda multiples, _: multiples.index(max(multiples)),
    "argmin": lambda multiples, _: multiples.index(min(multiples)),
}


def call(graph: Graph, name: str, arguments: Sequence[Value]) -> int:
    build, parameters = FUNCTIONS[name]
    if parameters == _ITEMS and len(arguments) > 1:
        arguments = [tuple(arguments)]
    fewest = len(parameters) - len(_WINDOW) * (parameters[-2:] == _WINDOW)
    if not fewest <= len(arguments) <= len(parameters) or not all(map(_fits, parameters, arguments)):
        raise InputError(f"wrong arguments for `{name}`; write {name}({', '.join(parameters)})")
    if name in ("clip", "wrap"):
        _require_ordered(graph, name, *arguments[1:])
    if name in _OF_A_COLUMN and isinstance(column := arguments[0], LongList) and column.numbers is not None:
        return graph.constant(_OF_A_COLUMN[name](*column.numbers.multiples()))
    return build(graph, *arguments)


def _fits(parameter: str, argument: Value) -> bool:
    if isinstance(argument, int):
        return not parameter.startswith("[")
    flat = isinstance(argument, LongList) or all(isinstance(item, int) for item in argument)
    return parameter.startswith("[") and bool(argument) and flat


def _require_ordered(graph: Graph, name: str, *ends: Value) -> None:
    low, high = (graph.value(end) if isinstance(end, int) else None for end in ends)
    if low is not None and high is not None and low > high:
        raise InputError(f"the ends of `{name}` are reversed; write {name}(x, low, high)")
