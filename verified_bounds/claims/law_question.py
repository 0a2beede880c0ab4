"""Whether a question is answered from laws, or from likely sets. Counts and premises decide, and no bound does."""

from fractions import Fraction

from verified_bounds.claims.question import Question
from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.knowledge.laws.bands import tail_mass
from verified_bounds.knowledge.odds import transitions
from verified_bounds.model.problem import Problem
from verified_bounds.model.rows import is_endless

DEFAULT = Question(probability=Fraction(19, 20), mean=True)


def has_laws(problem: Problem) -> bool:
    return bool(problem.laws) or not all(noise.has_box for noise in problem.noises)


def requirement_question(problem: Problem, question: Question, side: str | None) -> Question:
    """Whether its margin is 0 or more, unless something else is asked of the margin."""
    if question.threshold is not None or question.mean or question.cvar is not None or side == "upper":
        return question
    return Question(
        "lower", Fraction(0), question.probability or (DEFAULT.probability if has_laws(problem) else None)
    )


def law_question(knowledge: Knowledge, question: Question, excursions: int, sides: int) -> Question | None:
    """What to ask of the laws. None if the likely sets, or sure knowledge alone, are to answer."""
    problem = knowledge.problem
    if question.mean or question.cvar is not None:
        return question
    if excursions and has_laws(problem):
        raise InputError(
            "--excursions counts steps outside likely sets, but this problem has laws: use --probability"
        )
    if not question.is_asked:
        return DEFAULT if has_laws(problem) else None
    if question.probability in (None, 1):
        return question if is_endless(problem) else None
    is_of_laws = has_laws(problem) or (problem.noises and _laws_beat_boxes(knowledge, question, sides))
    return question if is_of_laws else None


def _laws_beat_boxes(knowledge: Knowledge, question: Question, sides: int) -> bool:
    problem, miss = knowledge.problem, 1 - (question.probability or Fraction(0))
    if any(expert.alpha not in (None, 1) for expert in problem.experts):
        return False
    try:
        chances = knowledge.chances
    except InputError:
        return False
    if len(chances.samples) < len(problem.noises):
        return False
    if (replay := chances.replay) is not None:
        return replay.supports(replay.trials, miss / sides / 2, replay.risk / sides)
    bounded = {state for source in knowledge.sources if source.alpha is None for state in source.ranges}
    endless = sum(tail_mass(bands) for bands in chances.bands if not bands.stated.keys() <= bounded)
    return endless * transitions(problem) <= miss / sides / 2
