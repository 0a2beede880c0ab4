"""Gives each different box of states a number."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats, inlined, kernel
from verified_bounds.arithmetic.rounding import to_bits
from verified_bounds.proof.watch import Watch

Numbers = NDArray[np.int32]
NOWHERE = -1


def with_room(array: NDArray[Any], used: int, needed: int, watch: Watch) -> NDArray[Any]:
    """An array of at least that length, whose first entries are the same."""
    if needed <= len(array):
        return array
    length = max(needed, 2 * len(array))
    watch.require_room(length * array.strides[0])
    larger = np.empty((length, *array.shape[1:]), array.dtype)
    larger[:used] = array[:used]
    return larger


class Numbering:
    def __init__(self, states: int, watch: Watch) -> None:
        self.boxes = np.empty((1, 2, states))  # [number, end, state]; the first `count` are in use
        self.count, self._watch = 0, watch
        self._slots = np.full(1, NOWHERE, np.int32)  # a hash table, never more than half full

    def numbers(self, low: Floats, high: Floats, wanted: NDArray[np.bool_]) -> Numbers:
        """Of the boxes in the columns of `low` and `high`; NOWHERE for those that are not wanted."""
        needed = self.count + len(wanted)
        self.boxes = with_room(self.boxes, self.count, needed, self._watch)
        if 2 * needed > len(self._slots):
            self._watch.require_room(32 * needed)
            self._slots = np.full(4 << needed.bit_length(), NOWHERE, np.int32)
            _enter_all(self.boxes, self.count, self._slots)
        numbers = np.empty(len(wanted), np.int32)
        self.count = _number(self.boxes, self.count, self._slots, low, high, wanted, numbers)
        return numbers


@inlined
def _slot(boxes: Floats, box: int, slots: Numbers) -> np.uint64:
    """The slot that holds an equal box, or else the free one where it belongs."""
    mixed, mask = np.uint64(0), np.uint64(len(slots) - 1)
    for i in range(boxes.shape[2]):
        bits = np.uint64(to_bits(boxes[box, 0, i]) + 2 * to_bits(boxes[box, 1, i]))
        mixed = (mixed ^ bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    slot = mixed & mask
    while slots[slot] != NOWHERE:
        other, same = np.uint32(slots[slot]), True
        for i in range(boxes.shape[2]):
            same &= (boxes[other, 0, i] == boxes[box, 0, i]) & (boxes[other, 1, i] == boxes[box, 1, i])
        if same:
            break
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def _enter_all(boxes: Floats, count: int, slots: Numbers) -> None:
    for box in range(count):
        slots[_slot(boxes, box, slots)] = box


@kernel
def _number(
    boxes: Floats, count: int, slots: Numbers, low: Floats, high: Floats, wanted: NDArray[np.bool_], numbers: Numbers
) -> int:  # fmt: skip
    for column in range(len(wanted)):
        numbers[column] = NOWHERE
        if wanted[column]:
            for i in range(boxes.shape[2]):
                boxes[count, 0, i], boxes[count, 1, i] = low[i, column] + 0.0, high[i, column] + 0.0  # no −0
            slot = _slot(boxes, count, slots)
            if slots[slot] == NOWHERE:
                slots[slot], count = count, count + 1
            numbers[column] = slots[slot]
    return count
