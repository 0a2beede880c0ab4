"""A variable that a problem file gives a law. model/rules/law_rules.py checks the result."""

from collections.abc import Mapping
from fractions import Fraction
from functools import cmp_to_key
from typing import Any

from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import InputError
from verified_bounds.model.evaluation.exact import Point
from verified_bounds.model.graph import Graph
from verified_bounds.model.language.vocabulary import Value
from verified_bounds.model.laws import ENDLESS, FAMILIES, Banded, Ends, Finite, Law, Named
from verified_bounds.model.numerals import exact_number
from verified_bounds.model.problem import Variable
from verified_bounds.model.rules.dependencies import require_constant
from verified_bounds.model.rules.law_rules import PROBABILITY_RULE
from verified_bounds.model.rules.validation import evaluating
from verified_bounds.model.spelling import quoted
from verified_bounds.readers.namespace import Namespace
from verified_bounds.readers.section import Section

_KEYS = ("law", "probabilities", "percentiles", "learn")
_HINTS = {"range", "by", *(key for family in FAMILIES.values() for key in family.required)}
_SYNONYMS = {
    "beta": {"alpha": "a", "beta": "b"},
    "student_t": {"mean": "shift", "location": "shift"},
    "binomial": {"trials": "n", "probability": "p"},
}
_INVERSE_OF_RATE = {"exponential": "mean", "gamma": "scale"}
# Keys that people read in two ways.
_AMBIGUOUS = {
    "lognormal": (("mean", "sd"), "give `mu` and `sigma`, the mean and sd of the logarithm"),
    "student_t": (("sd",), "give `scale`, which is sd·√((df − 2)/df)"),
}
_DOUBLES_SLACK = Fraction(1, 10**13)  # by which probabilities that were computed in doubles may miss 1


def has_law(value: Any) -> bool:
    """Or is meant to have one: a table that is not a plain finite set."""
    return isinstance(value, Mapping) and (any(key in value for key in _KEYS) or not _HINTS.isdisjoint(value))


def has_whole_law(value: Any, is_start: bool) -> bool:
    """A state may leave the values that it starts at."""
    if (
        not is_start
        and has_law(value)
        and "probabilities" in value
        and isinstance(values := value.get("values"), list)
    ):
        return all(type(own) is int for own in values)
    family = FAMILIES.get(str(value.get("law")).lower()) if has_law(value) else None
    return family is not None and family.is_whole


def sorted_values(graph: Graph, members: tuple[int, ...], where: str) -> tuple[int, ...]:
    require_constant(where, graph.reads(*members))
    with evaluating(where):
        return tuple(sorted(members, key=cmp_to_key(Point(graph).compare)))


def read_law(name: str, whole: bool, section: Section, scope: Namespace) -> tuple[Variable, Law]:
    if not any(key in section for key in _KEYS):
        raise InputError(
            f'{section.where}: give `law`, as in law = "normal", or `probabilities`, `percentiles` or `learn`; '
            "a plain range is written [low, high]"
        )
    if "law" in section:
        named = _named(section, scope)
        return Variable(name, *_range(section, scope, _support(named, scope.graph)), whole), named
    if "probabilities" in section:
        by_value = _probabilities(section.allow(("values", "probabilities")), scope)
        values = sorted_values(scope.graph, tuple(by_value), section.where)
        return Variable(name, values[0], values[-1], whole, values), Finite(
            tuple(map(by_value.__getitem__, values))
        )
    section.allow(("range", "percentiles", "learn", "by"))
    banded = Banded(
        tuple(_percentiles(section.section("percentiles"), scope)),
        section.option("learn", ("steps", "episodes")) if "learn" in section else None,
        scope.formula(section["by"], section.place("by")) if "by" in section else None,
    )
    return Variable(name, *_range(section, scope, (None, None)), whole), banded


def _named(section: Section, scope: Namespace) -> Named:
    name, graph = section.option("law", list(FAMILIES)), scope.graph
    family, (ambiguous, remedy) = FAMILIES[name], _AMBIGUOUS.get(name, ((), ""))
    for key in ambiguous:
        if key in section:
            raise InputError(f"{section.place(key)}: can be read in two ways for a {name} law; {remedy}")
    for key in ("low", "high", "min", "max"):
        if key in section:
            raise InputError(f"{section.place(key)}: the ends of a law are written `range = [low, high]`")
    spellings = {key: key for key in family.required + family.optional} | _SYNONYMS.get(name, {})
    spellings |= {"rate": _INVERSE_OF_RATE[name]} if name in _INVERSE_OF_RATE else {}
    constants: dict[str, Ends] = {}
    for key in (key for key in section.allow(("law", "range", *spellings)) if key in spellings):
        if spellings[key] in constants:
            raise InputError(f"{section.place(key)}: gives `{spellings[key]}` a second time; keep one")
        low, high = scope.range(section[key], section.place(key))
        if key == "rate":
            if any(value is not None and value <= 0 for value in map(graph.value, (low, high))):
                raise InputError(f"{section.place(key)}: must be above 0")
            low, high = (graph.add(Op.DIV, graph.constant(1), end) for end in (high, low))
        constants[spellings[key]] = low, high
    for key in family.required:
        if key not in constants:
            raise InputError(
                f"{section.place(key)} is missing; a {name} law needs {', '.join(family.required)}"
            )
    return Named(name, {key: constants[key] for key in spellings if key in constants})


