"""The branches of a batch while a step is evaluated: their values so far, which are active, and their forks."""

import numpy as np

from ..numbers.forms import Form

# What is noted of each branch. A fork halves its share of [0, 1), so places give the order of the forks.
ORIGIN, LEVEL, DEPTH, PLACE, SHARE = range(5)
DROPPED = -1


class Branches:
    """Each branch is a column of `store`, and each value a slot. A branch is active if it is at the current level."""

    def __init__(self, inputs: np.ndarray, expected: int) -> None:
        self.used, rows, self.size = inputs.shape
        slots = self.used + min(expected, 64) + 1
        self.store = np.empty((slots, rows, self.size))
        self.store[: self.used] = inputs
        self.known = np.zeros((slots, self.size), bool)
        self.known[: self.used] = True
        self.notes = np.zeros((5, self.size))
        self.notes[ORIGIN], self.notes[SHARE] = np.arange(self.size), 1.0
        self.undefined = np.zeros(self.size, bool)  # for each origin
        self.level, self.count = 0, self.size
        self.active: np.ndarray | slice = slice(0, self.size)
        self._entered: list[bool] = []  # whether each `enter` left any branch out

    def _refresh(self) -> None:
        active = np.flatnonzero(self.notes[LEVEL] == self.level)
        self.count = len(active)
        self.active = slice(0, self.size) if self.count == self.size else active

    def _columns(self, among: np.ndarray) -> np.ndarray:
        return np.arange(self.size)[self.active][among]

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
        store, known = np.empty((slots, self.store.shape[1], columns)), np.zeros((slots, columns), bool)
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

    def may_fork(self, wanted: np.ndarray, depth: int, limit: int) -> np.ndarray:
        """Which active branches may fork. Those before one count as finished, though they may yet fork."""
        chosen = np.flatnonzero(wanted)
        alive, origins = self.in_order()
        before = np.zeros(self.size)
        before[alive] = np.arange(len(alive)) - np.searchsorted(origins, origins)
        columns = self._columns(chosen)
        depths = self.notes[DEPTH, columns]
        return chosen[
            (depths < depth)
            & (before[columns] + depths < limit - 1)
            & (self.notes[SHARE, columns] > 2.0**-52)
        ]

    def copies(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A stack with the chosen branches' values twice over, and the slot of each of its quantities."""
        columns = self._columns(chosen)
        slots = np.flatnonzero(self.known[: self.used, columns].any(axis=1))
        stack = self.store[np.ix_(slots, np.arange(self.store.shape[1]), columns)]
        return np.concatenate([stack, stack], axis=2), slots

    def fork(self, chosen: np.ndarray, stack: np.ndarray, slots: np.ndarray, empty: np.ndarray) -> None:
        """Put the two sides, as made from `copies`, in place of the chosen branches. Empty sides are left out."""
        columns, count = self._columns(chosen), len(chosen)
        known, notes = np.tile(self.known[: self.used, columns], 2), np.tile(self.notes[:, columns], 2)
        notes[SHARE] /= 2
        notes[DEPTH, :count] += 1
        notes[PLACE, count:] += notes[SHARE, count:]
        kept = ~(empty | (known[slots] & (stack[:, 0] + stack[:, 1] < 0)).any(axis=0))

        # A side takes the branch's own column, but for the second where both are kept.
        targets, added = np.tile(columns, 2), np.flatnonzero(kept[:count] & kept[count:])
        targets[count + added] = self.size + np.arange(len(added))
        if self.size + len(added) > self.store.shape[2]:
            self._grow(len(self.store), (self.size + len(added)) * 5 // 4)
        self.size += len(added)
        self.notes = np.concatenate([self.notes, notes[:, added]], axis=1)
        self.notes[LEVEL, columns] = DROPPED
        targets = targets[kept]
        self.notes[:, targets], self.known[: self.used, targets] = notes[:, kept], known[:, kept]
        self.store[np.ix_(slots, np.arange(self.store.shape[1]), targets)] = stack[:, :, kept]
        self._refresh()
