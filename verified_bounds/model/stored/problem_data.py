"""A certificate's copy of its problem, as JSON data and arrays. docs/stored-problem.md gives the layout."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from numpy.typing import NDArray

from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import InputError, UnreadableCertificate
from verified_bounds.model import limits
from verified_bounds.model.graph import Graph, Node
from verified_bounds.model.language.vocabulary import NAMED_PRIMITIVES
from verified_bounds.model.logs.log import Log
from verified_bounds.model.network import Network
from verified_bounds.model.problem import Problem, names_in_use
from verified_bounds.model.rules.validation import validate
from verified_bounds.model.stored.schema import (
    DISPLAY,
    MEANING,
    NETWORK_NAMES,
    damaged,
    expect,
    read_fields,
    read_rational,
    read_text,
)

Arrays = dict[str, NDArray[Any]]

_BINARY = (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.POWI, Op.POW, Op.MOD, Op.ATAN2, Op.MIN, Op.MAX)
# Every op that a problem may hold. A NETWORK has as many operands as its network has inputs.
_ARITY = {
    **dict.fromkeys((Op.CONST, Op.PI, Op.INPUT, Op.UNDEFINED, Op.NETWORK), 0),
    **dict.fromkeys((*NAMED_PRIMITIVES, Op.NEG, Op.OUTPUT), 1),
    **dict.fromkeys((*_BINARY, Op.LT, Op.LE, Op.EQ, Op.SLACK), 2),
    Op.SELECT: 3,
}
_OPS = {op.name: op for op in _ARITY}
_WITH_PAYLOAD = (Op.CONST, Op.INPUT, Op.UNDEFINED, Op.NETWORK, Op.OUTPUT)
_PARTS = {"nodes", "networks", "log"}
_numbered: WeakKeyDictionary[Problem, dict[int, int]] = WeakKeyDictionary()


def problem_to_data(problem: Problem) -> tuple[dict[str, Any], Arrays]:
    """The same problem gives the same data, however its graph is numbered and whatever else that holds."""
    numbers, networks = node_numbers(problem), dict[Network, int]()
    data = {key: kind.write(getattr(problem, key), numbers.__getitem__) for key, kind in MEANING.items()}
    labels = {name: node for name, node in problem.labels.items() if node in numbers}
    display = {"labels": labels, "title": problem.title, "name": problem.name}
    data |= {key: kind.write(display[key], numbers.__getitem__) for key, kind in DISPLAY.items()}
    if names := names_in_use(problem, numbers):
        data["network_names"] = NETWORK_NAMES.write(names, numbers.__getitem__)
    arrays: Arrays = {}

    def described(part: Network | Log, owner: str) -> Any:
        description, own = part.to_data()
        arrays.update({f"{owner}.{name}": array for name, array in own.items()})
        return description

    data["nodes"] = [_entry(problem.graph[node], numbers, networks) for node in numbers]
    data["networks"] = [described(network, f"network{k}") for network, k in networks.items()]
    data["log"] = None if problem.log is None else described(problem.log, "log")
    return data, arrays


def node_numbers(problem: Problem) -> dict[int, int]:
    """Where `problem_to_data` puts each node that it stores."""
    if problem not in _numbered:
        numbers: dict[int, int] = {}

        def number(root: int) -> int:
            for node in problem.graph.depth_first(root, numbers):
                numbers[node] = len(numbers)
            return numbers[root]

        for key, kind in MEANING.items():
            kind.write(getattr(problem, key), number)
        _numbered[problem] = numbers
    return _numbered[problem]


def problem_from_data(data: Any, arrays: Mapping[str, NDArray[Any]]) -> Problem:
    """The inverse of `problem_to_data`, for data that nobody vouches for. Raises `UnreadableCertificate`."""
    if not expect(data, dict, "problem").keys() >= _PARTS:
        damaged("problem", f"expected the keys {', '.join(sorted(_PARTS))}")
    owned: dict[str, Arrays] = {}
    for key, array in arrays.items():
        owner, _, name = key.partition(".")
        owned.setdefault(owner, {})[name] = array
    described = enumerate(expect(data["networks"], list, "networks"))
    networks = [Network.from_data(description, owned.pop(f"network{k}", {})) for k, description in described]
    log = None if data["log"] is None else Log.from_data(data["log"], owned.pop("log", {}))
    if owned:
        damaged("arrays", "some belong to no network or log")

    nodes = _NodeReader(expect(data["nodes"], list, "nodes"), networks)
    rest = {key: value for key, value in data.items() if key not in _PARTS}
    names = NETWORK_NAMES.read(rest.pop("network_names", []), nodes.number, "problem.network_names")
    fields = read_fields(MEANING | DISPLAY, rest, nodes.number, "problem")
    problem = Problem(nodes.graph, log=log, network_names=names, stored_nodes=nodes.nodes, **fields)
    try:
        validate(problem)
    except InputError as error:
        raise UnreadableCertificate(f"the certificate's problem is not valid: {error}") from None
    return problem if log is None else replace(problem, log=log.limited_to(problem.input_names))


def _entry(node: Node, numbers: Mapping[int, int], networks: dict[Network, int]) -> list[Any]:
    op, operands, payload = node
    if op is Op.CONST:
        payload = str(payload)
    elif op is Op.NETWORK:
        payload = networks.setdefault(payload, len(networks))
    entry = [op.name, [numbers[operand] for operand in operands]]
    return [*entry, payload] if op in _WITH_PAYLOAD else entry


class _NodeReader:
    def __init__(self, entries: list[Any], networks: list[Network]) -> None:
        if len(entries) > limits.NODES:
            damaged("nodes", f"past the limit of {limits.NODES:,}")
        self.graph = Graph()
        self._networks = networks
        self.nodes: list[int] = []
        for position, entry in enumerate(entries):
            self.nodes.append(self._read(entry, f"node {position}"))

    def number(self, position: Any, where: str = "a formula", call: bool = False) -> int:
        """The node at an earlier position: a number, or with `call` a network's call."""
        if not 0 <= expect(position, int, where) < len(self.nodes):
            damaged(where, "it refers to a node that does not come before it")
        if (self.graph[self.nodes[position]].op is Op.NETWORK) != call:
            damaged(where, "a NETWORK is read through OUTPUT, and nothing else is")
        return self.nodes[position]

    def _read(self, entry: Any, where: str) -> int:
        if not expect(entry, list, where) or expect(entry[0], str, where) not in _OPS:
            damaged(where, "unknown op")
        op = _OPS[entry[0]]
        if len(entry) != 2 + (op in _WITH_PAYLOAD):
            damaged(where, f"wrong length for {op.name}")
        operands = [self.number(x, where, call=op is Op.OUTPUT) for x in expect(entry[1], list, where)]
        payload = self._payload(op, entry[2], where) if op in _WITH_PAYLOAD else None
        if len(operands) != (payload.inputs if isinstance(payload, Network) else _ARITY[op]):
            damaged(where, f"wrong number of operands for {op.name}")
        self._check_operands(op, operands, payload, where)
        return self.graph.add(op, *operands, payload=payload)

    def _payload(self, op: Op, data: Any, where: str) -> Any:
        if op is Op.CONST:
            return read_rational(data, where)
        if op is Op.OUTPUT:
            return expect(data, int, where)
        if op is Op.NETWORK:
            if not 0 <= expect(data, int, where) < len(self._networks):
                damaged(where, "no such network")
            return self._networks[data]
        return read_text(data, where)

    def _check_operands(self, op: Op, operands: list[int], payload: Any, where: str) -> None:
        if op is Op.SELECT and not self.graph.is_condition(operands[0]):
            damaged(where, "the condition is not provably 0 or 1")
        if op is Op.OUTPUT and not 0 <= payload < self.graph[operands[0]].payload.outputs:
            damaged(where, "the network has no such output")
        if op is Op.POWI:
            exponent = self.graph.value(operands[1])
            if exponent is None or exponent.denominator != 1 or abs(exponent) > limits.WHOLE_EXPONENT:
                damaged(where, f"the exponent must be a whole constant within ±{limits.WHOLE_EXPONENT:,}")
