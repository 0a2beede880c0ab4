"""Reading the stored problem, key by key. The rules that span its formulas are in `rules`."""

import math
from dataclasses import replace
from fractions import Fraction
from typing import Any

from ..numbers.functions.table import PRIMITIVES
from ..numbers.network.layers import Layer, Network
from ..numbers.ranges import LARGEST
from . import fields as f
from .archive import Arrays
from .fields import anything, list_of, map_of, one_of, optional, record, require, text, whole
from .graph import TEMPORAL
from .laws import HUGE, law_reader
from .log import read_log
from .records import Expert, LinearMean, Lipschitz, Node, Noise, Problem, Variable

OPERANDS = {
    **dict.fromkeys(["CONST", "PI", "INPUT", "UNDEFINED"], 0),
    **dict.fromkeys(["NEG", "ABS", "FLOOR", "OUTPUT", "MARGIN", *PRIMITIVES], 1),
    **dict.fromkeys(["ADD", "SUB", "MUL", "DIV", "MIN", "MAX", "MOD", "POWI", "POW", "ATAN2"], 2),
    **dict.fromkeys(["LT", "LE", "EQ", "SLACK", "TIME", "ALWAYS", "EVENTUALLY"], 2),
    **dict.fromkeys(["SELECT", "UNTIL"], 3),
    "NETWORK": None,
}
PAYLOADS = {"CONST": f.rational, "INPUT": text, "UNDEFINED": text, "NETWORK": whole(), "OUTPUT": whole()}
PARAMETERS = {
    **dict.fromkeys(["identity", "relu", "tanh", "sigmoid", "softplus"], list_of(anything, 0, 0)),
    "clip": list_of(optional(f.double(-LARGEST, LARGEST)), 2, 2),
    "leaky_relu": list_of(f.double(math.ulp(0), LARGEST), 1, 1),
    "elu": list_of(f.double(math.ulp(0), LARGEST), 2, 2),
}
LAYER = record(activation=one_of(*PARAMETERS), parameters=anything, passed=whole(), folds=whole(0, 2**20))
NETWORK = record(arithmetic=one_of("float32", "float64", "real"), layers=list_of(LAYER, 1, 1000))


def read_problem(stored: Any, arrays: Arrays) -> Problem:
    first = record(dict, False, networks=list_of(NETWORK), nodes=list_of(list_of(anything, 2, 3)))
    parts = first(stored, "problem")
    networks = tuple(_network(x, arrays, f"problem.network{i}.") for i, x in enumerate(parts["networks"]))
    nodes = _nodes(parts["nodes"], networks)

    place = whole(0, len(nodes) - 1)
    node = f.such(place, lambda i: nodes[i].op != "NETWORK", "a formula, not a NETWORK")
    several, ranges = list_of(node), map_of(list_of(node, 2, 2))
    variables = list_of(record(Variable, name=text, low=node, high=node, whole=f.flag, values=several))
    lipschitz = record(
        Lipschitz,
        transition=f.not_negative,
        norm=one_of("l1", "l2", "linf"),
        around=map_of(node),
        scale=map_of(f.positive),
        noise=map_of(f.not_negative),
        discrete_actions=f.flag,
        reward=optional(f.not_negative),
        policy=optional(f.not_negative),
    )
    smooth = record(slopes=map_of(f.not_negative), cell=map_of(f.positive))
    features = list_of(node, 1)
    linear = record(LinearMean, features=features, weight_limit=f.positive, sigma=f.positive, bounded=f.flag)
    mean = record(LipschitzMean=optional(smooth), LinearMean=optional(linear))
    noise = record(
        _noise,
        name=text,
        when=node,
        around=map_of(node),
        alpha=optional(f.up_to_one),
        probability=optional(f.below_one),
        by=optional(node),
        independent=one_of("steps", "episodes"),
        mean=optional(f.defaults(mean, LipschitzMean=None, LinearMean=None)),
    )
    name = record(name=text, file=optional(text), output=optional(text), casts=map_of(text), nodes=anything)
    problem = record(
        nodes=lambda *_: nodes,
        networks=lambda *_: networks,
        horizon=whole(1, 10**6),
        discount=f.up_to_one,
        confidence=f.below_one,
        combine=one_of("sum", "min", "max"),
        states=variables,
        parameters=variables,
        disturbances=variables,
        laws=map_of(law_reader(node)),
        independent_draws=f.flag,
        assume=several,
        actions=list_of(text),
        policy=map_of(node),
        choices=map_of(several),
        equations=ranges,
        experts=list_of(record(_expert, name=text, when=node, ranges=ranges, alpha=optional(f.up_to_one))),
        lipschitz=optional(lipschitz),
        noises=list_of(noise),
        reward=node,
        terminal=node,
        final_reward=optional(node),
        log=anything,
        labels=map_of(place),
        title=optional(text),
        name=anything,
        network_names=list_of(name),
        period=optional(f.such(f.rational, lambda x: 1 / HUGE <= x <= HUGE, "from 1e-100 to 1e100")),
        rates=ranges,
        reward_rate=optional(node),
        varying=list_of(text),
        endless=f.flag,
    )
    problem = f.defaults(problem, period=None, rates=[], reward_rate=None, varying=[], endless=False)
    found = f.defaults(problem, network_names=[], laws=[], independent_draws=False)(stored, "problem")
    del found["name"]
    stated = Problem(**found | {"log": None})
    keys = [(noise.by is not None) + len(noise.cell) for noise in stated.noises]
    keys += [law.by is not None for _, law in stated.learned_variables]
    return stated if found["log"] is None else replace(stated, log=read_log(found["log"], arrays, keys))


