"""Random formulas, Python's own answer to each, and small problem files."""

import ast
import math
from fractions import Fraction

from hypothesis import strategies as st

from verified_bounds.api.stating import load
from verified_bounds.model.evaluation.exact import Undefined, enclose
from verified_bounds.model.graph import Graph
from verified_bounds.model.language.formula import parse_formula

_LEAVES = st.sampled_from(
    ["x", "y", "x", "y", "step", "0", "1", "2", "3", "-1", "0.5", "0.1", "2.5e-1", "(1/3)"]
)
_OPERATORS = ["+", "-", "*", "/", "//", "%", "<", "<=", ">", ">=", "==", "!=", "and", "or"]
_TEMPLATES = [
    *(f"{{}} {operator} {{}}" for operator in _OPERATORS),
    *(f"({{}}) {operator} ({{}})" for operator in _OPERATORS),
    *(f"{name}({{}})" for name in ("abs", "floor", "ceil", "round", "sign", "-")),
    *(f"{name}([{{}}, {{}}, {{}}])" for name in ("min", "max", "sum", "argmax", "argmin")),
    *(
        "(not {})",
        "({} if {} else {})",
        "({} < {} <= {})",
        "({})**2",
        "({})**-1",
        "({})**floor(y)",
        "(-2)**step",
    ),
    *(
        "clip({}, -1, 2)",
        "clip({}, x, {})",
        "wrap({}, -1, 2)",
        "wrap({}, x, y)",
        "argmax([{}])",
        "min({}, {})",
    ),
    *("[{}, {}, 1, 1, 0][{}]", "[1, 0, {}][step]", "[[1, {}], [{}, 4]][step][{}]"),
    *(
        "interp({}, [-1, 0, 2], [3, 0, 1])",
        "interp(x, [0, 1], [2, 2])",
        "lookup({}, [0, 1, 2], [5, {}, 0, 1])",
    ),
    *("lookup({}, [-1, 0, 1], [1, 0, {}])", "lookup({}, [-1, 0, 2], [4, 5])"),
]


def _compounds(parts):
    return st.builds(str.format, st.sampled_from(_TEMPLATES), parts, parts, parts)


# Rational at every rational point, so that answers can be compared exactly.
formulas = st.recursive(_LEAVES, _compounds, max_leaves=14)
_HALVES = st.integers(-6, 6).map(lambda halves: Fraction(halves, 2))
points = st.fixed_dictionaries({"x": _HALVES, "y": _HALVES, "step": st.integers(0, 3).map(Fraction)})


def parsed(text, graph=None):
    graph = graph or Graph()
    return graph, parse_formula(
        graph, text, {name: graph.variable(name) for name in ("x", "y", "step")}, "key"
    )


def value_at(graph, node, point):
    """The exact value, or None where it is undefined."""
    try:
        low, high = enclose(graph, node, point)
    except Undefined:
        return None
    assert low == high
    return low


def value_of(text, **point):
    return value_at(*parsed(text), point)


def _item(options, position):
    if position not in range(len(options)):
        raise IndexError
    return options[int(position)]()


def _interp(x, xs, ys):
    x = min(max(x, xs[0]), xs[-1])
    k = max(k for k in range(len(xs) - 1) if xs[k] <= x)
    return ys[k] + (ys[k + 1] - ys[k]) * (x - xs[k]) / (xs[k + 1] - xs[k])


def _lookup(x, edges, values):
    passed = sum(edge <= x for edge in edges)
    if len(values) < len(edges) and x == edges[-1]:
        passed -= 1
    return _item(values, passed - (len(values) <= len(edges)))


_PYTHON = {
    "F": Fraction,
    "floor": math.floor,
    "ceil": math.ceil,
    "sign": lambda x: (x > 0) - (x < 0),
    "clip": lambda x, low, high: min(max(x, low), high),
    "wrap": lambda x, low, high: low + Fraction(x - low) % (high - low),
    "argmax": lambda items: items.index(max(items)),
    "argmin": lambda items: items.index(min(items)),
    "item": _item,
    "interp": _interp,
    "lookup": _lookup,
}


