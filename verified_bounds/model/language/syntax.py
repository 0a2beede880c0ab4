"""A formula's text as a syntax tree. The text is parsed, never executed."""

import ast
import keyword
import re
import warnings
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise

from verified_bounds.errors import InputError
from verified_bounds.model import limits
from verified_bounds.model.numerals import exact_number
from verified_bounds.model.spelling import quoted

# Python nests `a + b - c + …` to the left, and gives up some thousands of terms in. It keeps a chain of
# comparisons flat, so in a long formula these two, which the language lacks, stand in for `+` and `-`.
SUM_STAND_INS = {ast.Is: ast.Add, ast.In: ast.Sub}
_TOKEN = re.compile(r"""(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:[eE][-+]?\d+)?|\w+|"[^"]*"|'[^']*'|\S""")
_COMMENT = re.compile(r"""("[^"\n]*"|'[^'\n]*')|#.*""")

_HINTS = {
    r"&&": "write `and`",
    r"\|\|": "write `or`",
    r"!(?!=)": "write `not`",
    r"\?": "write `a if condition else b`",
    r"(?<![=<>!])=(?!=)": "write `==` to compare, and leave out any `name =`",
    r"[−–×·÷≤≥²³]": "write operators in plain characters: - * / ** <= >=",
    r"(?<![\w.])\d+\.?\d*(?![eE][-+]?\d|_)\s*(?:\(|(?!if|else|and|or)[^\W\d])": "write `*` to multiply",
}
# Python reads these, but not as they are meant.
_MISREAD = {
    r"(?<![\w.])\d+,000(?![\d.])": "write thousands without a comma",
    r"(?<![\w.])[\d.]+(?:\s*%\s*(?:\+|-\s)|%\s*-)": "write 5% as 0.05: `%` is the remainder of a division",
}
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")


class Syntax:
    """One parsed formula."""

    def __init__(self, text: str) -> None:
        line = re.sub(r"\s", " ", _COMMENT.sub(r"\1", text)).strip()
        if not line:
            raise InputError("the formula is empty; write a number or a formula")
        for pattern, remedy in _MISREAD.items():
            if (",000" in line or "%" in line) and (found := re.search(pattern, _QUOTED.sub("", line))):
                raise InputError(f"{quoted(line)} has {quoted(found[0].strip())}; {remedy}")
        parsed, root = line, _parse(line, shown=line)
        self.flattened = root is None
        if root is None:
            parsed = _flatten_sums(line)
            root = _parse(parsed, shown=line)
        if root is None:
            raise InputError(
                f"the formula is past the nesting limit of {limits.NESTING}; name its parts in [define]"
            )
        self.root = root
        if isinstance(self.root, ast.Tuple):
            raise InputError(f"{quoted(line)} has a stray comma; write decimals as 0.5, and lists as [a, b]")
        self._source = parsed.encode()

    def text(self, node: ast.expr) -> str:
        text = self._source[node.col_offset : node.end_col_offset].decode()
        return text.replace(" is ", "+").replace(" in ", "-") if self.flattened else text

    def number(self, node: ast.Constant) -> Fraction | None:
        """A literal's exact value, or None if it is not a real number."""
        if isinstance(node.value, int):
            return exact_number(int(node.value))
        return exact_number(self.text(node)) if isinstance(node.value, float) else None

    def require_no_comma_in_number(self, arguments: Sequence[ast.expr]) -> None:
        """`min(x, 0,5)` and `min(x, 1,200)` each have an argument more than was meant."""
        texts = [self.text(argument) for argument in arguments]
        plain = [re.fullmatch(r"-?[\d.]+", text) is not None for text in texts]
        for k, (left, right) in enumerate(pairwise(arguments)):
            if plain[k] and plain[k + 1] and not all(plain) and right.col_offset - 1 == left.end_col_offset:
                raise InputError(
                    f"`{texts[k]},{texts[k + 1]}` may be one number or two; write numbers as 0.5 and 1200, "
                    "and a space after the comma between two"
                )

    def names(self) -> set[str]:
        """The plain names that the formula reads, functions apart."""
        nodes = list(ast.walk(self.root))
        called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
        return {node.id for node in nodes if isinstance(node, ast.Name) and id(node) not in called}


def dotted_name(node: ast.expr) -> str | None:
    """The name that the node spells: `x`, `next.x`, `tariff.price`, or `tariff["unit price"]` with a dot."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=ast.Name(id=owner), attr=part):
            return f"{owner}.{part}"
        case ast.Subscript(value=ast.Name(id=owner), slice=ast.Constant(value=str(part))):
            return f"{owner}.{part}"
    return None


def _flatten_sums(line: str) -> str:
    after_operand = False

    def rewrite(match: re.Match[str]) -> str:
        nonlocal after_operand
        token = match[0]
        if token in ("is", "in"):
            raise InputError(f"`{token}` is not part of the formula language; compare with `==`")
        rewritten = {"+": " is ", "-": " in "}.get(token, token) if after_operand else token
        is_word = token[-1].isalnum() or token[-1] in "_."
        after_operand = (
            token[-1] in ")]'\"" or token in ("True", "False") or (is_word and not keyword.iskeyword(token))
        )
        return rewritten

    return _TOKEN.sub(rewrite, line)


def _parse(line: str, shown: str) -> ast.expr | None:
    """None if it is nested too deeply."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(line, mode="eval").body
    except (RecursionError, MemoryError):
        return None
    except SyntaxError as error:
        if "too many nested" in error.msg:
            return None
        raise InputError(_syntax_message(shown, error, located=line == shown)) from None
    except ValueError:
        raise InputError(f"{quoted(ascii(shown))} has a character that no formula can; retype it") from None


def _syntax_message(line: str, error: SyntaxError, located: bool) -> str:
    if "integer string conversion" in error.msg:
        return f"a number is past the limit of ±{limits.DECIMAL_EXPONENT} on a decimal exponent"
    hints = (hint for pattern, hint in _HINTS.items() if re.search(pattern, line))
    place = f" at character {error.offset}" if located and error.offset else ""
    cause = error.msg.partition(". Perhaps")[0]
    return f"cannot read {quoted(line)}{place}: {cause}; {next(hints, 'formulas are Python expressions')}"
