"""The variables outside a function that its code assigns and that could be a latch or a mode."""

import dis
from collections.abc import Iterable, Iterator
from enum import Enum
from itertools import pairwise
from types import CodeType
from typing import Any

import numpy as np

from verified_bounds.readers.python.effects.holders import Container, Namespace
from verified_bounds.readers.python.effects.memory import Memory, Spot


def assigned_flags(memory: Memory, codes: Iterable[CodeType]) -> list[tuple[Spot, Any]]:
    """Each with a value that it does not have now."""
    keys = {key for code in codes for key in _assigned(code)}
    holders = [holder for holder in memory.quick if keys and isinstance(holder, Namespace | Container)]
    spots = [Spot(holder, key) for holder in holders for key, _ in holder.items() if key in keys]
    return [(spot, other) for spot in spots if spot.holder.can_set(spot.key) for other in _others(spot.get())]


def _others(value: Any) -> list[Any]:
    if isinstance(value, Enum):
        return [member for member in type(value) if member is not value][:1]
    if isinstance(value, bool | int | np.bool_) and value in (0, 1):
        return [type(value)(not value)]
    return [""] if isinstance(value, str) and value else []


def _assigned(code: CodeType) -> Iterator[Any]:
    """Names, and constant keys."""
    if code.co_name in ("__init__", "__post_init__"):
        return
    for before, step in pairwise(dis.get_instructions(code)):
        is_outer = step.opname == "STORE_DEREF" and step.argval in code.co_freevars
        if is_outer or step.opname in ("STORE_GLOBAL", "STORE_ATTR"):
            yield step.argval
        elif step.opname == "STORE_SUBSCR" and before.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
            yield from [before.argval] * isinstance(before.argval, str | int)
