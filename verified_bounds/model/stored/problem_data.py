"""A certificate's copy of its problem, as JSON data and arrays. docs/stored-problem.md gives the layout."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from numpy.typing import NDArray

from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.registry import PRIMITIVES
from verified_bounds.errors import InputError, UnreadableCertificate
from verified_bounds.model import limits
from verified_bounds.model.fields import Arrays, Fields, Key, Stored
from verified_bounds.model.graph import TEMPORAL, Graph, Node
from verified_bounds.model.logs.log import Log
from verified_bounds.model.network import Network
from verified_bounds.model.problem import Problem, names_in_use
from verified_bounds.model.rules.validation import validate
from verified_bounds.model.stored.schema import DISPLAY, MEANING, NETWORK_NAMES, OPTIONAL

# Every op that a problem may hold. A NETWORK has as many operands as its network has inputs.
_ARITY = {
    **{op: len(record.parameters) for op, record in PRIMITIVES.items()},
    **dict.fromkeys((Op.CONST, Op.INPUT, Op.UNDEFINED, Op.NETWORK), 0),
    Op.OUTPUT: 1,
    Op.SLACK: 2,
    Op.SELECT: 3,
    Op.MARGIN: 1,
    **{Op.ALWAYS: 3, Op.EVENTUALLY: 3, Op.UNTIL: 4},  # or one fewer, without an end
}
_OPS = {op.name: op for op in _ARITY}
_WITH_PAYLOAD = (Op.CONST, Op.INPUT, Op.UNDEFINED, Op.NETWORK, Op.OUTPUT)
_numbered: WeakKeyDictionary[Problem, dict[int, int]] = WeakKeyDictionary()


def problem_to_data(problem: Problem) -> Stored:
    """The same problem gives the same data, however its graph is numbered and whatever else that holds."""
    numbers, networks = node_numbers(problem), dict[Network, int]()
    data = {key: kind.write(getattr(problem, key), numbers.__getitem__) for key, kind in MEANING.items()}
    data = {key: value for key, value in data.items() if key not in OPTIONAL or value != OPTIONAL[key]}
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
    fields, kinds = Fields(data, {}, "problem."), MEANING | DISPLAY
    kinds |= {"network_names": NETWORK_NAMES} if "network_names" in data else {}
    kinds = {key: kind for key, kind in kinds.items() if key in data or key not in OPTIONAL}
    fields.only((*kinds, "nodes", "networks", "log"))
    owned: dict[str, Arrays] = {}
    for name, array in arrays.items():
        owned.setdefault(name.partition(".")[0], {})[name] = array

    def part(description: Any, owner: str) -> Fields:
        return Fields(description, owned.pop(owner, {}), f"{owner}.")

    described = enumerate(fields.value("networks", list))
    networks = [Network.from_data(part(description, f"network{k}")) for k, description in described]
    log = None if data["log"] is None else Log.from_data(part(data["log"], "log"))
    fields.require(not owned, "", "an array belongs to no network or log")
    nodes = _NodeReader(fields.items("nodes", limits.NODES), networks)
    stated = {key: kind.read(fields, key, nodes.node_at) for key, kind in kinds.items()}
    problem = Problem(nodes.graph, log=log, stored_nodes=nodes.nodes, **stated)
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
    def __init__(self, entries: Fields, networks: list[Network]) -> None:
        self.graph = Graph()
        self._networks = networks
        self.nodes: list[int] = []
        for entry in map(entries.items, entries):
            self.nodes.append(self._read(entry))

    def node_at(self, fields: Fields, key: Key, call: bool = False) -> int:
        """The node at an earlier position: a number, or with `call` a network's call."""
        if not 0 <= (position := fields.value(key, int)) < len(self.nodes):
            fields.refuse(key, "it refers to a node that does not come before it")
        if (self.graph[self.nodes[position]].op is Op.NETWORK) != call:
            fields.refuse(key, "a NETWORK is read through OUTPUT, and nothing else is")
        return self.nodes[position]

    def _read(self, entry: Fields) -> int:
        if (op := _OPS.get(entry.value(0, str))) is None:
            entry.refuse("", "unknown op")
        if len(entry) != 2 + (op in _WITH_PAYLOAD):
            entry.refuse("", f"wrong length for {op.name}")
        positions = entry.items(1)
        operands = [self.node_at(positions, k, call=op is Op.OUTPUT) for k in positions]
        payload = self._payload(op, entry) if op in _WITH_PAYLOAD else None
        arity = payload.inputs if isinstance(payload, Network) else _ARITY[op]
        if len(operands) not in (arity, arity - (op in TEMPORAL)):
            entry.refuse("", f"wrong number of operands for {op.name}")
        self._check_operands(op, operands, payload, entry)
        return self.graph.add(op, *operands, payload=payload)

    def _payload(self, op: Op, entry: Fields) -> Any:
        if op is Op.CONST:
            return entry.rational(2, optional=False)
        if op is Op.OUTPUT:
            return entry.value(2, int)
        if op is Op.NETWORK:
            entry.require(0 <= entry.value(2, int) < len(self._networks), "", "no such network")
            return self._networks[entry.value(2, int)]
        return entry.text(2)

    def _check_operands(self, op: Op, operands: list[int], payload: Any, entry: Fields) -> None:
        if op is Op.SELECT and not self.graph.is_condition(operands[0]):
            entry.refuse("", "the condition is not provably 0 or 1")
        if any(self.graph[operand].op is Op.MARGIN for operand in operands):
            entry.refuse("", "a MARGIN is no operand")
        if op is Op.OUTPUT and not 0 <= payload < self.graph[operands[0]].payload.outputs:
            entry.refuse("", "the network has no such output")
        if op is Op.POWI:
            exponent = self.graph.value(operands[1])
            if exponent is None or exponent.denominator != 1 or abs(exponent) > limits.WHOLE_EXPONENT:
                entry.refuse("", f"the exponent must be a whole constant within ±{limits.WHOLE_EXPONENT:,}")