class _Exactly(ast.NodeTransformer):
    """Keeps Python's arithmetic in rationals, and makes it evaluate only the chosen item of a list."""

    def visit_Constant(self, node):
        return self._code(f"F('{node.value}')")

    def visit_BinOp(self, node):
        self.generic_visit(node)
        node.left = self._code(f"F({ast.unparse(node.left)})")
        return node

    def visit_Subscript(self, node):
        if isinstance(node.value, ast.Subscript):
            rows = [ast.Subscript(row, node.slice) for row in node.value.value.elts]
            node = ast.Subscript(ast.List(rows), node.value.slice)
        node = self._code(ast.unparse(node))
        return self._code(f"item({self._lazy(node.value)}, {ast.unparse(self.visit(node.slice))})")

    def visit_Call(self, node):
        if node.func.id != "lookup":
            return self.generic_visit(node)
        x, edges = (ast.unparse(self.visit(argument)) for argument in node.args[:2])
        return self._code(f"lookup({x}, {edges}, {self._lazy(node.args[2])})")

    def _lazy(self, items):
        return "[" + ", ".join(f"lambda: ({ast.unparse(self.visit(item))})" for item in items.elts) + "]"

    def _code(self, text):
        return ast.parse(text, mode="eval").body


def python_value(text, point):
    code = ast.unparse(_Exactly().visit(ast.parse(text, mode="eval")))
    try:
        return eval(code, _PYTHON | point)
    except (ZeroDivisionError, IndexError):
        return None


def load_text(folder, text):
    path = folder / "problem.toml"
    path.write_text(text, encoding="utf-8")
    return load(path)


def small(top="", tables="", reward="x", start="x = [0, 1]"):
    """A problem file of one state."""
    return f'horizon = 3\nreward = "{reward}"\n{top}\n[start]\n{start}\n{tables}\n'


EVERY_KEY = """
title = "A \\"quoted\\" tank ≤ full"
horizon = 12
discount = 0.95
confidence = 0.9
return = "min"
integer = ["count", "arrivals"]
reward = "-abs(level - target) - price*flow"
final_reward = "level"
terminal = "next.level > 9"
assume = ["level + count <= 6", "leak < 0.3"]

[start]
level = ["1/3", "pi"]
count = { values = [4, 0, 2] }

[parameter]
leak = [0.1, 0.4]

[disturbance]
arrivals = [0, 2]

[tables]
tariff = { file = "tariff.csv" }

[policy]
spill = "flow/2"
flow = "clip(target - level, 0, 1)"

[choices]
flow = [0, 0.5, 1]

[define]
price = "tariff.price[step % 3]"
target = "5 + sin(step)"

[next]
count = "count + arrivals"

[[expert]]
name = "pipes"
when = "level < 8"
alpha = 0.99
next.level = ["level - leak", "level + flow"]

[data]
files = ["log.csv"]
columns = { level = "level", count = "count", flow = "flow", spill = "flow" }

[lipschitz]
transition = 2
norm = "linf"
around = { level = "level" }
scale = { flow = 10 }
noise = { level = 0.5 }

[[noise]]
name = "rain"
by = "count"
around = { level = "level + flow" }
alpha = 0.9

[[noise]]
name = "drift"
probability = 0.8
lipschitz = { level = 0.1 }
cell = { level = 2 }

[[noise]]
name = "fit"
around = { level = "level" }
features = ["1", "flow"]
weight_limit = 3
bound = 0.25
"""


def load_every_key(folder, old="", new=""):
    (folder / "tariff.csv").write_text("hour,price\n0,0.1\n1,0.25\n2,0.3\n")
    if not (folder / "log.csv").exists():
        (folder / "log.csv").write_text("level,count,flow\n1.1,0,0.5\n1.5,1,1\n2.3,1,0\n2.2,3,0\n")
    assert old in EVERY_KEY
    return load_text(folder, EVERY_KEY.replace(old, new, 1))


def shared_problems(shared):
    return [load(path) for path in sorted((shared / "problems").glob("*.toml")) if path.stem != "known"]
