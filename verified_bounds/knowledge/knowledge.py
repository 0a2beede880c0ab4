"""All that is known of a problem's transitions, checked once, and the systems that follow from it."""

from fractions import Fraction
from functools import cached_property

from verified_bounds.errors import InputError
from verified_bounds.knowledge.assumptions import assumptions_of
from verified_bounds.knowledge.coverage import coverage_notes
from verified_bounds.knowledge.evidence import Evidence, weigh
from verified_bounds.knowledge.lowering import lower
from verified_bounds.knowledge.odds import run_probability, step_alpha
from verified_bounds.knowledge.sources import LIPSCHITZ, Source, stated_sources
from verified_bounds.knowledge.system import System
from verified_bounds.model.problem import Problem, next_of


class Knowledge:
    """Raises `InputError` if the log contradicts the problem. Every number is recomputed from the rows."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.evidence = weigh(problem)
        if self.evidence.contradictions:
            raise InputError(self.evidence.contradictions[0])
        self.sources = stated_sources(problem) + _lipschitz_sources(problem) + self.evidence.sources
        _require_fallback(self.evidence, self.sources)
        self.alpha = step_alpha(problem, self.sources)
        self.confidence = problem.confidence if self.evidence.sources else Fraction(1)

    @property
    def is_sure(self) -> bool:
        return all(source.alpha is None for source in self.sources)

    @cached_property
    def assumptions(self) -> list[str]:
        return assumptions_of(self.problem, self.evidence.learned)

    @cached_property
    def notes(self) -> list[str]:
        """What a user should know beside the bound: fallbacks, the log's view of soft experts, holes."""
        return self.evidence.notes() + coverage_notes(self.problem, self.sources)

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


def _lipschitz_sources(problem: Problem) -> list[Source]:
    if problem.lipschitz is None:
        return []
    from verified_bounds.knowledge.lipschitz import lipschitz_ranges, refuse_contradictions

    refuse_contradictions(problem)
    return [Source(LIPSCHITZ, problem.graph.constant(1), lipschitz_ranges(problem))]


def _require_fallback(evidence: Evidence, sources: list[Source]) -> None:
    bounded = {state for source in sources for state in source.ranges}
    for entry in evidence.learned:
        for state in entry.noise.around:
            if state not in bounded:
                raise InputError(
                    f"too little data: {'; '.join(entry.shortfalls())}; and nothing else bounds {next_of(state)}. "
                    "Log more, lower `alpha` or `confidence`, or add an [[expert]] range to fall back on."
                )
