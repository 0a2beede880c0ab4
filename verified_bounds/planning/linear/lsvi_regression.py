"""One step's ridge regression, kept up to date so that a backup never solves or inverts anything."""

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats


class Regression:
    """Λ⁻¹ and Σφr for one step, and the distinct states that the previous step has led to.

    The previous step's targets need this step's value at each of those states. Their squared widths φᵀΛ⁻¹φ
    take the same rank-one update as Λ⁻¹, so an episode costs O(states·actions·d), not O(states·actions·d²).
    """

    def __init__(self, actions: int, d: int, bonus: float, ceiling: int) -> None:
        self.bonus, self.ceiling = bonus, ceiling
        self.inverse = np.eye(d)
        self.paid = np.zeros(d)
        self.weights = np.zeros(d)
        self._rows: dict[bytes, int] = {}
        self._features = np.empty((1, actions, d))
        self._squared_widths = np.empty((1, actions))
        self._arrivals = np.empty((1, d))  # the sum of the previous step's φ over the moves to each state

    def observe(self, taken: Floats, reward: float) -> None:
        """Add a transition from this step, by the Sherman–Morrison formula."""
        direction = self.inverse @ taken
        direction /= np.sqrt(1.0 + taken @ direction)
        self.inverse -= direction[:, None] * direction
        self.paid += reward * taken
        self._squared_widths[: len(self._rows)] -= self._along(direction) ** 2

    def arrive(self, features: Floats, taken: Floats) -> None:
        """Note that the previous step's `taken` led to a state with these features."""
        key = features.tobytes()
        if key not in self._rows:
            row = self._rows[key] = len(self._rows)
            if row == len(self._features):
                self._features, self._squared_widths, self._arrivals = (
                    np.concatenate([held, held])
                    for held in (self._features, self._squared_widths, self._arrivals)
                )
            self._features[row] = features
            self._squared_widths[row] = self._squared_width(features)
            self._arrivals[row] = 0.0
        self._arrivals[self._rows[key]] += taken

    def best_action(self, features: Floats) -> int:
        values = self._optimistic(features @ self.weights, self._squared_width(features))
        return int(values.argmax())

    def backup(self) -> Floats:
        """Σ φ·V(next state) over the previous step's transitions."""
        count = len(self._rows)
        values = self._optimistic(self._along(self.weights), self._squared_widths[:count])
        return values.max(axis=1) @ self._arrivals[:count]

    def _along(self, vector: Floats) -> Floats:
        held = self._features[: len(self._rows)]
        return (held.reshape(-1, len(vector)) @ vector).reshape(held.shape[:2])

    def _squared_width(self, features: Floats) -> Floats:
        return np.vecdot(features @ self.inverse, features)

    def _optimistic(self, means: Floats, squared_widths: Floats) -> Floats:
        # Rounding can leave a squared width just below zero.
        return np.minimum(np.maximum(means + self.bonus * np.sqrt(abs(squared_widths)), 0.0), self.ceiling)
