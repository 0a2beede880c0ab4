"""Numbers, names and formulas as text. Whatever comes from the file is escaped, so all text is printable ASCII."""

import re
from collections import Counter
from decimal import Context, Decimal
from fractions import Fraction
from itertools import count

from ..certificate.graph import below, conditions, formulas
from ..certificate.problem import OPERANDS
from ..certificate.records import Problem
from ..certificate.rules import is_name
from ..control import tick

# Python's precedences, from the loosest.
CHOICE, OR, AND, NOT, COMPARISON, SUM, PRODUCT, SIGN, POWER, ATOM = range(10)
# Each operation's pattern and precedence, and the least precedence that each operand can have without brackets.
FORMS = {
    "PI": ("pi", ATOM),
    "UNDEFINED": ("[][0]", ATOM),
    "NEG": ("-{0}", SIGN, POWER),
    "ADD": ("{0} + {1}", SUM, SUM, PRODUCT),
    "SUB": ("{0} - {1}", SUM, SUM, PRODUCT),
    "MUL": ("{0}*{1}", PRODUCT, PRODUCT, POWER),
    "DIV": ("{0}/{1}", PRODUCT, PRODUCT, POWER),
    "MOD": ("{0} % {1}", PRODUCT, POWER, POWER),
    "POW": ("{0}**{1}", POWER, ATOM, ATOM),
    "POWI": ("{0}**{1}", POWER, ATOM, ATOM),
    "SILU": ("{0}*sigmoid({0})", PRODUCT, POWER),
    "LT": ("{0} < {1}", COMPARISON, SUM, SUM),
    "LE": ("{0} <= {1}", COMPARISON, SUM, SUM),
    "EQ": ("{0} == {1}", COMPARISON, SUM, SUM),
    "SELECT": ("{1} if {0} else {2}", CHOICE, OR, OR, CHOICE),
}
# A SELECT between conditions, by the constants on its two sides.
LOGIC = {
    (0, 1): ("not {0}", NOT, ATOM, ATOM, ATOM),
    (None, 0): ("{0} and {1}", AND, AND, NOT, ATOM),
    (1, None): ("{0} or {2}", OR, OR, ATOM, AND),
}
LONG, LONG_IF_SHARED = 100, 30  # characters, from which a part gets a name


def escaped(text: str) -> str:
    """Fit for a TOML string. Letters beyond ASCII are escaped too: they can mimic others, or reorder a line."""

    def escape(match: re.Match[str]) -> str:
        code = 0xFFFD if "\ud800" <= match[0] <= "\udfff" else ord(match[0])
        return f"\\u{code:04x}" if code < 2**16 else f"\\U{code:08x}"

    return re.sub("[^ -~]", escape, text.replace("\\", "\\\\").replace('"', '\\"'))


def quoted(text: str) -> str:
    return f'"{escaped(text)}"'


def number(value: Fraction) -> str:
    """The exact value, as a decimal if that is short."""
    decimal = Context(prec=30).divide(Decimal(value.numerator), Decimal(value.denominator))
    if decimal == value and abs(decimal.adjusted()) < 300:
        return f"{decimal:f}" if abs(decimal.adjusted()) < 15 else f"{decimal.normalize(Context(prec=30)):e}"
    return f"double({float(value)!r})" if abs(value) < 1e308 and float(value) == value else str(value)


class Wording:
    """The text of each formula of a problem. Long and shared parts are named, so it is linear in the graph."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.defined: dict[str, str] = {}
        self.calls: dict[str, tuple[int, str]] = {}  # name -> the network, and its inputs
        self._texts: dict[int, tuple[str, int]] = {}
        self._is_condition = conditions(problem.nodes)
        variables = problem.states + problem.parameters + problem.disturbances
        taken = {"true", "false", "double", *map(str.lower, OPERANDS)}
        taken |= {*problem.actions, *(variable.name for variable in variables)}
        usable = (name for name in problem.labels if is_name(name) and re.fullmatch("[ -~]{1,30}", name))
        labels = {problem.labels[name]: name for name in usable if name not in taken}
        taken |= set(labels.values())
        parts = (name for k in count(1) if (name := f"part{k}") not in taken)
        calls = (name for k in count(1) if (name := f"call{k}") not in taken)

        roots = formulas(problem)
        order = below(problem.nodes, roots)
        uses = Counter(roots + [operand for i in order for operand in problem.nodes[i].operands])
        for i in order:
            tick()
            op, operands, payload = problem.nodes[i]
            if op == "NETWORK":
                self._texts[i] = next(calls), ATOM
                self.calls[self[i]] = payload, ", ".join(self[operand] for operand in operands)
                continue
            text, _ = self._texts[i] = self._write(i)
            if (operands and i in labels) or len(text) > (LONG_IF_SHARED if uses[i] > 1 else LONG):
                self._texts[i] = labels.get(i) or next(parts), ATOM
                self.defined[self[i]] = text

    def __getitem__(self, node: int) -> str:
        return self._texts[node][0]

    def within(self, node: int, precedence: int) -> str:
        text, own = self._texts[node]
        return text if own >= precedence else f"({text})"

    def _write(self, i: int) -> tuple[str, int]:
        op, operands, payload = self.problem.nodes[i]
        if op == "CONST":
            text = number(payload)
            return text, PRODUCT if "/" in text else SIGN if text.startswith("-") else ATOM
        if op == "INPUT":
            return escaped(payload), ATOM
        if op == "TIME" and self.problem.period:
            usual = [("INPUT", (), "step"), ("CONST", (), self.problem.period)]
            if [self.problem.nodes[x] for x in operands] == usual:
                return "time", ATOM
        if op == "MARGIN":
            return self._texts[operands[0]]
        if op == "OUTPUT":
            return f"{self[operands[0]]}[{payload}]", ATOM
        form: tuple | None = FORMS.get(op)
        if op == "SELECT" and self._is_condition[i]:
            sides = (self.problem.nodes[operand] for operand in operands[1:])
            a, b = (side.payload if side.op == "CONST" else None for side in sides)
            form = LOGIC.get((a, b), form)
        if form is None:
            return f"{op.lower()}({', '.join(self[operand] for operand in operands)})", ATOM
        pattern, precedence, *needed = form
        return pattern.format(*map(self.within, operands, needed)), precedence
