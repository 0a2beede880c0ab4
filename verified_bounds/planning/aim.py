"""The number by which policies are ranked: a bound on the runs, on their mean or CVaR, or on a quantile."""

from dataclasses import dataclass, replace
from typing import Any

from verified_bounds.claims.law_question import law_question
from verified_bounds.claims.question import Number, Question, question_of
from verified_bounds.claims.scope import SIGNS, Side
from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.search.laws.agenda import goals_of
from verified_bounds.search.laws.goals import Goal


def ranking_question(probability: Number | None, mean: bool, cvar: Number | None) -> Question:
    given = {"--probability": probability is not None, "--mean": mean, "--cvar": cvar is not None}
    if len(options := [option for option, is_given in given.items() if is_given]) > 1:
        raise InputError(f"{' and '.join(options)} rank policies in different ways: give one at a time")
    return question_of(None, None, probability, mean, cvar)


@dataclass(frozen=True)
class Aim:
    """Without a `goal`, the number is a bound on all runs, or on those that keep to the likely sets."""

    question: Question
    side: Side = "lower"
    goal: Goal | None = None

    @classmethod
    def of(cls, knowledge: Knowledge, question: Question, side: Side = "lower") -> "Aim":
        """Chosen as `certify` chooses."""
        if side == "upper" and question.cvar is not None:
            raise InputError("--cvar has only a lower bound, so it cannot be used with --optimistic")
        if (of_laws := law_question(knowledge, question, 0, 1)) is None:
            return cls(question, side)
        question = replace(of_laws, mean=question.mean)  # the mean that goes beside a default ranks nothing
        return cls(question, side, next(iter(goals_of(question, [side], side, False)), None))

    @property
    def sign(self) -> int:
        return SIGNS[self.side]

    @property
    def key(self) -> str:
        """Of the number, in a result."""
        if self.question.cvar is not None:
            return "cvar_lower"
        return f"expected_{self.side}" if self.question.mean else self.side

    def bound_in(self, published: Any) -> float | None:
        """From a result, or from a table of its keys."""
        bound: float | None = (published if isinstance(published, dict) else vars(published))[self.key]
        return bound


def has_chance(knowledge: Knowledge) -> bool:
    """Otherwise a mean or a quantile is no more than the worst case."""
    return bool(knowledge.problem.laws or knowledge.problem.noises) or not knowledge.is_sure
