"""Every kind of knowledge in one form: where a condition holds, each next state lies in a range."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction

from verified_bounds.model.problem import STEP, Expert, Problem

EQUATIONS = "[next]"
LIPSCHITZ = "[lipschitz]"


@dataclass(frozen=True)
class Source:
    """Its nodes are in the problem's graph."""

    name: str  # as a message names it
    when: int
    ranges: Mapping[str, tuple[int, int]]
    alpha: Fraction | None = None  # None: it is sure. 1: it always holds, unless the log misled
    per_run: bool = False  # `alpha` is for all steps of a run at once, not for each
    # That both ends share, as hints name them.
    parts: Mapping[tuple[str, ...], int] = field(default_factory=dict)

    @property
    def nodes(self) -> list[int]:
        return [self.when, *(end for ends in self.ranges.values() for end in ends)]

    @property
    def risk(self) -> Fraction:
        return Fraction(0) if self.alpha is None else 1 - self.alpha

    @property
    def per_step(self) -> bool:
        return self.risk > 0 and not self.per_run


def known_beforehand(problem: Problem) -> set[str]:
    """The inputs that are settled before a step's outcome is."""
    return {STEP, *problem.actions, *(variable.name for variable in problem.states + problem.parameters)}


def expert_source(expert: Expert) -> Source:
    alpha = None if expert.alpha == 1 else expert.alpha
    return Source(f'the expert "{expert.name}"', expert.when, expert.ranges, alpha)


def stated_sources(problem: Problem) -> list[Source]:
    """The equations and the experts: all that needs no log."""
    equations = [Source(EQUATIONS, problem.graph.constant(1), problem.equations)] if problem.equations else []
    return equations + [expert_source(expert) for expert in problem.experts]
