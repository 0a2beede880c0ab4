"""All that the problem and its log establish: the sources of each scope, its probability and its confidence."""

from fractions import Fraction

import numpy as np

from ..certificate.records import Claim, Problem
from .binomial import at_most
from .boxes import learn_boxes
from .records import Boxes, Ends, Ridge, Scope
from .ridge import learn_ridge
from .risk import alphas, soft_experts, step_risk, transitions
from .rows import Rows


class Knowledge:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.boxes: list[Boxes] = []
        self.ridges: list[Ridge] = []
        self.residuals: Ends | None = None
        if problem.log:
            self._learn(Rows(problem, problem.log))
        # A noise from which nothing was learned restricts no run, and so costs nothing.
        learned: list[Boxes | Ridge] = [*self.boxes, *self.ridges]
        risks = [(source.noise.when, 1 - source.alpha) for source in learned if source.per_step]
        self.alpha = max(Fraction(0), 1 - step_risk(problem, soft_experts(problem) + risks))
        self.confidence = problem.confidence if learned else Fraction(1)
        self.transitions = transitions(problem)

    def _learn(self, rows: Rows) -> None:
        problem = self.problem
        for noise, alpha, outside in zip(problem.noises, alphas(problem), rows.log.outside, strict=False):
            if alpha is None:
                continue
            delta = (1 - problem.confidence) / len(problem.noises)
            if noise.linear is None:
                if boxes := learn_boxes(rows, noise, alpha, delta, outside):
                    self.boxes.append(boxes)
            elif not any(outside.values()):
                ridge = learn_ridge(rows, noise, noise.linear, alpha, delta)
                self.ridges += [ridge] if ridge else []
        if problem.lipschitz:
            around = problem.lipschitz.around
            found = [rows.enclose(rows.residual(state.name, around[state.name])) for state in problem.states]
            self.residuals = np.column_stack([y.low for y in found]), np.column_stack([y.high for y in found])

    def sure_scope(self) -> Scope:
        sure = tuple(expert for expert in self.problem.experts if expert.alpha == 1)
        return Scope(sure, (), (), self.residuals, 0, False, Fraction(1))

    def scope(self, claim: Claim) -> Scope:
        if claim.excursions is None and not claim.mean:
            return self.sure_scope()
        boxes = tuple(source for source in self.boxes if source.per_step or not claim.mean)
        excursions = (claim.excursions or 0) if self.alpha < 1 else 0
        return Scope(
            self.problem.experts,
            boxes,
            tuple(self.ridges),
            self.residuals,
            excursions,
            claim.mean,
            self.alpha,
        )

    def probability(self, excursions: int | None) -> Fraction:
        """At most the probability that a run keeps to the scope with so many excursions."""
        if excursions is None:
            return Fraction(1)
        whole_run = sum(1 - source.alpha for source in self.boxes if not source.per_step)
        return max(Fraction(0), at_most(excursions, self.transitions, 1 - self.alpha) - whole_run)
