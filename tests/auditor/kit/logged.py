"""Small problems as records, from formulas in Python's syntax, perhaps with a log."""

import ast
from fractions import Fraction

import numpy as np

from verified_bounds.auditor.certificate.log import Column, Log
from verified_bounds.auditor.certificate.records import Lipschitz, Node, Problem, Variable
from verified_bounds.auditor.numbers.ranges import doubles_around

OPS = {"Add": "ADD", "Sub": "SUB", "Mult": "MUL", "Div": "DIV", "Lt": "LT", "USub": "NEG"}
OPS |= {"Mod": "MOD", "LtE": "LE", "Eq": "EQ"}


class Nodes(list):
    """Equal formulas are one node. A name that ends in _ is a next state."""

    def add(self, op, *operands, payload=None):
        node = Node(op, operands, payload)
        if node not in self:
            self.append(node)
        return self.index(node)

    def parse(self, text):
        return self._node(ast.parse(str(text), mode="eval").body)

    def _node(self, tree):
        match tree:
            case ast.Constant() | ast.UnaryOp(operand=ast.Constant()):
                return self.add("CONST", payload=Fraction(ast.unparse(tree)))
            case ast.Name(name):
                return self.add("INPUT", payload=f"next.{name[:-1]}" if name.endswith("_") else name)
            case ast.BinOp(a, ast.Pow(), b):
                a, b = self._node(a), self._node(b)
                return self.add("POWI" if self[b].op == "CONST" and self[b].payload % 1 == 0 else "POW", a, b)
            case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]):
                return self.add(OPS[type(op).__name__], self._node(a), self._node(b))
            case ast.UnaryOp(_, a):
                return self.add("NEG", self._node(a))
            case ast.IfExp(condition, a, b):
                return self.add("SELECT", *map(self._node, (condition, a, b)))
        return self.add(tree.func.id.upper(), *map(self._node, tree.args))


def column(values):
    """Of doubles, or of decimals with up to three places."""
    if isinstance(values, np.ndarray):
        return Column(values, values)
    exact = [Fraction(str(value)) for value in values]
    low, high = np.array([doubles_around(value) for value in exact]).T
    return Column(low, high, np.array([[0, -3, int(value * 1000)] for value in exact]))


def problem(start, reward="0", horizon=1, following=None, policy=None, log=None, lipschitz=None, **formulas):
    """`following` maps a state to a formula or two. `lipschitz` has the fields that differ from the plainest."""
    nodes, policy = Nodes(), policy or {}
    states = tuple(Variable(name, *map(nodes.parse, ends), False, ()) for name, ends in start.items())
    following = following or ({} if log else {name: name for name in start})
    if log:
        plain = {
            "transition": Fraction(1),
            "norm": "l2",
            "discrete_actions": False,
            "reward": None,
            "policy": None,
        }
        plain |= {"around": dict.fromkeys(start, nodes.parse(0)), "noise": dict.fromkeys(start, Fraction(0))}
        plain |= {"scale": dict.fromkeys([*start, *policy], Fraction(1))}
        lipschitz = Lipschitz(**plain | (lipschitz or {}))
        log = Log(len(next(iter(log.values()))), {name: column(values) for name, values in log.items()})
    return Problem(
        nodes=nodes,
        horizon=horizon,
        discount=Fraction(formulas.get("discount", 1)),
        confidence=Fraction(99, 100),
        combine="sum",
        states=states,
        parameters=(),
        disturbances=(),
        assume=(),
        actions=tuple(policy),
        policy={name: nodes.parse(formula) for name, formula in policy.items()},
        choices={},
        equations={
            x: tuple(map(nodes.parse, [f, f] if isinstance(f, str) else f)) for x, f in following.items()
        },
        experts=(),
        lipschitz=lipschitz,
        noises=(),
        reward=nodes.parse(reward),
        terminal=nodes.parse(formulas.get("terminal", 0)),
        final_reward=nodes.parse(formulas["final_reward"]) if "final_reward" in formulas else None,
        networks=(),
        log=log,
        title="",
        labels={},
        network_names=[],
    )


def residuals(stated):
    """With `around` 0, they are the next states."""
    if stated.log is None:
        return None
    columns = [stated.log.columns[f"next.{state.name}"] for state in stated.states]
    return np.array([c.low for c in columns]).T, np.array([c.high for c in columns]).T