def _nodes(entries: tuple[Any, ...], networks: tuple[Network, ...]) -> list[Node]:
    nodes: list[Node] = []
    read_op = one_of(*OPERANDS)
    for op, operands, *rest in entries:
        path = f"node {len(nodes)}"
        count = OPERANDS[read_op(op, f"the operation of {path}")]
        require(len(rest) == (op in PAYLOADS), f"{path} lacks its payload, or has one too many")
        payload: Any = PAYLOADS[op](rest[0], f"the payload of {path}") if rest else None
        if count is None:
            require(payload < len(networks), f"{path} calls a network that does not exist")
            count = networks[payload].layers[0].weights.shape[1]
        most = count + (op in TEMPORAL)  # a window may have an end
        operands = list_of(whole(0, len(nodes) - 1), count, most)(operands, f"{path}'s operands")
        for source in (nodes[i] for i in operands):
            require((source.op == "NETWORK") == (op == "OUTPUT"), f"{path}: NETWORK and OUTPUT go together")
        if op == "OUTPUT":
            outputs = len(networks[nodes[operands[0]].payload].layers[-1].weights)
            require(payload < outputs, f"{path} reads an output that does not exist")
        if op == "POWI":
            kind, _, n = nodes[operands[1]]
            fits = kind == "CONST" and n.denominator == 1 and abs(n) < 2**31
            require(fits, f"the exponent of {path} must be a whole constant below 2^31 in size")
        nodes.append(Node(op, operands, payload))
    return nodes


def _expert(alpha: Fraction | None, **keys: Any) -> Expert:
    return Expert(alpha=alpha or Fraction(1), **keys)


def _noise(independent: str, mean: dict[str, Any] | None, **keys: Any) -> Noise:
    smooth, linear = mean.values() if mean else (None, None)
    slopes, cell = (dict(sorted(smooth[key].items())) if smooth else {} for key in ("slopes", "cell"))
    return Noise(by_episodes=independent == "episodes", slopes=slopes, cell=cell, linear=linear, **keys)


def _network(entry: dict[str, Any], arrays: Arrays, prefix: str) -> Network:
    layers: list[Layer] = []
    for k, layer in enumerate(entry["layers"]):
        inputs = len(layers[-1].weights) if layers else None
        weights = arrays.take(f"{prefix}weights{k}", "float64", None, inputs)
        biases = arrays.take(f"{prefix}biases{k}", "float64", None, len(weights))
        fits = 0 < weights.size <= 2**27 and max(*weights.shape, len(biases)) <= 2**16
        require(fits and layer["passed"] <= len(weights), f"a size in {prefix}layers[{k}] is out of range")
        parameters = PARAMETERS[layer["activation"]](layer["parameters"], f"{prefix}layers[{k}].parameters")
        if layer["activation"] == "clip":
            low, high = parameters
            parameters = -math.inf if low is None else low, math.inf if high is None else high
            require(parameters[0] <= parameters[1], f"the clip of {prefix}layers[{k}] is reversed")
        layers.append(Layer(weights=weights, biases=biases, **layer | {"parameters": parameters}))
    return Network(entry["arithmetic"], tuple(layers))
