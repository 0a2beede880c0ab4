"""Reading the stored problem, key by key. The rules that span its formulas are in `rules`."""

import math
from fractions import Fraction
from typing import Any

from .archive import Arrays
from .fields import (
    chance,
    double,
    flag,
    listed,
    mapping,
    maybe,
    one_of,
    positive,
    rational,
    record,
    require,
    text,
    whole,
)
from .log import read_log
from .records import Expert, Layer, LinearMean, Lipschitz, Network, Node, Noise, Problem, Ranges, Variable

UNARY = "NEG ABS FLOOR SQRT EXP LOG SIN COS TAN ASIN ACOS ATAN SINH COSH TANH SIGMOID ERF SILU OUTPUT"
OPERANDS = {
    **dict.fromkeys(["CONST", "PI", "INPUT", "UNDEFINED"], 0),
    **dict.fromkeys(UNARY.split(), 1),
    **dict.fromkeys(["ADD", "SUB", "MUL", "DIV", "MIN", "MAX", "MOD", "POWI", "POW", "ATAN2"], 2),
    **dict.fromkeys(["LT", "LE", "EQ", "SLACK"], 2),
    "SELECT": 3,
    "NETWORK": None,
}
PAYLOADS: dict[str, Any] = {
    "CONST": rational,
    "INPUT": text,
    "UNDEFINED": text,
    "NETWORK": whole,
    "OUTPUT": whole,
}
PARAMETERS = {
    "identity": 0,
    "relu": 0,
    "clip": 2,
    "leaky_relu": 1,
    "tanh": 0,
    "sigmoid": 0,
    "elu": 2,
    "softplus": 0,
}
KEYS = """nodes horizon discount confidence combine states parameters disturbances assume actions policy choices
    equations experts lipschitz noises reward terminal final_reward networks log labels title name"""


def read_problem(stored: Any, arrays: Arrays) -> Problem:
    stored = record(stored, "the problem", KEYS, "network_names")
    networks = listed(stored["networks"], "`networks`")
    read = _Reader(tuple(_network(entry, arrays, f"problem.network{i}.") for i, entry in enumerate(networks)))
    for entry in listed(stored["nodes"], "`nodes`"):
        read.add(entry)

    def each(key: str, reader: Any) -> tuple[Any, ...]:
        return tuple(map(reader, listed(stored[key], f"`{key}`")))

    text(stored["name"], "`name`")
    noises = each("noises", read.noise)
    return Problem(
        nodes=read.nodes,
        horizon=whole(stored["horizon"], "`horizon`", 1, 10**6),
        discount=chance(stored["discount"], "`discount`", or_one=True),
        confidence=chance(stored["confidence"], "`confidence`"),
        combine=one_of(stored["combine"], "`combine`", ("sum", "min", "max")),
        states=each("states", read.variable),
        parameters=each("parameters", read.variable),
        disturbances=each("disturbances", read.variable),
        assume=each("assume", read.node),
        actions=each("actions", lambda name: text(name, "an action's name")),
        policy=mapping(stored["policy"], "`policy`", read.node),
        choices=mapping(stored["choices"], "`choices`", read.several),
        equations=read.ranges(stored["equations"]),
        experts=each("experts", read.expert),
        lipschitz=maybe(read.lipschitz, stored["lipschitz"]),
        noises=noises,
        reward=read.node(stored["reward"]),
        terminal=read.node(stored["terminal"]),
        final_reward=maybe(read.node, stored["final_reward"]),
        networks=read.networks,
        log=maybe(read_log, stored["log"], arrays, [(n.by is not None) + len(n.cell) for n in noises]),
        title=maybe(text, stored["title"], "`title`") or "",
        labels=mapping(stored["labels"], "`labels`", read.place),
        network_names=[]
        if stored["network_names"] is None
        else list(each("network_names", read.network_name)),
    )


