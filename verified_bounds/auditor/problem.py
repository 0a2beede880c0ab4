"""The stored problem, and every condition on it that the proof relies on."""

from collections.abc import Callable, Iterable
from fractions import Fraction
from types import SimpleNamespace
from typing import Any

from .archive import Arrays, rational, require, typed, whole
from .graph import BINARY, COMPARISONS, UNARY, Graph
from .log import Log
from .network import Network

Record = SimpleNamespace  # a JSON object, with its rationals and nodes read
Reader = Callable[[Any], Any]
_ARITY = {"CONST": 0, "PI": 0, "INPUT": 0, "UNDEFINED": 0, "OUTPUT": 1, "SLACK": 2, "SELECT": 3}
_ARITY |= dict.fromkeys(UNARY, 1) | dict.fromkeys((*BINARY, *COMPARISONS), 2)


def _plain(kind: type) -> Reader:
    return lambda data: typed(data, kind)


def _optional(read: Reader) -> Reader:
    return lambda data: None if data is None else read(data)


def _several(read: Reader) -> Reader:
    return lambda data: tuple(map(read, typed(data, list)))


def _by_name(read: Reader) -> Reader:
    def reader(data: Any) -> dict[str, Any]:
        found = {typed(name, str): read(value) for name, value in typed(data, list)}
        require(len(found) == len(data), "a name is repeated")
        return found

    return reader


def _record(**readers: Reader) -> Reader:
    def reader(data: Any) -> Record:
        require(typed(data, dict).keys() == readers.keys(), f"expected the keys {', '.join(readers)}")
        return Record(**{key: read(data[key]) for key, read in readers.items()})

    return reader


def _one_of(*options: str) -> Reader:
    return lambda data: options[options.index(data)]


def _number(allowed: Callable[[Fraction], bool]) -> Reader:
    def reader(data: Any) -> Fraction:
        require(allowed(value := rational(data)), f"the number {data} is out of range")
        return value

    return reader


class _Nodes:
    """Reads the list of nodes into a graph."""

    def __init__(self, entries: list[Any], networks: list[Network]) -> None:
        require(len(entries) <= 10**7, "too many nodes")
        self.graph, self._networks, self._read = Graph(), networks, list[int]()
        for op, operands, *payload in entries:
            self._read.append(self._add(op, [self.node(i, op == "OUTPUT") for i in operands], payload))

    def node(self, position: Any, call: bool = False) -> int:
        node = self._read[whole(position, 0, len(self._read) - 1)]
        require((self.graph.nodes[node].op == "NETWORK") == call, "only OUTPUT reads a NETWORK")
        return node

    def condition(self, position: Any) -> int:
        require(self.node(position) in self.graph.conditions, "expected a condition")
        return self.node(position)

    def ends(self, pair: Any) -> tuple[int, int]:
        low, high = pair
        return self.node(low), self.node(high)

    def _add(self, op: str, operands: list[int], stored: list[Any]) -> int:
        graph = self.graph
        payload: Any = None
        if op == "CONST":
            payload = rational(stored.pop())
        elif op in ("INPUT", "UNDEFINED"):
            payload = typed(stored.pop(), str)
        elif op == "NETWORK":
            payload = self._networks[whole(stored.pop(), 0, len(self._networks) - 1)]
        elif op == "OUTPUT":
            payload = whole(stored.pop(), 0, graph.nodes[operands[0]].payload.outputs - 1)
        arity = payload.inputs if op == "NETWORK" else _ARITY[op]
        require(not stored and len(operands) == arity, f"{op} has the wrong operands")
        require(op != "SELECT" or operands[0] in graph.conditions, "SELECT needs a condition")
        if op == "POWI":
            n = graph.value(operands[1])
            require(n is not None and n.denominator == 1 and abs(n) < 2**31, "POWI needs a whole constant")
        return graph.add(op, *operands, payload=payload)


