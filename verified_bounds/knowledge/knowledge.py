"""All that is known of a problem's transitions, checked once, and the systems that follow from it."""

from fractions import Fraction

from verified_bounds.knowledge.lowering import lower
from verified_bounds.knowledge.odds import run_probability, step_alpha
from verified_bounds.knowledge.sources import Source, stated_sources
from verified_bounds.knowledge.system import System
from verified_bounds.model.problem import Problem


class Knowledge:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.sources = stated_sources(problem)
        if problem.lipschitz is not None:
            from verified_bounds.knowledge.lipschitz import lipschitz_ranges, refuse_contradictions

            refuse_contradictions(problem)
            self.sources.append(Source("[lipschitz]", problem.graph.constant(1), lipschitz_ranges(problem)))
        self.alpha = step_alpha(problem, self.sources)
        self.confidence = Fraction(1)
        self.assumptions: list[str] = []
        self.notes: list[str] = []

    @property
    def is_sure(self) -> bool:
        return all(source.alpha is None for source in self.sources)

    def system(self, excursions: int | None) -> System:
        """With None, the sure sources alone. Otherwise all, but that many steps may leave the likely sets."""
        if excursions is None:
            return lower(self.problem, [source for source in self.sources if source.alpha is None])
        return lower(self.problem, self.sources, excursions if self.alpha < 1 else 0)

    def mean_system(self) -> System | None:
        """The system whose bounds are on the mean return, if that can beat the sure bounds."""
        if not 0 < self.alpha < 1:
            return None
        return lower(self.problem, [s for s in self.sources if not s.per_run], chance=self.alpha)

    def probability(self, excursions: int | None) -> Fraction:
        """A run is one of `system(excursions)` with at least this probability."""
        if excursions is None:
            return Fraction(1)
        return run_probability(self.problem, self.sources, excursions)