def _support(law: Named, graph: Graph) -> tuple[int | None, int | None]:
    if law.family in ("normal", "student_t") or FAMILIES[law.family].needs_range:
        return None, None
    zero, one = graph.constant(0), graph.constant(1)
    low, shift = law.constants.get("shift", (zero, zero))
    if law.family == "beta":
        return low, graph.add(Op.ADD, shift, law.constants.get("scale", (one, one))[1])
    return low, law.constants["n"][1] if law.family == "binomial" else None


def _range(section: Section, scope: Namespace, support: tuple[int | None, int | None]) -> Ends:
    """What the law and `range` leave. An end may be `inf`."""
    graph, where, given = scope.graph, section.place("range"), section.get("range", ["-inf", "inf"])
    if not isinstance(given, list) or len(given) != 2:
        raise section.mistake("range", "[low, high]")
    low, high = (
        graph.constant(sign * ENDLESS)
        if str(end).lower().removesuffix("inity") == endless
        else scope.formula(end, where)
        for sign, endless, end in zip((-1, 1), ("-inf", "inf"), given, strict=True)
    )
    first, last = low if support[0] is None else support[0], high if support[1] is None else support[1]
    require_constant(section.where, graph.reads(low, high, first, last))
    with evaluating(section.where):
        compare = Point(graph).compare
        if compare(low, high) > 0:
            raise InputError(f"{where}: the ends are reversed; write [low, high]")
        if None not in support and compare(first, last) >= 0:
            return low, high  # a constant is wrong, and the law's rules will say which
        if compare(first, high) > 0 or compare(low, last) > 0:
            raise InputError(f"{where}: the law has no value there; correct one of the two")
        return low if compare(low, first) > 0 else first, high if compare(high, last) < 0 else last


def _probabilities(section: Section, scope: Namespace) -> dict[int, Ends]:
    """By value. A repeated value has the sum of its probabilities, and one that never occurs is left out."""
    graph, where = scope.graph, section.place("probabilities")
    if isinstance(section["values"], Mapping):
        raise InputError(f"{section.place('values')}: expected a list, in the order of the probabilities")
    values = scope.flat_list(section["values"], section.place("values"))
    listed = scope.value(section["probabilities"], where)
    if isinstance(listed, int) or len(listed) != len(values):
        raise InputError(f"{where}: expected a list with one entry for each of the {len(values)} values")
    by_value: dict[int, Ends] = {}
    for value, entry in zip(values, listed, strict=True):
        low, high = _probability(graph, entry, where)
        if earlier := by_value.get(value):
            low, high = graph.add(Op.ADD, earlier[0], low), graph.add(Op.ADD, earlier[1], high)
        by_value[value] = low, high
    by_value = {value: ends for value, ends in by_value.items() if set(map(graph.value, ends)) != {0}}
    if not by_value:
        raise InputError(f"{where}: they cannot sum to 1; give at least one that is above 0")
    exact = [graph.value(low) if low == high else None for low, high in by_value.values()]
    total = sum(filter(None, exact), Fraction(0))
    if all(exact) and abs(total - 1) <= _DOUBLES_SLACK:
        scaled = (graph.add(Op.DIV, low, graph.constant(total)) for low, _ in by_value.values())
        return {value: (node, node) for value, node in zip(by_value, scaled, strict=True)}
    return by_value


def _probability(graph: Graph, entry: Value, where: str) -> Ends:
    """It is checked here as well as later, since a sum could hide a mistake in one of its terms."""
    match (entry, entry) if isinstance(entry, int) else tuple(entry):
        case (int(low), int(high)):
            known = [value for value in map(graph.value, (low, high)) if value is not None]
            if min(known, default=0) < 0 or known != sorted(known):
                raise InputError(f"{where}: {PROBABILITY_RULE}")
            return low, high
    raise InputError(f"{where}: each entry is a formula, or [low, high]")


def _percentiles(section: Section, scope: Namespace) -> list[tuple[Fraction, Ends]]:
    entries = {}
    for key, value in section.table.items():
        # TOML reads `99.9 = …` as the key 9 inside the table 99.
        dotted = value if isinstance(value, Mapping) and value else None
        for text, ends in [(f"{key}.{k}", v) for k, v in dotted.items()] if dotted else [(key, value)]:
            if text in entries:
                raise InputError(f"{section.place(text)} is given twice; remove one")
            entries[text] = _percent(text, section.where), scope.range(ends, section.place(text))
    if entries and all(0 < percent < 1 and not text.endswith("%") for text, (percent, _) in entries.items()):
        raise InputError(
            f"{section.where}: keys are percents, so the median is 50 and not 0.5; if every one is meant to be "
            'below 1, write them as in "0.5%"'
        )
    return sorted(entries.values())


def _percent(text: str, where: str) -> Fraction:
    above, slash, below = text.removesuffix("%").partition("/")
    try:
        return exact_number(above) / exact_number(below if slash else 1)
    except (ValueError, ArithmeticError):
        raise InputError(f"{where}: {quoted(text)} is not a percent, such as 90") from None