class _Reader:
    """Reads the parts that refer to nodes."""

    def __init__(self, networks: tuple[Network, ...]) -> None:
        self.networks = networks
        self.nodes: list[Node] = []

    def place(self, value: Any) -> int:
        return whole(value, "a reference to an earlier node", 0, len(self.nodes) - 1)

    def node(self, value: Any) -> int:
        require(self.nodes[self.place(value)].op != "NETWORK", "only OUTPUT may read a NETWORK")
        return value

    def several(self, value: Any, least: int = 0, most: int = 10**7) -> tuple[int, ...]:
        return tuple(map(self.node, listed(value, "a list of nodes", least, most)))

    def add(self, entry: Any) -> None:
        what = f"node {len(self.nodes)}"
        op = one_of(listed(entry, what, 2, 3)[0], f"the operation of {what}", OPERANDS)
        require((len(entry) == 3) == (op in PAYLOADS), f"{what} lacks its payload, or has one too many")
        payload: Any = PAYLOADS[op](entry[2], f"the payload of {what}") if op in PAYLOADS else None
        operands = tuple(
            map(self.place if op == "OUTPUT" else self.node, listed(entry[1], f"the operands of {what}"))
        )
        count = OPERANDS[op]
        if op == "NETWORK":
            require(payload < len(self.networks), f"{what} calls a network that does not exist")
            count = self.networks[payload].layers[0].weights.shape[1]
        require(len(operands) == count, f"{what} must have {count} operands")
        last = self.nodes[operands[-1]] if operands else Node("", ())
        if op == "OUTPUT":
            fits = last.op == "NETWORK" and payload < len(self.networks[last.payload].layers[-1].weights)
            require(fits, f"{what} must read one of a NETWORK's outputs")
        if op == "POWI":
            fits = last.op == "CONST" and last.payload.denominator == 1 and abs(last.payload) < 2**31
            require(fits, f"the exponent of {what} must be a whole constant below 2^31 in size")
        self.nodes.append(Node(op, operands, payload))

    def variable(self, entry: Any) -> Variable:
        entry = record(entry, "a variable", "name low high whole values")
        name, is_whole = text(entry["name"], "a variable's name"), flag(entry["whole"], "`whole`")
        return Variable(
            name, self.node(entry["low"]), self.node(entry["high"]), is_whole, self.several(entry["values"])
        )

    def ranges(self, entry: Any) -> Ranges:
        pairs = mapping(entry, "the ranges of next states", lambda pair: self.several(pair, 2, 2))
        return {state: (low, high) for state, (low, high) in pairs.items()}

    def expert(self, entry: Any) -> Expert:
        entry = record(entry, "an expert", "name when ranges alpha")
        alpha = maybe(chance, entry["alpha"], "an expert's `alpha`", True) or Fraction(1)
        name = text(entry["name"], "an expert's name")
        return Expert(name, self.node(entry["when"]), self.ranges(entry["ranges"]), alpha)

    def lipschitz(self, entry: Any) -> Lipschitz:
        entry = record(
            entry, "`lipschitz`", "transition norm around scale noise discrete_actions reward policy"
        )
        return Lipschitz(
            transition=positive(entry["transition"], "`transition`", or_zero=True),
            norm=one_of(entry["norm"], "`norm`", ("l1", "l2", "linf")),
            around=mapping(entry["around"], "`around`", self.node),
            scale=mapping(entry["scale"], "`scale`", lambda value: positive(value, "a `scale`")),
            noise=mapping(
                entry["noise"], "`noise`", lambda value: positive(value, "a `noise`", or_zero=True)
            ),
            discrete_actions=flag(entry["discrete_actions"], "`discrete_actions`"),
            reward=maybe(positive, entry["reward"], "the reward's Lipschitz constant", True),
            policy=maybe(positive, entry["policy"], "the policy's Lipschitz constant", True),
        )

    def noise(self, entry: Any) -> Noise:
        entry = record(entry, "a noise", "name when around alpha independent by probability mean")
        slopes, cell, linear = {}, {}, None
        if entry["mean"] is not None:
            mean = record(entry["mean"], "a noise's `mean`", "", "LipschitzMean LinearMean")
            require(len(entry["mean"]) == 1, "a noise's `mean` must be of one kind")
            if mean["LinearMean"] is not None:
                linear = self.linear_mean(mean["LinearMean"])
            else:
                smooth = record(mean["LipschitzMean"], "a smooth mean", "slopes cell")
                slopes = mapping(smooth["slopes"], "`slopes`", lambda value: positive(value, "a slope", True))
                cell = mapping(smooth["cell"], "`cell`", lambda value: positive(value, "a `cell`"))
                require(
                    cell and cell.keys() == slopes.keys(), "`slopes` and `cell` must name the same variables"
                )
        return Noise(
            name=text(entry["name"], "a noise's name"),
            when=self.node(entry["when"]),
            around=mapping(entry["around"], "`around`", self.node),
            alpha=maybe(chance, entry["alpha"], "a noise's `alpha`", bool(linear and linear.bounded)),
            probability=maybe(chance, entry["probability"], "a noise's `probability`"),
            by_episodes=one_of(entry["independent"], "`independent`", ("steps", "episodes")) == "episodes",
            by=maybe(self.node, entry["by"]),
            slopes=dict(sorted(slopes.items())),
            cell=dict(sorted(cell.items())),
            linear=linear,
        )

    def linear_mean(self, entry: Any) -> LinearMean:
        entry = record(entry, "a linear mean", "features weight_limit sigma bounded")
        limit, sigma = positive(entry["weight_limit"], "`weight_limit`"), positive(entry["sigma"], "`sigma`")
        return LinearMean(
            self.several(entry["features"], 1), limit, sigma, flag(entry["bounded"], "`bounded`")
        )

    def network_name(self, entry: Any) -> dict[str, Any]:
        entry = record(entry, "an entry of `network_names`", "name file output casts nodes")
        text(entry["name"], "a network's name")
        for key in "file", "output":
            maybe(text, entry[key], f"a network's `{key}`")
        casts = mapping(entry["casts"], "`casts`", lambda kind: text(kind, "the type of a cast"))
        return entry | {"casts": casts, "nodes": self.several(entry["nodes"])}


