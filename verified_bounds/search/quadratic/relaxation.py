"""States the choice of a tube's multipliers as a semidefinite programme: the S-procedure, step by step."""

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.proof.quadratic.hints import Multipliers
from verified_bounds.proof.quadratic.linearisation import Linearised
from verified_bounds.search.quadratic.chain import Dyads, matrices
from verified_bounds.search.quadratic.interior import Programme

_NEGLIGIBLE = 1e-6
_FIRST_LEVEL = 10.0  # of the multipliers, in typical rewards


def _size(rows: Floats) -> Floats:
    return np.abs(rows).sum(axis=-1)


class Relaxation:
    """The first `inputs` symbols after 1 are the states' and the disturbances'."""

    def __init__(self, steps: Linearised, inputs: int) -> None:
        self.states, (self.steps, _, self._symbols) = steps.states, steps.rows.shape
        is_finite = np.isfinite(steps.rows).all(axis=2) & np.isfinite(steps.errors)
        rows, errors = (
            np.where(is_finite[..., np.newaxis], steps.rows, 0.0),
            np.where(is_finite, steps.errors, 1e100),
        )
        self.all_moves, paid = rows[:, : self.states], rows[:, self.states]
        facts = rows[:, self.states + 1 :].reshape(self.steps, -1, 3, self._symbols)
        self._fixed, self.all_reward = _substituted(self.all_moves, paid, facts, steps.equal == 1, inputs)
        free = ~self._fixed.any(axis=0)
        self._constant = self.all_reward[:, 0, 0].copy()
        self.all_reward[:, 0, 0] = 0.0
        self.scale = float(np.abs(self.all_reward).sum()) / self.steps or 1.0
        self.offset = float(self._constant.sum() - errors[:, self.states].sum())

        felt = np.abs(self.all_moves).max(axis=1) + _size(self.all_reward) / self.scale
        felt += np.abs(facts[:, free] / (_size(facts[:, free])[..., np.newaxis] + 1e-300)).sum(axis=(1, 2))
        is_kept = felt.max(axis=0) > _NEGLIGIBLE
        is_kept[: inputs + 1] = True
        self.kept = np.flatnonzero(is_kept)
        errors = errors + _size(rows[..., ~is_kept])
        self.moves = self.all_moves[..., self.kept]

        facts, slips = facts[..., self.kept], errors[:, self.states + 1 :].reshape(self.steps, -1, 3)
        sizes = _size(facts)
        norms = sizes[..., 0] * sizes[..., 1] + sizes[..., 2]
        slack = (
            slips[..., 0] * (sizes[..., 1] + slips[..., 1]) + slips[..., 1] * sizes[..., 0] + slips[..., 2]
        )
        # A fact that reads no error's symbol says nothing new.
        is_live = (
            (_size(facts[..., inputs + 1 :]) > _NEGLIGIBLE * sizes).any(axis=2)
            & (slack < 0.02 * norms)
            & free
        )
        self._used = np.flatnonzero(is_live.any(axis=0))
        self._equal = steps.equal[self._used] == 1
        self._units = np.where(is_live, 1.0 / norms, 0.0)[:, self._used]
        facts = facts[:, self._used]
        facts[:, :, 0::2] *= self._units[..., np.newaxis, np.newaxis]
        facts[:, :, 2, 0] += np.where(self._units > 0, slack[:, self._used] * self._units, 1.0) * ~self._equal
        self.programme = self._programme(facts, np.minimum(errors[:, : self.states], 0.5) ** 2)
        self.bytes = (
            8 * self.steps * ((self.own + self.shared) ** 2 + 20 * len(self.kept) ** 2)
        )  # to solve it

    def _programme(self, facts: Floats, blur: Floats) -> Programme:
        size, states, steps = len(self.kept), self.states, self.steps
        first, second = (index.tolist() for index in np.tril_indices(states + 1))
        vectors = [*np.tile(np.eye(size)[:, np.newaxis], (1, steps, 1)), *self.moves.swapaxes(0, 1)]
        places = {vector.tobytes(): place for place, vector in enumerate(vectors)}

        def place_of(vector: Floats) -> int:
            place = places.setdefault(vector.tobytes(), len(vectors))
            vectors.extend([vector] * (place == len(vectors)))
            return place

        later = [0, *range(size, size + states)]
        unknowns = [[(i, j, 1.0)] for i, j in zip(first, second, strict=True)]
        unknowns += [[(0, 0, 1.0), (i, i, -1.0)] for i in range(1, size)]
        for x, y, z in facts.transpose(1, 2, 0, 3):
            pairs = [(x, y)] * bool(x.any()) + [(vectors[0], z)] * bool(z.any())
            unknowns.append([(place_of(v), place_of(w), 1.0) for v, w in pairs])
        self.shared, self.own = len(first), len(unknowns)
        unknowns += [[(later[i], later[j], -1.0)] for i, j in zip(first, second, strict=True)]
        owner, left, right, weight = np.array([(i, *d) for i, terms in enumerate(unknowns) for d in terms]).T
        weights = np.tile(weight, (steps, 1))
        # The first value function is a constant, the bound, and the last is 0.
        weights[0, 1 : self.shared] = weights[-1, -self.shared :] = 0.0
        ends = np.array([left, right], np.int64, order="C")
        dyads = Dyads(np.stack(vectors, axis=1), ends, owner.astype(np.int64), weights, self.shared)
        reward = self.all_reward[:, self.kept][:, :, self.kept] / self.scale

        gain, start = np.zeros((2, steps + 1, self.own))
        signed = np.zeros(gain.shape, np.bool_)
        signed[:-1, self.shared :] = np.concatenate([np.ones(size - 1, np.bool_), ~self._equal])
        gain[0, 0] = 1.0
        # A little noise in each state, or the value function could grow without limit where no run goes.
        gain[1:-1, [i * (i + 3) // 2 for i in range(1, states + 1)]] = blur[:-1] + 1e-9
        length = steps * self.own + self.shared
        level = _FIRST_LEVEL * (1.0 + _size(reward).max(axis=1))
        start[:-1] = signed[:-1] * level[:, np.newaxis]
        boxes = slice(self.shared, self.shared + size - 1)
        start[:-1, boxes] = 0.0
        needed = _size(matrices(dyads, self.own, start.ravel()[:length])) + level[:, np.newaxis]
        start[:-1, boxes] = needed[:, 1:]
        start[:-1, 0] = -np.cumsum(needed.sum(axis=1)[::-1])[::-1]
        return Programme(
            dyads, np.ascontiguousarray(reward), *(a.ravel()[:length] for a in (gain, signed, start))
        )

    def value(self, proved: float) -> float:
        return self.offset + self.scale * proved

    def by_step(self, unknowns: Floats) -> Floats:
        return self.scale * unknowns[: self.steps * self.own].reshape(self.steps, self.own)

    def multipliers(self, unknowns: Floats, horizon: int) -> Multipliers:
        found, boxes = self.by_step(unknowns)[:, self.shared :], len(self.kept) - 1
        table = np.zeros((horizon, self._symbols - 1 + self._fixed.shape[1]))
        # Up, so that rounding leaves each pivot positive.
        table[: self.steps, self.kept[1:] - 1] = found[:, :boxes] * (1 + 2e-7)
        table[: self.steps, self._symbols - 1 :] = self._fixed
        table[: self.steps, self._symbols - 1 + self._used] = found[:, boxes:] * self._units
        return np.clip(np.nan_to_num(table), -1e38, 1e38).astype(np.float32)


def _substituted(
    moves: Floats, paid: Floats, facts: Floats, equal: NDArray[np.bool_], inputs: int
) -> tuple[Floats, Floats]:
    """An error that only the reward feels is replaced by its equation. Returns those multipliers, and the reward."""
    reads = np.abs(facts).max(axis=0) > 0  # [fact, row, symbol]
    is_lone = (reads.sum(axis=(0, 1)) == 1) & ~moves.any(axis=(0, 1))
    is_lone[: inputs + 1] = False
    fixed, reward = np.zeros(facts.shape[:2]), np.zeros((len(paid), paid.shape[1], paid.shape[1]))
    reward[:, 0] = paid
    for fact, symbol in zip(*np.nonzero(reads[:, 2] & is_lone & equal[:, np.newaxis]), strict=True):
        x, y, z = facts[:, fact].swapaxes(0, 1)
        if not fixed[:, fact].any():
            ratio = np.clip(
                np.nan_to_num(paid[:, symbol] / z[:, symbol], posinf=0.0, neginf=0.0), -1e38, 1e38
            )
            fixed[:, fact] = ratio.astype(np.float32)
            reward -= fixed[:, fact, np.newaxis, np.newaxis] * x[:, :, np.newaxis] * y[:, np.newaxis]
            reward[:, 0] -= fixed[:, fact, np.newaxis] * z
    return fixed, 0.5 * (reward + reward.swapaxes(1, 2))
