"""The ranges that a problem file gives its inputs, as far as they are plain before any formula is read."""

import math
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from verified_bounds.model.problem import STEP
from verified_bounds.readers.namespace import Namespace
from verified_bounds.readers.section import Section, as_list
from verified_bounds.readers.toml.laws import has_law


def input_spans(top: Section, scope: Namespace, horizon: int) -> dict[str, tuple[float, float]]:
    """What is also evaluated at a log's rows has none: they may come from longer runs, or other ranges."""
    spans = {STEP: (0.0, horizon + 1.0)}
    for section in map(top.section, ("parameter", "disturbance")):
        for name in section:
            value = section[name]
            ends = list(_leaves(value.get("range", value.get("values", [])) if has_law(value) else value))
            if ends and all(type(end) in (int, float, Decimal) for end in ends):
                doubles = [float(Decimal(end)) for end in ends]
                if all(map(math.isfinite, doubles)):
                    spans[name] = min(doubles), max(doubles)
    at_rows = _names_read_at_rows(top, scope)
    return {name: span for name, span in spans.items() if name not in at_rows}


def _names_read_at_rows(top: Section, scope: Namespace) -> set[str]:
    pending = [top.section("lipschitz").get("around", {})]
    pending += [
        noise.get(key, []) for noise in top.sections("noise") for key in ("around", "when", "by", "features")
    ]
    pending += [value.get("by", []) for value in top.section("disturbance").table.values() if has_law(value)]
    read: set[str] = set()
    while pending:
        names = scope.names_read(list(_leaves(pending.pop())), "a formula over the log") - read
        read |= names
        pending += [top.section("define").get(name, []) for name in names]
        pending += [top.section("networks").section(name).get("inputs", []) for name in names]
    return read


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else as_list(value):
            yield from _leaves(part)
    else:
        yield value