def read_problem(data: Any, arrays: Arrays) -> Record:
    networks = [Network(entry, arrays.under(f"network{k}")) for k, entry in enumerate(data["networks"])]
    nodes = _Nodes(typed(data["nodes"], list), networks)
    node, condition, ranges = nodes.node, nodes.condition, _by_name(nodes.ends)
    text, flag, unread = _plain(str), _plain(bool), lambda data: data
    positive, size, level = _number(lambda x: x > 0), _number(lambda x: x >= 0), _number(lambda x: 0 < x <= 1)
    variables = _several(_record(name=text, low=node, high=node, whole=flag, values=_several(node)))
    means = {
        "LipschitzMean": _record(slopes=_by_name(positive), cell=_by_name(positive)),
        "LinearMean": _record(features=_several(node), weight_limit=positive, sigma=positive, bounded=flag),
    }

    def mean(data: Any) -> Record:
        [(kind, fields)] = data.items()
        return Record(linear=kind == "LinearMean", **vars(means[kind](fields)))

    lipschitz = _record(
        transition=size, norm=_one_of("l1", "l2", "linf"), around=_by_name(node), scale=_by_name(positive),
        noise=_by_name(size), discrete_actions=flag, reward=_optional(size), policy=_optional(size),
    )  # fmt: skip
    noise = _record(
        name=text, when=condition, around=_by_name(node), alpha=_optional(level), by=_optional(node),
        independent=_one_of("steps", "episodes"), probability=_optional(level), mean=_optional(mean),
    )  # fmt: skip
    problem = _record(
        horizon=lambda steps: whole(steps, 1, 10**6), discount=level, confidence=_number(lambda x: 0 < x < 1),
        combine=_one_of("sum", "min", "max"), states=variables, parameters=variables, disturbances=variables,
        assume=_several(condition), actions=_several(text), policy=_by_name(node), equations=ranges,
        experts=_several(_record(name=text, when=condition, ranges=ranges, alpha=_optional(level))),
        lipschitz=_optional(lipschitz), noises=_several(noise),
        reward=node, terminal=condition, final_reward=_optional(node),
        log=_optional(lambda description: Log(description, arrays.under("log"))),
        **dict.fromkeys(("nodes", "networks", "choices", "labels", "title", "name", "network_names"), unread),
    )({"network_names": [], **data})  # fmt: skip
    problem.graph, problem.variables = nodes.graph, problem.states + problem.parameters + problem.disturbances
    _check_names(problem)
    _check_wholeness(problem)
    for entry in problem.noises:
        _check_noise(problem, entry)
    return problem


def names(variables: Iterable[Record]) -> list[str]:
    return [variable.name for variable in variables]


def known_beforehand(problem: Record) -> set[str]:
    """The inputs that are settled before a step's outcome is."""
    return {"step", *problem.policy, *names(problem.states + problem.parameters)}


def _check_names(problem: Record) -> None:
    """Lowering refuses the rest: a name that is not declared, or is read before it has a value."""
    graph, states = problem.graph, set(names(problem.states))
    declared = ["step", *names(problem.variables), *problem.policy]
    require(states and len(set(declared)) == len(declared) <= 1001, "no state, too many names, or one twice")
    require(all(name.isidentifier() for name in declared), "a name is not an identifier")
    require(set(problem.actions) <= problem.policy.keys(), "an action has no formula")
    require(
        not graph.reads(*(n for v in problem.variables for n in (v.low, v.high, *v.values))), "a range varies"
    )
    fixed = states | set(names(problem.parameters))
    require(graph.reads(*problem.assume) <= fixed, "`assume` reads more than the start")
    if problem.final_reward is not None:
        require(
            graph.reads(problem.final_reward) <= fixed | {"step"}, "`final_reward` reads more than the state"
        )
    for ranges in (
        problem.equations,
        *(e.ranges for e in problem.experts),
        *(n.around for n in problem.noises),
    ):
        require(ranges.keys() <= states, "a source speaks of what is not a state")
    require(problem.log is not None or not (problem.lipschitz or problem.noises), "the log is missing")


def _check_wholeness(problem: Record) -> None:
    graph, integers = problem.graph, [state.name for state in problem.states if state.whole]
    inputs = {variable.name for variable in problem.variables if variable.whole} | {
        f"next.{x}" for x in integers
    }
    keys = [noise.by for noise in problem.noises if noise.by is not None]
    for action, formula in problem.policy.items() if integers or keys else ():
        inputs |= {action} if formula in graph.wholes(inputs) else set()
    wholes = graph.wholes(inputs)
    require(wholes.issuperset(keys), "a `by` is not whole")
    for state, (low, high) in problem.equations.items():
        require(state not in integers or low != high or low in wholes, "a whole state's formula is not whole")


def _check_noise(problem: Record, noise: Record) -> None:
    graph, mean = problem.graph, noise.mean
    linear = mean is not None and mean.linear
    deciders = [noise.when, *([] if noise.by is None else [noise.by]), *(mean.features if linear else [])]
    observed = {"step", *problem.policy, *names(problem.states)}
    require(noise.around and graph.reads(*deciders) <= observed, "a noise reads what a row does not show")
    require(
        graph.reads(*noise.around.values()) <= observed | set(names(problem.variables)),
        "`around` reads `next`",
    )
    require((noise.alpha is None) != (noise.probability is None), "a noise needs `alpha` or `probability`")
    require(
        (noise.alpha == 1) == (linear and mean.bounded) and noise.probability != 1, "only a bound is certain"
    )
    if linear:
        require(noise.by is None and 1 <= len(mean.features) <= 64, "a linear mean's features")
    elif mean is not None:
        require(mean.slopes.keys() == mean.cell.keys() <= observed, "a smooth mean's variables")
    if noise.independent == "episodes":
        require(
            graph.value(noise.when) == 1 and noise.by is None and mean is None, "episodes allow no regimes"
        )
