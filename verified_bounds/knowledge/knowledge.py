"""All that is known of a problem's transitions, checked once, and the systems that follow from it."""

from fractions import Fraction
from functools import cached_property

from verified_bounds.claims.lowering.chain import lower
from verified_bounds.errors import InputError
from verified_bounds.knowledge.assumptions import assumptions_of
from verified_bounds.knowledge.evidence import weigh
from verified_bounds.knowledge.odds import run_probability, step_alpha
from verified_bounds.model.problem import Problem
from verified_bounds.step.system import System


class Knowledge:
    """Raises `InputError` if the log contradicts the problem. Every number is recomputed from the rows."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.evidence = weigh(problem)
        if self.evidence.objections:
            raise InputError(self.evidence.objections[0])
        self.sources = self.evidence.sources
        self.alpha = step_alpha(problem, self.sources)
        self.confidence = self.evidence.confidence

    @property
    def is_sure(self) -> bool:
        return all(source.alpha is None for source in self.sources)

    @cached_property
    def assumptions(self) -> list[str]:
        return assumptions_of(self.problem, self.evidence.learned)

    def system(self, excursions: int | None) -> System:
        """With None, the sure sources alone. Otherwise all, but that many steps may leave the likely sets."""
        if excursions is None:
            return lower(self.problem, [source for source in self.sources if source.alpha is None])
        return lower(self.problem, self.sources, excursions if self.alpha < 1 else 0)

    def mean_system(self) -> System | None:
        """The system whose bounds are on the mean return, if some source holds step by step."""
        if not 0 < self.alpha < 1:
            return None
        return lower(
            self.problem, [source for source in self.sources if not source.per_run], chance=self.alpha
        )

    def probability(self, excursions: int | None) -> Fraction:
        """A run is one of `system(excursions)` with at least this probability."""
        return Fraction(1) if excursions is None else run_probability(self.problem, self.sources, excursions)