def _network(entry: Any, arrays: Arrays, prefix: str) -> Network:
    entry = record(entry, "a network", "arithmetic layers")
    layers: list[Layer] = []
    for k, layer in enumerate(listed(entry["layers"], "a network's `layers`", 1, 1000)):
        layer = record(layer, "a layer", "activation parameters passed folds")
        weights = arrays.take(
            f"{prefix}weights{k}", "float64", None, len(layers[-1].weights) if layers else None
        )
        biases = arrays.take(f"{prefix}biases{k}", "float64", None, len(weights))
        fits = 0 < weights.size <= 2**27 and max(*weights.shape, len(biases)) <= 2**16
        require(fits, "a layer must have 1 to 65,536 neurons and inputs, and at most 2^27 weights")
        activation = one_of(layer["activation"], "an activation", PARAMETERS)
        passed, folds = (
            whole(layer["passed"], "`passed`", 0, len(weights)),
            whole(layer["folds"], "`folds`", 0, 2**20),
        )
        layers.append(
            Layer(activation, _parameters(activation, layer["parameters"]), passed, folds, weights, biases)
        )
    return Network(one_of(entry["arithmetic"], "`arithmetic`", ("float32", "float64", "real")), tuple(layers))


def _parameters(activation: str, entries: Any) -> tuple[float, ...]:
    what, largest = f"the parameters of `{activation}`", math.nextafter(math.inf, 0)
    entries = listed(entries, what, PARAMETERS[activation], PARAMETERS[activation])
    if activation != "clip":
        return tuple(double(entry, what, math.ulp(0), largest) for entry in entries)
    low = -math.inf if entries[0] is None else double(entries[0], what, -largest, largest)
    return low, math.inf if entries[1] is None else double(entries[1], what, max(low, -largest), largest)
