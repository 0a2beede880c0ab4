"""The branches of a batch while a step is evaluated: their values so far, which are active, and their forks."""

from typing import Any

import numpy as np

from ..numbers.forms import Form

# What is noted of each branch. A fork halves its share of [0, 1), so places give the order of the forks.
# An origin's whole part is a member of the batch, and its fraction tells the pieces of that member apart.
ORIGIN, LEVEL, DEPTH, PLACE, SHARE = range(5)
DROPPED = -1
MOST_DOUBLES = 2**25


class TooMany(Exception):
    """The batch has forked into more than should be held at once."""


class Branches:
    """Each branch is a column of `store`, and each value a slot. A branch is active if it is at the current level."""

    def __init__(self, inputs: np.ndarray, expected: int) -> None:
        self.used, rows, self.size = inputs.shape
        self.most = MOST_DOUBLES // ((self.used + expected + 1) * rows)
        slots = self.used + min(expected, 64) + 1
        self.store = np.empty((slots, rows, self.size))
        self.store[: self.used] = inputs
        self.known = np.zeros((slots, self.size), bool)
        self.known[: self.used] = True
        self.notes = np.zeros((5, self.size))
        self.notes[ORIGIN], self.notes[SHARE] = np.arange(self.size), 1.0
        self.undefined = np.zeros(self.size, bool)  # for each origin
        self.trial: np.ndarray | None = None  # the `places` of all the branches of an earlier evaluation
        self.level, self.count = 0, self.size
        self.active: np.ndarray | slice = slice(0, self.size)
        self._entered: list[bool] = []  # whether each `enter` left any branch out

    def _refresh(self) -> None:
        active = np.flatnonzero(self.notes[LEVEL] == self.level)
        self.count = len(active)
        self.active = slice(0, self.size) if self.count == self.size else active

    def _columns(self, among: np.ndarray) -> np.ndarray:
        return np.arange(self.size)[self.active][among]

    def members(self) -> np.ndarray:
        return self.notes[ORIGIN, self.active].astype(np.intp)

    def all_active(self) -> bool:
        return self.level == 0

    def enter(self, wanted: np.ndarray) -> None:
        """Until `leave`, only these of the active branches stay so, with those that fork from them."""
        self._entered.append(np.count_nonzero(wanted) < self.count)
        if self._entered[-1]:
            self.level += 1
            self.notes[LEVEL, self._columns(wanted)] = self.level
            self._refresh()

    def leave(self) -> None:
        if self._entered.pop():
            self.level -= 1
            np.minimum(self.notes[LEVEL], self.level, out=self.notes[LEVEL])
            self._refresh()

    def drop(self, empty: np.ndarray | None, undefined: np.ndarray | None = None) -> None:
        """Where a value may be undefined, the step gives no bound from that origin, so all its branches go."""
        ended = []
        if empty is not None and np.count_nonzero(empty):
            ended.append(self._columns(empty))
        if undefined is not None and np.count_nonzero(undefined):
            origins = self.notes[ORIGIN].astype(np.intp)
            self.undefined[origins[self._columns(undefined)]] = True
            ended.append(np.flatnonzero(self.undefined[origins]))
        if ended:
            self.notes[LEVEL, np.concatenate(ended)] = DROPPED
            self._refresh()

    def new_slot(self) -> int:
        if self.used == len(self.store):
            self._grow(2 * self.used, self.store.shape[2])
        self.used += 1
        return self.used - 1

    def _grow(self, slots: int, columns: int) -> None:
        store, known = np.zeros((slots, self.store.shape[1], columns)), np.zeros((slots, columns), bool)
        store[: self.used, :, : self.size] = self.store[: self.used, :, : self.size]
        known[: self.used, : self.size] = self.known[: self.used, : self.size]
        self.store, self.known = store, known

    def has(self, slot: int) -> np.ndarray:
        return self.known[slot, self.active]

    def read(self, slot: int) -> Form:
        if isinstance(self.active, slice):
            return Form(self.store[slot, :, self.active])
        return Form(self.store[slot].take(self.active, axis=1))

    def write(self, slot: int, value: Form) -> None:
        self.store[slot][:, self.active] = value.data
        self.known[slot, self.active] = True

    def in_order(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns of the branches that are left, by origin and then by their forks; and their origins."""
        (alive,) = (self.notes[LEVEL] != DROPPED).nonzero()
        if self.size > len(self.undefined):
            alive = alive[np.lexsort((self.notes[PLACE, alive], self.notes[ORIGIN, alive]))]
        return alive, self.notes[ORIGIN, alive].astype(np.intp)

    def places(self, columns: np.ndarray) -> np.ndarray:
        """Origins and places, as complex numbers because those sort by one and then by the other."""
        return self.notes[ORIGIN, columns] + 1j * self.notes[PLACE, columns]

    def may_fork(self, wanted: np.ndarray, depth: int, limit: int) -> np.ndarray:
        """Which active branches may fork. Unless a trial has told, those before one are taken to fork no more."""
        finished = self.places(self.in_order()[0]) if self.trial is None else self.trial
        chosen = np.flatnonzero(wanted)
        columns = self._columns(chosen)
        places, depths = self.places(columns), self.notes[DEPTH, columns]
        before = np.searchsorted(finished, places) - np.searchsorted(finished, places.real)
        allowed = (depths < depth) & (before + depths < limit - 1)
        return chosen[allowed & (self.notes[SHARE, columns] > 2.0**-52)]

    def copies(self, chosen: np.ndarray) -> np.ndarray:
        """A stack of all slots, for the chosen branches twice over."""
        return self.store[: self.used].take(np.tile(self._columns(chosen), 2), axis=2)

    def fork(self, chosen: np.ndarray, stack: np.ndarray, empty: Any, apart: Any = None) -> None:
        """Put the two sides, as made from `copies`, in place of the chosen branches. Empty sides are left out.

        Sides that are pieces get origins so far `apart`, and each has the limits on forks to itself.
        """
        columns, count = self._columns(chosen), len(chosen)
        known, notes = np.tile(self.known[: self.used, columns], 2), np.tile(self.notes[:, columns], 2)
        if apart is None:
            notes[SHARE] /= 2
            notes[DEPTH, :count] += 1
            notes[PLACE, count:] += notes[SHARE, count:]
        else:
            notes[ORIGIN, count:] += apart
        kept = ~(empty | (known & (stack[:, 0] + stack[:, 1] < 0)).any(axis=0))

        # A side takes the branch's own column, but for the second where both are kept.
        targets, added = np.tile(columns, 2), np.flatnonzero(kept[:count] & kept[count:])
        targets[count + added] = self.size + np.arange(len(added))
        if self.size + len(added) > self.most and len(self.undefined) > 1:
            raise TooMany
        if self.size + len(added) > self.store.shape[2]:
            self._grow(len(self.store), 2 * self.size + len(added))
        self.size += len(added)
        self.notes = np.concatenate([self.notes, notes[:, added]], axis=1)
        self.notes[LEVEL, columns] = DROPPED
        targets = targets[kept]
        self.notes[:, targets], self.known[: self.used, targets] = notes[:, kept], known[:, kept]
        self.store[: self.used, :, targets] = stack if kept.all() else stack.compress(kept, axis=2)
        self._refresh()
