"""Reads the parts of a certificate, for which nobody vouches."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from verified_bounds.errors import UnreadableCertificate
from verified_bounds.model.problem import Problem
from verified_bounds.model.stored.problem_data import node_numbers
from verified_bounds.model.stored.schema import read_rational
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.partition import LEAF, Partition
from verified_bounds.step.hints import Name, renumbered

Arrays = dict[str, NDArray[Any]]
Stored = tuple[dict[str, Any], Arrays]


class Fields:
    """A JSON object, and the arrays whose names start with its prefix."""

    def __init__(self, data: Any, arrays: Mapping[str, NDArray[Any]], prefix: str = "") -> None:
        self._data, self._arrays, self._prefix = data, arrays, prefix
        if type(data) is not dict:
            self.refuse("", "expected an object")

    def refuse(self, key: str, cause: str) -> NoReturn:
        where = (self._prefix + key).strip(".") or "its description"
        raise UnreadableCertificate(
            f"the certificate is damaged ({where}: {cause}): certify the problem again"
        )

    def value(self, key: str, kind: type, optional: bool = False) -> Any:
        if key not in self._data:
            self.refuse(key, "missing")
        if type(self._data[key]) is not kind and not (optional and self._data[key] is None):
            self.refuse(key, f"expected {kind.__name__}")
        return self._data[key]

    def whole(self, key: str, least: int, most: int) -> int:
        if not least <= self.value(key, int) <= most:
            self.refuse(key, f"outside the limits {least} to {most:,}")
        return int(self._data[key])

    def choice(self, key: str, options: Sequence[str]) -> Any:
        if self.value(key, str) not in options:
            self.refuse(key, f"expected one of {', '.join(options)}")
        return self._data[key]

    def rational(self, key: str) -> Fraction | None:
        text = self.value(key, str, optional=True)
        return None if text is None else read_rational(text, self._prefix + key)

    def object(self, key: str) -> "Fields":
        return Fields(self.value(key, dict), self._arrays, f"{self._prefix}{key}.")

    def objects(self, key: str, most: int) -> list["Fields"]:
        if len(self.value(key, list)) > most:
            self.refuse(key, f"past the limit of {most:,}")
        return [
            Fields(item, self._arrays, f"{self._prefix}{key}.{i}.") for i, item in enumerate(self._data[key])
        ]

    def real(self, key: str, most: float) -> float:
        if type(self._data.get(key)) not in (int, float) or not 0 <= self._data[key] <= most:
            self.refuse(key, f"expected a number from 0 to {most:,}")
        return float(self._data[key])

    def has(self, key: str) -> bool:
        return key in self._data

    def has_array(self, name: str) -> bool:
        return self._prefix + name in self._arrays

    def array(self, name: str, dtype: type, *shape: int | None) -> NDArray[Any]:
        """Finite numbers of this type and shape. None stands for any length."""
        array = self._arrays.get(self._prefix + name)
        if array is None or array.dtype != dtype or array.ndim != len(shape):
            self.refuse(name, f"expected an array of {np.dtype(dtype).name} with {len(shape)} axes")
        if any(wanted not in (None, length) for wanted, length in zip(shape, array.shape, strict=True)):
            self.refuse(name, f"expected the shape {shape}")
        if not np.isfinite(array).all():
            self.refuse(name, "not every number is finite")
        return array


def partition_arrays(partitions: Sequence[Partition]) -> Arrays:
    axis = np.concatenate([partition.tree.axis for partition in partitions])
    cuts = np.concatenate([partition.tree.cut for partition in partitions])
    return {"axes": axis.astype(np.int16), "cuts": cuts[axis != LEAF]}


def read_partitions(fields: Fields, objective: Objective, most: int) -> list[Partition]:
    """Between one and `most` trees over the states, one after another in preorder."""
    axis = fields.array("axes", np.int16, None).astype(np.int64)
    if len(axis) == 0 or axis.min() < LEAF or axis.max() >= len(objective.start.low):
        fields.refuse("axes", "an axis is not a state")
    cut = np.zeros(len(axis))
    cut[axis != LEAF] = fields.array("cuts", np.float64, int((axis != LEAF).sum()))
    # A tree ends where its leaves first outnumber its inner nodes.
    finished = np.maximum.accumulate(np.maximum(np.cumsum(np.where(axis == LEAF, 1, -1)), 0))
    ends = np.flatnonzero(np.diff(finished, prepend=0)) + 1
    if not 1 <= len(ends) <= most or ends[-1] != len(axis):
        fields.refuse("axes", f"expected complete trees, at most {most:,}")
    try:
        return list(map(Partition, np.split(axis, ends[:-1]), np.split(cut, ends[:-1])))
    except ValueError as error:
        fields.refuse("axes", str(error))


def name_in(problem: Problem, name: Any) -> Name:
    """A name of the file that the problem was read from, with nodes numbered as they are when it is saved."""
    stored = problem.stored_nodes
    return renumbered(name, lambda n: node_numbers(problem).get(stored[n]) if 0 <= n < len(stored) else None)


def read_names(fields: Fields, key: str, most: int, problem: Problem) -> tuple[Name, ...]:
    if len(names := fields.value(key, list)) > most:
        fields.refuse(key, f"past the limit of {most:,}")
    return tuple(name_in(problem, name) for name in names)
