"""The layout of a stored problem's keys: one table, which writing, reading and comparing all follow."""

import dataclasses
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from verified_bounds.model.fields import Fields, Key
from verified_bounds.model.laws import Banded, Finite, Named
from verified_bounds.model.problem import (
    Expert,
    LinearMean,
    Lipschitz,
    LipschitzMean,
    NetworkName,
    Noise,
    Variable,
)

Number = Callable[[int], int]  # from a node of the graph to its place in the stored list
NodeAt = Callable[[Fields, Key], int]  # from the place that a field holds to its node


class Kind(NamedTuple):
    write: Callable[[Any, Number], Any]
    read: Callable[[Fields, Key, NodeAt], Any]


def _plain(kind: type) -> Kind:
    return Kind(lambda value, _: kind(value), lambda fields, key, _: fields.value(key, kind))


NODE = Kind(lambda node, number: number(node), lambda fields, key, node_at: node_at(fields, key))
RATIONAL = Kind(lambda value, _: str(Fraction(value)), lambda fields, key, _: fields.rational(key, False))
TEXT = Kind(lambda text, _: text, lambda fields, key, _: fields.text(key))
FLAG, COUNT = _plain(bool), _plain(int)


def optional(kind: Kind) -> Kind:
    return Kind(
        lambda value, number: None if value is None else kind.write(value, number),
        lambda fields, key, node_at: None if fields.is_null(key) else kind.read(fields, key, node_at),
    )


def several(kind: Kind) -> Kind:
    def read(fields: Fields, key: Key, node_at: NodeAt) -> tuple[Any, ...]:
        items = fields.items(key)
        return tuple(kind.read(items, place, node_at) for place in items)

    return Kind(lambda values, number: [kind.write(value, number) for value in values], read)


def pair(first: Kind, second: Kind) -> Kind:
    def read(fields: Fields, key: Key, node_at: NodeAt) -> tuple[Any, Any]:
        items = fields.items(key, 2)
        return first.read(items, 0, node_at), second.read(items, 1, node_at)

    return Kind(lambda two, number: [first.write(two[0], number), second.write(two[1], number)], read)


def by_name(kind: Kind) -> Kind:
    """A list of [name, value], because the order counts and a JSON object has none."""
    entries = several(pair(TEXT, kind))

    def read(fields: Fields, key: Key, node_at: NodeAt) -> dict[str, Any]:
        pairs = entries.read(fields, key, node_at)
        fields.require(len(dict(pairs)) == len(pairs), key, "a name is repeated")
        return dict(pairs)

    return Kind(lambda mapping, number: entries.write(mapping.items(), number), read)


def record(cls: Any, **kinds: Kind) -> Kind:
    """A dataclass. Writing fails on a field that has no kind here, so none is lost unnoticed."""
    names = [field.name for field in dataclasses.fields(cls)]

    def read(fields: Fields, key: Key, node_at: NodeAt) -> Any:
        own = fields.object(key).only(kinds)
        return cls(**{name: kind.read(own, name, node_at) for name, kind in kinds.items()})

    return Kind(
        lambda value, number: {name: kinds[name].write(getattr(value, name), number) for name in names}, read
    )


def one_of(kinds: Mapping[str, Kind]) -> Kind:
    """A record of one of several classes, as {its class's name: the record}."""

    def write(value: Any, number: Number) -> Any:
        return {type(value).__name__: kinds[type(value).__name__].write(value, number)}

    def read(fields: Fields, key: Key, node_at: NodeAt) -> Any:
        own = fields.object(key)
        fields.require(len(own) == 1 and set(own) <= set(kinds), key, f"expected one of {', '.join(kinds)}")
        [name] = own
        return kinds[name].read(own, name, node_at)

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
_LAWS = {
    "Named": record(Named, family=TEXT, constants=_RANGES),
    "Finite": record(Finite, probabilities=several(pair(NODE, NODE))),
    "Banded": record(
        Banded, percentiles=several(pair(RATIONAL, pair(NODE, NODE))), learn=optional(TEXT), by=optional(NODE)
    ),
}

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
    "laws": by_name(one_of(_LAWS)),
    "independent_draws": FLAG,
    "period": optional(RATIONAL),
    "rates": _RANGES,
    "reward_rate": optional(NODE),
    "varying": several(TEXT),
    "endless": FLAG,
}
# Left out if they have these values.
OPTIONAL = {
    "laws": [], "independent_draws": False, "period": None, "rates": [], "reward_rate": None, "varying": [],
    "endless": False,
}  # fmt: skip
DISPLAY = {"labels": by_name(NODE), "title": TEXT, "name": TEXT}
# Written only if there are any, and absent from the first release's certificates.
NETWORK_NAMES = several(
    record(NetworkName, name=TEXT, file=optional(TEXT), output=TEXT, casts=by_name(TEXT), nodes=several(NODE))
)
