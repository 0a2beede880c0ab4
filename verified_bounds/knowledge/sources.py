"""Every kind of knowledge in one form: where a condition holds, each next state lies in a range."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from verified_bounds.model.problem import Expert, Problem

EQUATIONS = "[next]"


@dataclass(frozen=True)
class Source:
    """Its nodes are in the problem's graph."""

    name: str  # as a message names it
    when: int
    ranges: Mapping[str, tuple[int, int]]
    alpha: Fraction | None = None  # None: it always holds
    per_run: bool = False  # `alpha` is for all steps of a run at once, not for each

    @property
    def per_step(self) -> bool:
        return self.alpha is not None and not self.per_run


def expert_source(expert: Expert) -> Source:
    alpha = None if expert.alpha == 1 else expert.alpha
    return Source(f'the expert "{expert.name}"', expert.when, expert.ranges, alpha)


def stated_sources(problem: Problem) -> list[Source]:
    """The equations and the experts: all that needs no log."""
    equations = [Source(EQUATIONS, problem.graph.constant(1), problem.equations)] if problem.equations else []
    return equations + [expert_source(expert) for expert in problem.experts]
