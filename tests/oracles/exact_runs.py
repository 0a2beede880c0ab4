"""A problem file's runs, worked out exactly from its text."""

import tempfile
from dataclasses import dataclass, field
from fractions import Fraction
from functools import reduce
from pathlib import Path

import numpy as np
import onnx
import tomli_w
from onnx import helper, numpy_helper
from oracles.exact_formulas import (
    FUNCTIONS,
    TooClose,
    add,
    ceil,
    ends,
    evaluate,
    floor,
    greatest,
    least,
    multiply,
    sign,
    subtract,
)

import verified_bounds as vb

COMBINE = {"sum": add, "min": least, "max": greatest}
ACTIVATIONS = {
    "Identity": lambda x: x,
    "Relu": lambda x: greatest(x, 0),
    "Tanh": FUNCTIONS["tanh"],
    "Sigmoid": FUNCTIONS["sigmoid"],
}


@dataclass
class Run:
    parameters: dict
    states: list  # one more than the steps taken
    steps: list  # every name's value at each step, `next.x` included
    rewards: list  # not discounted
    total: object  # the return: a fraction, or a ball around it
    excursions: int


class Names(dict):
    """The values at one step. Actions, definitions and networks are worked out when read."""

    def __init__(self, case, values):
        super().__init__(values)
        self.case = case

    def __missing__(self, name):
        table = self.case.table
        if name in self.case.networks:
            values = [evaluate(formula, self) for formula in table["networks"][name]["inputs"]]
            for weights, biases, activation in self.case.networks[name]:
                rows = zip(weights, biases, strict=True)
                sums = [
                    reduce(add, map(multiply, map(Fraction, row), values), Fraction(b)) for row, b in rows
                ]
                values = list(map(ACTIVATIONS[activation], sums))
            self[name] = values
        else:
            self[name] = evaluate((table.get("policy", {}) | table.get("define", {}))[name], self)
        return self[name]


@dataclass(repr=False)
class Case:
    """A problem file's contents, with the files that it names."""

    table: dict
    networks: dict = field(default_factory=dict)  # name → layers of (weights, biases, activation)
    log: str = ""  # CSV
    truth: dict = field(default_factory=dict)  # state → its range under the system that made the log

    def __repr__(self):
        return "\n".join([tomli_w.dumps(self.table), self.log, *map(repr, self.networks.values())])

    def write(self, folder):
        for name, layers in self.networks.items():
            onnx.save(_onnx_model(layers), folder / f"{name}.onnx")
        if self.log:
            (folder / "log.csv").write_text(self.log)
        (folder / "problem.toml").write_text(tomli_w.dumps(self.table))
        return folder / "problem.toml"

    def load(self):
        with tempfile.TemporaryDirectory() as folder:
            return vb.load(self.write(Path(folder)))

    def is_whole(self, name):
        return name in self.table.get("integer", ())

    def allowed(self, state, names, likely):
        """The next state's range, by every source that applies."""
        ranges = [self.table.get("next", {}).get(state), self.truth.get(state)]
        for expert in self.table.get("expert", ()):
            if (likely or "alpha" not in expert) and sign(evaluate(expert.get("when", 1), names)):
                ranges.append(expert["next"].get(state))
        return [given for given in ranges if given is not None]

    def choices(self, name, ranges, names):
        """What lies in all the ranges: a list where that is finite, and otherwise a tuple of two ends."""
        pairs = [[evaluate(end, names) for end in given] for given in ranges if isinstance(given, list)]
        for given in ranges:
            if not isinstance(given, list):
                values = [
                    evaluate(x, names) for x in (given["values"] if isinstance(given, dict) else [given])
                ]
                return [
                    x
                    for x in values
                    if all(sign(subtract(x, a)) >= 0 <= sign(subtract(b, x)) for a, b in pairs)
                ]
        lows, highs = zip(*pairs, strict=True)
        low, high = reduce(greatest, lows), reduce(least, highs)
        return list(range(ceil(low), floor(high) + 1)) if self.is_whole(name) else (low, high)

    def draw(self, section, rng):
        ranges = self.table.get(section, {})
        return {name: pick(self.choices(name, [given], {}), rng) for name, given in ranges.items()}

    def admits(self, start):
        return all(
            sign(evaluate(condition, Names(self, start))) for condition in self.table.get("assume", ())
        )

    def run(self, rng, excursions=0, start=None):
        """A random run, fond of ends and round numbers, or None if `assume` excludes its start.

        At most `excursions` steps ignore the experts that have an `alpha`. `start` fixes states or parameters.
        """
        table, start = self.table, start or {}
        state, parameters = (
            {name: start.get(name, x) for name, x in self.draw(section, rng).items()}
            for section in ("start", "parameter")
        )
        if not self.admits(state | parameters):
            return None
        run = Run(parameters, [state], [], [], None, 0)
        for step in range(table["horizon"]):
            names = Names(self, state | parameters | self.draw("disturbance", rng) | {"step": step})
            likely = run.excursions == excursions or rng.random() < 0.4
            run.excursions += not likely
            for name in state:
                names[f"next.{name}"] = pick(
                    self.choices(name, self.allowed(name, names, likely), names), rng
                )
            state = {name: names[f"next.{name}"] for name in state}
            run.states.append(state)
            run.steps.append(names)
            run.rewards.append(evaluate(table["reward"], names))
            if sign(evaluate(table.get("terminal", 0), names)):
                break
        run.total = self.return_from(run, 0)
        for number in (run.total, *(x for state in run.states for x in state.values())):
            ends(number)  # raises for one that is too vast to write out
        return run

    def runs(self, rng, count, excursions=0, start=None):
        """Up to `count` runs. Those that pass too close to a jump to follow are left out."""
        found = []
        for _ in range(count):
            try:
                found.append(self.run(rng, excursions, start))
            except TooClose:
                continue
        return [run for run in found if run is not None]

    def return_from(self, run, step):
        """The return of the run's steps from this one on, discounted as seen from step 0."""
        paid, discount = list(run.rewards), evaluate(self.table.get("discount", 1), {})
        if "final_reward" in self.table:
            last = Names(self, run.states[-1] | run.parameters | {"step": len(paid)})
            paid.append(evaluate(self.table["final_reward"], last))
        discounted = [multiply(discount**k, reward) for k, reward in enumerate(paid)]
        return reduce(COMBINE[self.table.get("return", "sum")], discounted[step:])


def pick(choices, rng):
    if isinstance(choices, list):
        return rng.choice(choices)
    low, high = choices
    share = rng.choice([0, 1, 0, 1, Fraction(rng.randrange(9), 8), Fraction(rng.randrange(1001), 1000)])
    return (low, high)[int(share)] if share in (0, 1) else add(low, multiply(share, subtract(high, low)))


def _onnx_model(layers):
    nodes, stored = [], []
    for k, (weights, biases, activation) in enumerate(layers):
        for name, values in ((f"w{k}", weights), (f"b{k}", biases)):
            stored.append(numpy_helper.from_array(np.array(values, np.float32), name))
        nodes.append(helper.make_node("Gemm", [f"x{k}", f"w{k}", f"b{k}"], [f"z{k}"], transB=1))
        nodes.append(helper.make_node(activation, [f"z{k}"], [f"x{k + 1}"]))
    first, last = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (1, size))]
        for name, size in (("x0", len(layers[0][0][0])), (f"x{len(layers)}", len(layers[-1][1])))
    )
    return helper.make_model(helper.make_graph(nodes, "policy", first, last, stored))
