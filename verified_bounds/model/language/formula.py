"""The formula language: from a syntax tree to nodes of the graph."""

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import InputError
from verified_bounds.model.graph import Graph
from verified_bounds.model.language import builders
from verified_bounds.model.language.long_lists import LongList
from verified_bounds.model.language.syntax import SUM_STAND_INS, Syntax, dotted_name
from verified_bounds.model.language.vocabulary import FUNCTIONS, Items, Value, call, primitive
from verified_bounds.model.laws import FAMILIES
from verified_bounds.model.spelling import quoted, suggestion
from verified_bounds.model.whole import WholeNodes

_OPERATORS: dict[type, Callable[..., int]] = {
    ast.USub: primitive(Op.NEG),
    ast.UAdd: lambda _, x: x,
    ast.Not: builders.logical_not,
    ast.Add: primitive(Op.ADD),
    ast.Sub: primitive(Op.SUB),
    ast.Mult: primitive(Op.MUL),
    ast.Div: primitive(Op.DIV),
    ast.Mod: primitive(Op.MOD),
    ast.FloorDiv: builders.floor_divide,
    ast.Pow: builders.power,
    ast.Lt: primitive(Op.LT),
    ast.LtE: primitive(Op.LE),
    ast.Eq: primitive(Op.EQ),
    ast.NotEq: builders.not_equal,
    ast.Gt: builders.greater,
    ast.GtE: builders.greater_equal,
    ast.And: builders.all_of,
    ast.Or: builders.any_of,
}
_INSTEAD: dict[type, str] = {
    ast.BitXor: "write `**` for a power",
    ast.BitAnd: "write `and`",
    ast.BitOr: "write `or`",
    ast.Invert: "write `not`",
    ast.MatMult: "write the products out",
    **dict.fromkeys((ast.Is, ast.IsNot, ast.In, ast.NotIn), "compare with `==` or `!=`"),
}
_MEANT = {"e": "write `exp(1)`", "time": "add `period`, the length of a step, or read `step`"}
_IN_GENERAL = "use numbers, names, arithmetic, comparisons, `a if c else b`, lists and functions"


@contextmanager
def located(where: object) -> Iterator[None]:
    """Starts the message of any `InputError` with the key or file that it is about."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{where}: {error}") from None


def parse_formula(graph: Graph, text: str, names: Mapping[str, Value], where: str) -> int:
    """The formula's node. `names` has all that it may read besides `pi`, such as "x" and "next.x"."""
    with located(where):
        syntax = Syntax(text)
        return single(lower(graph, syntax, names, WholeNodes(graph)), text)


def single(value: Value, text: object) -> int:
    if not isinstance(value, int):
        raise InputError(
            f"{quoted(text)} is a list of {len(value)} where one number is needed; pick an item, as with [0]"
        )
    return value


def lower(graph: Graph, syntax: Syntax, names: Mapping[str, Value], whole: WholeNodes) -> Value:
    """The formula's node, or its list. Works from a stack, so depth costs no recursion."""
    builder = _Builder(graph, syntax, names, whole)
    order, pending = [], [syntax.root]
    while pending:
        order.append(pending.pop())
        pending += _parts(order[-1])
    for node in reversed(order):
        builder.values[node] = builder.build(node)
    return builder.values[syntax.root]


def _parts(node: ast.expr) -> Sequence[ast.expr]:
    match node:
        case ast.BinOp():
            return node.left, node.right
        case ast.UnaryOp():
            return (node.operand,)
        case ast.BoolOp():
            return node.values
        case ast.Compare():
            return node.left, *node.comparators
        case ast.IfExp():
            return node.body, node.test, node.orelse
        case ast.List() | ast.Tuple():
            return node.elts
        case ast.Call() if isinstance(node.func, ast.Name) and node.func.id in FUNCTIONS:
            return node.args
        case ast.Subscript() if dotted_name(node) is None:
            return node.value, node.slice
    return ()


