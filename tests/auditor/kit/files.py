"""Small certificate files, from formulas in Python's syntax."""

import ast
import json
import zipfile
from decimal import Decimal
from fractions import Fraction

import numpy as np

OPS = {
    "Add": "ADD",
    "Sub": "SUB",
    "Mult": "MUL",
    "Div": "DIV",
    "Mod": "MOD",
    "Lt": "LT",
    "LtE": "LE",
    "Eq": "EQ",
}


class File:
    """`problem`, `claims` and `arrays` may be edited freely before `write`."""

    def __init__(self, start, reward="0", horizon=1, following=None, integer=(), assume=(), **keys):
        self.nodes, self.claims, self.arrays, self.top = [], [], {}, {}
        following = {x: x for x in start} if following is None else following
        self.problem = {
            "nodes": self.nodes,
            "horizon": horizon,
            "discount": "1",
            "confidence": "99/100",
            "combine": "sum",
            "states": [self.variable(name, ends, name in integer) for name, ends in start.items()],
            "assume": [self.node(condition) for condition in assume],
            "equations": self.ranges(following),
            "reward": self.node(reward),
            "terminal": self.node(0),
            "title": "",
            "name": "test",
        }
        self.problem |= dict.fromkeys(["lipschitz", "final_reward", "log"])
        for key in "parameters disturbances actions policy choices experts noises networks labels".split():  # noqa: SIM905
            self.problem[key] = []
        self.problem |= keys

    def add(self, *entry):
        if list(entry) not in self.nodes:
            self.nodes.append(list(entry))
        return self.nodes.index(list(entry))

    def node(self, formula):
        return self._node(ast.parse(str(formula), mode="eval").body)

    def _node(self, tree):
        match tree:
            case ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant()):
                return self.add("CONST", [], str(Fraction(ast.unparse(tree))))
            case ast.Name("pi"):
                return self.add("PI", [])
            case ast.Name() | ast.Attribute():
                return self.add("INPUT", [], ast.unparse(tree))
            case ast.BinOp(a, ast.Pow(), b):
                op, operands = "POWI" if ast.unparse(b).lstrip("-").isdigit() else "POW", (a, b)
            case ast.BinOp(a, kind, b) | ast.Compare(a, [kind], [b]):
                op, operands = OPS[type(kind).__name__], (a, b)
            case ast.UnaryOp(ast.Not(), a):
                op, operands = "SELECT", (a, ast.Constant(0), ast.Constant(1))
            case ast.UnaryOp(_, a):
                op, operands = "NEG", (a,)
            case ast.BoolOp(kind, [a, b]):
                op = "SELECT"
                operands = (a, b, ast.Constant(0)) if isinstance(kind, ast.And) else (a, ast.Constant(1), b)
            case ast.IfExp(condition, a, b):
                op, operands = "SELECT", (condition, a, b)
            case _:
                op, operands = tree.func.id.upper(), tree.args
        return self.add(op, [self._node(operand) for operand in operands])

    def variable(self, name, ends, whole=False):
        low, high = map(self.node, ends)
        return {"name": name, "low": low, "high": high, "whole": whole, "values": []}

    def ranges(self, given):
        return [
            [x, [self.node(end) for end in ([f, f] if isinstance(f, str) else f)]] for x, f in given.items()
        ]

    def expert(self, ranges, when=1, alpha=None, name="expert"):
        entry = {"name": name, "when": self.node(when), "ranges": self.ranges(ranges), "alpha": alpha}
        self.problem["experts"].append(entry)

    def noise(self, around, when=1, by=None, **keys):
        entry = {"name": f"noise{len(self.problem['noises'])}", "when": self.node(when), "alpha": "9/10"}
        entry |= {"around": [[x, self.node(f)] for x, f in around.items()], "by": by and self.node(by)}
        self.problem["noises"].append(
            entry | {"independent": "steps", "probability": None, "mean": None} | keys
        )

    def log(self, columns, episode=None, position=None, intact=True, counted=True, **keys):
        """A column is a list of decimals, or a pair of arrays for a computed one."""
        for j, values in enumerate(columns.values()):
            if isinstance(values, tuple):
                size, parts = len(values[0]), dict(zip(("low", "high"), values, strict=True))
            else:
                size, tens = len(values), [Decimal(str(x)).as_tuple().exponent for x in values]
                digits = [[int(Decimal(str(x)).scaleb(-n))] for x, n in zip(values, tens, strict=True)]
                parts = {"digits": np.int64(digits), "twos": np.zeros(size, np.int16), "tens": np.int16(tens)}
            self.arrays |= {f"problem.log.{j}.{name}": part for name, part in parts.items()}
        parts = {
            "row": np.arange(size),
            "episode": np.zeros(size, np.int64) if episode is None else np.int64(episode),
            "position": np.arange(size) if position is None else np.int64(position),
            "intact": np.broadcast_to(intact, size),
            "counted": np.broadcast_to(counted, size),
        }
        self.arrays |= {f"problem.log.{name}": part for name, part in parts.items()}
        inputs = [{"file": "log.csv", "sha256": "0" * 64, "used": size, "excluded": 0}]
        stated = {
            "columns": list(columns),
            "inputs": inputs,
            "exclusions": [],
            "selective": False,
            "outside": [],
        }
        self.problem["log"] = stated | keys

    def claim(self, bound, axes=(-1,), cuts=(), **keys):
        """With a proof by tubes."""
        prefix = f"claims.{len(self.claims)}.proofs.0."
        self.arrays |= {prefix + "axes": np.int16(axes), prefix + "cuts": np.array(cuts, float)}
        self.arrays[prefix + "give_up"] = np.array([-1e300])
        claim = {
            "kind": "runs",
            "side": "lower",
            "excursions": None,
            "bound": bound,
            "threshold": None,
            "share": None,
        }
        claim["step"] = {"named": [], "flatten": 1, "depth": 8, "branches": 16}
        claim["proofs"] = [{"kind": "tubes", "order": 20, "pieces": 8, "join": 0.1, "lean": 0}]
        self.claims.append(claim | keys)
        if keys.get("kind") == "mean":
            del self.claims[-1]["excursions"]
        return self

    def description(self):
        listed = [
            {"name": name, "type": x.dtype.name, "shape": list(x.shape)} for name, x in self.arrays.items()
        ]
        found = {"format": "verified-bounds certificate", "version": 2, "arrays": listed}
        return found | {"problem": self.problem, "claims": self.claims} | self.top

    def write(self, folder, description=None):
        if not self.claims:
            self.claim(None)
        with zipfile.ZipFile(folder / "test.vbc", "w") as archive:
            archive.writestr("certificate.json", json.dumps(description or self.description()))
            for name, array in self.arrays.items():
                archive.writestr(name, array.tobytes())
        return folder / "test.vbc"
