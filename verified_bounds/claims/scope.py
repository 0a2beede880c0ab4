"""The kinds of claim. Each says which system it is about; every proof then works on that system alike."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

from verified_bounds.claims.lowering.chain import lower
from verified_bounds.claims.lowering.excursions import Budgeted, ByChance
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.step.system import System

Side = Literal["lower", "upper"]
SIGNS: dict[Side, int] = {"lower": 1, "upper": -1}


@dataclass(frozen=True)
class Scope(ABC):
    """What a bound is on. Its fields are keys of the claim in a certificate."""

    kind: ClassVar[str]
    side: Side

    def applies(self, knowledge: Knowledge) -> bool:
        return True

    @abstractmethod
    def system(self, knowledge: Knowledge) -> System: ...


@dataclass(frozen=True)
class Runs(Scope):
    """Every run that leaves the likely sets at no more than so many steps. With None, sure knowledge alone counts."""

    kind = "runs"
    excursions: int | None = None

    def system(self, knowledge: Knowledge) -> System:
        if self.excursions is None:
            return lower(knowledge.problem, [source for source in knowledge.sources if source.alpha is None])
        lapses = [Budgeted(self.excursions)] if self.excursions and knowledge.alpha < 1 else []
        return lower(knowledge.problem, knowledge.sources, lapses)


@dataclass(frozen=True)
class Mean(Scope):
    """The mean return, if some source holds step by step."""

    kind = "mean"

    def applies(self, knowledge: Knowledge) -> bool:
        return 0 < knowledge.alpha < 1

    def system(self, knowledge: Knowledge) -> System:
        sources = [source for source in knowledge.sources if not source.per_run]
        return lower(knowledge.problem, sources, [ByChance(knowledge.alpha)])


def steady_system(knowledge: Knowledge) -> System:
    """Of an endless problem, whose sources are all sure: it pays each step's own reward."""
    return lower(knowledge.problem, knowledge.sources, pay=lambda _: None, is_steady=True)
