"""The layout of a stored problem's keys: one table, which writing, reading and comparing all follow."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple, NoReturn

from verified_bounds.errors import UnreadableCertificate
from verified_bounds.model import limits
from verified_bounds.model.folding import bits
from verified_bounds.model.problem import (
    Expert,
    LinearMean,
    Lipschitz,
    LipschitzMean,
    NetworkName,
    Noise,
    Variable,
)

_RATIONAL = re.compile(r"-?[0-9]{1,2000}(/[1-9][0-9]{0,1999})?")

# Renumbers a node, from the graph to the stored list or back.
Renumber = Callable[[Any], int]


class Kind(NamedTuple):
    write: Callable[[Any, Renumber], Any]
    read: Callable[[Any, Renumber, str], Any]  # the text is the key, for a message


def damaged(where: str, cause: str) -> NoReturn:
    raise UnreadableCertificate(
        f"the certificate's problem is damaged ({where}: {cause}): certify the problem again"
    )


def expect(data: Any, kind: type, where: str) -> Any:
    if type(data) is not kind:
        damaged(where, f"expected {kind.__name__}")
    return data


def read_rational(data: Any, where: str) -> Fraction:
    if not _RATIONAL.fullmatch(expect(data, str, where)):
        damaged(where, 'expected a rational such as "-3/4"')
    value = Fraction(data)
    if bits(value) > limits.CONSTANT_BITS:
        damaged(where, f"past the limit of {limits.CONSTANT_BITS:,} bits")
    return value


def read_text(data: Any, where: str) -> str:
    if re.search("[\ud800-\udfff]", expect(data, str, where)):
        damaged(where, "not valid Unicode")
    return data


def _plain(kind: type) -> Kind:
    return Kind(lambda value, _: kind(value), lambda data, _, where: expect(data, kind, where))


NODE = Kind(lambda node, renumber: renumber(node), lambda data, renumber, _: renumber(data))
RATIONAL = Kind(lambda value, _: str(Fraction(value)), lambda data, _, where: read_rational(data, where))
TEXT = Kind(lambda text, _: text, lambda data, _, where: read_text(data, where))
FLAG, COUNT = _plain(bool), _plain(int)


def optional(kind: Kind) -> Kind:
    return Kind(
        lambda value, renumber: None if value is None else kind.write(value, renumber),
        lambda data, renumber, where: None if data is None else kind.read(data, renumber, where),
    )


def several(kind: Kind) -> Kind:
    return Kind(
        lambda values, renumber: [kind.write(value, renumber) for value in values],
        lambda data, renumber, where: tuple(kind.read(x, renumber, where) for x in expect(data, list, where)),
    )


def pair(first: Kind, second: Kind) -> Kind:
    def read(data: Any, renumber: Renumber, where: str) -> tuple[Any, Any]:
        if len(expect(data, list, where)) != 2:
            damaged(where, "expected a pair")
        return first.read(data[0], renumber, where), second.read(data[1], renumber, where)

    return Kind(lambda two, renumber: [first.write(two[0], renumber), second.write(two[1], renumber)], read)


def by_name(kind: Kind) -> Kind:
    """A list of [name, value], because the order counts and a JSON object has none."""
    entries = several(pair(TEXT, kind))

    def read(data: Any, renumber: Renumber, where: str) -> dict[str, Any]:
        mapping = dict(entries.read(data, renumber, where))
        if len(mapping) != len(data):
            damaged(where, "a name is repeated")
        return mapping

    return Kind(lambda mapping, renumber: entries.write(mapping.items(), renumber), read)


def read_fields(kinds: Mapping[str, Kind], data: Any, renumber: Renumber, where: str) -> dict[str, Any]:
    if expect(data, dict, where).keys() != kinds.keys():
        damaged(where, f"expected exactly the keys {', '.join(kinds)}")
    return {key: kind.read(data[key], renumber, f"{where}.{key}") for key, kind in kinds.items()}


def record(cls: Any, **kinds: Kind) -> Kind:
    """A dataclass. Writing fails on a field that has no kind here, so none is lost unnoticed."""
    names = [field.name for field in dataclasses.fields(cls)]
    return Kind(
        lambda value, renumber: {name: kinds[name].write(getattr(value, name), renumber) for name in names},
        lambda data, renumber, where: cls(**read_fields(kinds, data, renumber, where)),
    )


def one_of(kinds: Mapping[str, Kind]) -> Kind:
    """A record of one of several classes, as {its class's name: the record}."""

    def write(value: Any, renumber: Renumber) -> Any:
        return {type(value).__name__: kinds[type(value).__name__].write(value, renumber)}

    def read(data: Any, renumber: Renumber, where: str) -> Any:
        if len(expect(data, dict, where)) != 1 or not data.keys() <= kinds.keys():
            damaged(where, f"expected one of the keys {', '.join(kinds)}")
        [(name, fields)] = data.items()
        return kinds[name].read(fields, renumber, where)

    return Kind(write, read)


_RANGES = by_name(pair(NODE, NODE))
_VARIABLES = several(record(Variable, name=TEXT, low=NODE, high=NODE, whole=FLAG, values=several(NODE)))
_EXPERT = record(Expert, name=TEXT, when=NODE, ranges=_RANGES, alpha=optional(RATIONAL))
_LIPSCHITZ = record(
    Lipschitz,
    transition=RATIONAL,
    norm=TEXT,
    around=by_name(NODE),
    scale=by_name(RATIONAL),
    noise=by_name(RATIONAL),
    discrete_actions=FLAG,
    reward=optional(RATIONAL),
    policy=optional(RATIONAL),
)
_MEANS = {
    "LipschitzMean": record(LipschitzMean, slopes=by_name(RATIONAL), cell=by_name(RATIONAL)),
    "LinearMean": record(
        LinearMean, features=several(NODE), weight_limit=RATIONAL, sigma=RATIONAL, bounded=FLAG
    ),
}
_NOISE = record(
    Noise,
    name=TEXT,
    when=NODE,
    around=by_name(NODE),
    alpha=optional(RATIONAL),
    independent=TEXT,
    by=optional(NODE),
    probability=optional(RATIONAL),
    mean=optional(one_of(_MEANS)),
)

# What a problem means, its log apart, by the attribute of `Problem`.
MEANING = {
    "horizon": COUNT,
    "discount": RATIONAL,
    "confidence": RATIONAL,
    "combine": TEXT,
    "states": _VARIABLES,
    "parameters": _VARIABLES,
    "disturbances": _VARIABLES,
    "assume": several(NODE),
    "actions": several(TEXT),
    "policy": by_name(NODE),
    "choices": by_name(several(NODE)),
    "equations": _RANGES,
    "experts": several(_EXPERT),
    "lipschitz": optional(_LIPSCHITZ),
    "noises": several(_NOISE),
    "reward": NODE,
    "terminal": NODE,
    "final_reward": optional(NODE),
}
DISPLAY = {"labels": by_name(NODE), "title": TEXT, "name": TEXT}
# Written only if there are any, and absent from the first release's certificates.
NETWORK_NAMES = several(
    record(NetworkName, name=TEXT, file=optional(TEXT), output=TEXT, casts=by_name(TEXT), nodes=several(NODE))
)
