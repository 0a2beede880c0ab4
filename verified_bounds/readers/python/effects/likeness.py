"""Sorts the values that calls leave behind."""

import gc
from collections.abc import Hashable
from enum import Enum
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from verified_bounds.readers.python.effects.holders import ATOMS
from verified_bounds.readers.python.effects.memory import Memory
from verified_bounds.readers.python.effects.unknown import Symbolic

_DEEPEST = 6


def is_data(value: Any) -> bool:
    """False for a value that code may tell from others with `is` or `isinstance`, which an unknown cannot see."""
    if value is None or isinstance(value, bool | np.bool_ | Enum):
        return False
    return type(value) in ATOMS or isinstance(value, Symbolic | np.ndarray | list | tuple | dict | set)


def likeness(value: Any, memory: Memory, depth: int = _DEEPEST) -> Hashable:
    """Equal for values that are built alike."""
    kind: Any = type(value)
    if kind in ATOMS:
        return kind, value
    if isinstance(value, Symbolic) or not depth:
        return kind
    if kind is object or isinstance(value, type | ModuleType | Enum | CodeType) or value in memory:
        return id(value)
    if isinstance(value, np.ndarray):
        return (
            likeness(np.asarray(value).tolist(), memory, depth) if value.dtype == object else value.tobytes()
        )
    if isinstance(value, dict):
        return frozenset((key, likeness(item, memory, depth - 1)) for key, item in value.items())
    parts = (value.__code__, value.__closure__) if kind is FunctionType else gc.get_referents(value)
    if not parts and kind.__hash__ not in (None, object.__hash__):
        return kind, value  # such as a date
    return kind, *(likeness(part, memory, depth - 1) for part in parts)
