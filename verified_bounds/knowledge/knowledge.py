"""All that is known of a problem's transitions, checked once."""

from fractions import Fraction
from functools import cached_property

from verified_bounds.errors import InputError
from verified_bounds.knowledge.assumptions import assumptions_of
from verified_bounds.knowledge.evidence import integrated_at_rows, weigh
from verified_bounds.knowledge.laws.chances import Chances
from verified_bounds.knowledge.odds import run_probability, step_alpha
from verified_bounds.model.problem import Problem


class Knowledge:
    """Raises `InputError` if the log contradicts the problem. Every number is recomputed from the rows."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem = integrated_at_rows(problem)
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
    def chances(self) -> Chances:
        """Raises `InputError` if the log contradicts a law."""
        return Chances(self.problem)

    @cached_property
    def assumptions(self) -> list[str]:
        return assumptions_of(self.problem, self.evidence.learned)

    def probability(self, excursions: int | None) -> Fraction:
        """At least this share of runs take at most so many excursions or, with None, keep to sure knowledge."""
        return Fraction(1) if excursions is None else run_probability(self.problem, self.sources, excursions)