class _Builder:
    """Builds one piece of syntax, whose parts are already in `values`."""

    def __init__(self, graph: Graph, syntax: Syntax, names: Mapping[str, Value], whole: WholeNodes) -> None:
        self.graph, self.syntax, self.names, self.whole = graph, syntax, names, whole
        self.values: dict[ast.expr, Value] = {}

    def build(self, node: ast.expr) -> Value:
        if (name := dotted_name(node)) is not None:
            return self._named(name)
        match node:
            case ast.Constant() if (number := self.syntax.number(node)) is not None:
                return self.graph.constant(number)
            case ast.BinOp() | ast.UnaryOp():
                return self._operator(node, type(node.op))(self.graph, *map(self._number, _parts(node)))
            case ast.BoolOp():
                return _OPERATORS[type(node.op)](self.graph, [self._number(part) for part in node.values])
            case ast.Compare():
                return self._comparison(node)
            case ast.IfExp():
                test, branches = self._number(node.test), [self.values[node.body], self.values[node.orelse]]
                return _itemwise(lambda pair: builders.select(self.graph, test, *pair), branches)
            case ast.List() | ast.Tuple():
                return Items(self.values[item] for item in node.elts)
            case ast.Subscript():
                return self._item(node)
            case ast.Call():
                return self._call(node)
        raise self._unsupported(node, _IN_GENERAL)

    def _number(self, node: ast.expr) -> int:
        value = self.values[node]
        return value if isinstance(value, int) else single(value, self.syntax.text(node))

    def _unsupported(self, node: ast.expr, remedy: str) -> InputError:
        return InputError(f"{quoted(self.syntax.text(node))} is not part of the formula language; {remedy}")

    def _operator(self, node: ast.expr, kind: type) -> Callable[..., int]:
        if kind not in _OPERATORS:
            raise self._unsupported(node, _INSTEAD.get(kind, _IN_GENERAL))
        return _OPERATORS[kind]

    def _named(self, name: str) -> Value:
        if name in self.names:
            return self.names[name]
        if name == "pi":
            return self.graph.add(Op.PI)
        if name in ("true", "false"):
            return self.graph.constant(name == "true")
        if name in FUNCTIONS:
            raise InputError(f"`{name}` is a function; call it, as in {name}(…)")
        known = [*self.names, "pi"]
        members = [other for other in known if other.startswith(f"{name}.")]
        remedy = _MEANT.get(name) or suggestion(name, members or known)
        raise InputError(f"unknown name {quoted(name)}; {remedy}")

    def _comparison(self, node: ast.Compare) -> int:
        sides, tests = [self._number(node.left)], []
        for symbol, part in zip(node.ops, node.comparators, strict=True):
            kind: Any = type(symbol)
            if self.syntax.flattened and kind in SUM_STAND_INS:
                sides[-1] = _OPERATORS[SUM_STAND_INS[kind]](self.graph, sides[-1], self._number(part))
            else:
                tests.append(self._operator(node, kind))
                sides.append(self._number(part))
        results = [test(self.graph, *sides[k : k + 2]) for k, test in enumerate(tests)]
        return builders.all_of(self.graph, results or sides)

    def _item(self, node: ast.Subscript) -> Value:
        items, position = self.values[node.value], self._number(node.slice)
        if isinstance(items, int):
            raise InputError(f"{quoted(self.syntax.text(node.value))} is one number, so it takes no index")
        fixed = self.graph.value(position)
        if fixed is not None and fixed.denominator == 1 and 0 <= fixed < len(items):
            return items[int(fixed)]
        whole = position in self.whole
        return _itemwise(lambda column: builders.index(self.graph, column, position, whole), items)

    def _call(self, node: ast.Call) -> int:
        name = node.func.id if isinstance(node.func, ast.Name) else self.syntax.text(node.func)
        if name not in FUNCTIONS:
            if name in self.names:
                raise InputError(f"`{name}` is not a function; write `*` to multiply, or `[0]` for an item")
            if name.rpartition(".")[2] in (*FAMILIES.keys() - {"gamma", "beta"}, "random", "rand", "randn"):
                raise InputError(
                    f"`{name}` draws at random; declare a [disturbance] with a `law`, and read that"
                )
            raise InputError(
                f"unknown function {quoted(name)}; {suggestion(name.rpartition('.')[2], FUNCTIONS)}"
            )
        if node.keywords:
            raise self._unsupported(node, "give the arguments in order, without names")
        if name in ("min", "max", "sum"):
            self.syntax.require_no_comma_in_number(node.args)
        return call(self.graph, name, [self.values[argument] for argument in node.args])


def _itemwise(choose: Callable[[Sequence[int]], int], options: Sequence[Value]) -> Value:
    """A choice among lists is the list of choices among their items."""
    if isinstance(options, LongList):
        return choose(options)
    numbers = [option for option in options if isinstance(option, int)]
    lists = [option for option in options if not isinstance(option, int)]
    if not lists:
        return choose(numbers)
    if numbers or len(set(map(len, lists))) > 1:
        raise InputError("a choice must be among numbers, or among lists of one length")
    if all(isinstance(own, LongList) for own in lists):
        return LongList(len(lists[0]), lambda k: choose([single(own[k], "a choice") for own in lists]))
    return Items([_itemwise(choose, column) for column in zip(*lists, strict=True)])
