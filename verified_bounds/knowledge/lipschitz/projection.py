"""Projecting an outcome onto the rows' balls, by cutting planes in plain floats."""

import math

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.arithmetic.lipschitz.envelope import L1, L2
from verified_bounds.knowledge.lipschitz.pairs import STACK, Probe, Rule, search_partners
from verified_bounds.knowledge.lipschitz.samples import LipschitzRows

_CLOSE_ENOUGH = 1e-13


class Balls:
    """The outcomes that rows allow at one point: a ball around each row's own, widened by the noise."""

    def __init__(
        self,
        rows: LipschitzRows,
        rule: Rule,
        point: Floats,
        groups: list[int],
        past: list[tuple[Floats, Floats]],
    ) -> None:
        self._arrays = rows.envelope.arrays
        self._rule = rule
        self._point = point
        self._states = len(rows.states)
        self._probe = Probe(
            point[None], point[None], np.empty((1, 2 * self._states)), np.array(groups, np.int64), False
        )
        self._centres = np.array([outcome for _, outcome in past]).reshape(-1, self._states)
        self._radii = self._radius(np.array([z for z, _ in past]).reshape(-1, len(point)))

    def _radius(self, points: Floats) -> Floats:
        apart = abs(points - self._point) * self._arrays.weights
        return self._rule.constant * (
            self._norm(apart[:, : self._states]) + self._norm(apart[:, self._states :])
        )

    def _norm(self, sizes: Floats) -> Floats:
        if self._arrays.norm == L2:
            return np.sqrt((sizes * sizes).sum(axis=1))
        return sizes.sum(axis=1) if self._arrays.norm == L1 else sizes.max(axis=1, initial=0.0)

    def worst_cut(self, outcome: Floats) -> tuple[Floats, float] | None:
        """The normal of a plane between the outcome and a ball, and the excess, in scaled units."""
        weights = self._arrays.weights[: self._states]
        tolerance = _CLOSE_ENOUGH * float(abs(outcome) @ weights)
        cut = self._cut(outcome, tolerance)
        if cut is None and (row := self._worst_row(outcome, tolerance)) >= 0:
            # Rows once met are kept at hand, as the next few cuts mostly come from them.
            self._centres = np.vstack([self._centres, self._arrays.faces[row, 1::2]])
            self._radii = np.append(self._radii, self._radius(self._arrays.low[row : row + 1]))
            cut = self._cut(outcome, tolerance)
        return cut

    def _cut(self, outcome: Floats, tolerance: float) -> tuple[Floats, float] | None:
        offsets = outcome - self._centres
        gaps = np.maximum(abs(offsets) - self._rule.slack, 0.0) * self._arrays.weights[: self._states]
        excess = self._norm(gaps) - self._radii
        if not excess.max(initial=0.0) > tolerance:
            return None
        worst, norm = excess.argmax(), self._arrays.norm
        gap = gaps[worst]
        slope = (
            gap / math.hypot(*gap)
            if norm == L2
            else gap > 0
            if norm == L1
            else np.arange(len(gap)) == gap.argmax()
        )
        return slope * np.sign(offsets[worst]), excess[worst]

    def _worst_row(self, outcome: Floats, tolerance: float) -> int:
        probe, partner = self._probe, np.full(1, -1)
        probe.faces[0, 0::2], probe.faces[0, 1::2] = -outcome, outcome
        queue, floor = np.arange(len(probe.group)), np.full(1, tolerance)
        search_partners(self._arrays, self._rule, probe, queue, floor, partner, 0, np.empty(STACK))
        return int(partner[0])


class Projection:
    """The nearest point in an intersection of half-spaces, by Goldfarb and Idnani's dual method."""

    def __init__(self, start: Floats) -> None:
        self.nearest = start.copy()
        self._normals, self._multipliers = np.empty((0, len(start))), np.empty(0)

    def add(self, normal: Floats, excess: float) -> bool:
        """Move into a half-space that the point misses by `excess`. False if nothing would be left."""
        multiplier = 0.0
        while True:
            shares = np.linalg.lstsq(self._normals.T, normal)[0]
            direction = normal - shares @ self._normals
            progress = float(direction @ direction)
            enough = excess / progress if progress > 1e-20 else np.inf
            with np.errstate(divide="ignore", invalid="ignore"):
                limits = np.where(shares > 1e-14, self._multipliers / shares, np.inf)
            step = min(enough, limits.min(initial=np.inf))
            if step == np.inf:
                return False
            self.nearest -= step * direction
            self._multipliers -= step * shares
            multiplier, excess = multiplier + step, excess - step * progress
            if step == enough:
                self._normals = np.vstack([self._normals, normal])
                self._multipliers = np.append(self._multipliers, multiplier)
                return True
            kept = np.arange(len(limits)) != limits.argmin()
            self._normals, self._multipliers = self._normals[kept], self._multipliers[kept]
