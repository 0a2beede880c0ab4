"""`inspect`: gathers what the log, the laws and some sample runs say of a problem."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from verified_bounds.advice.inspection import Inspection, inspect_problem
from verified_bounds.advice.law_inspection import LawInspection, inspect_laws, stated_laws
from verified_bounds.advice.more_data import Trajectory
from verified_bounds.advice.sampling import typical_path
from verified_bounds.claims.law_question import has_laws
from verified_bounds.errors import InputError
from verified_bounds.knowledge.evidence import FALSE_ALARM
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.knowledge.statistics.locality import Points
from verified_bounds.model.problem import Problem
from verified_bounds.model.rules.validation import require_problem
from verified_bounds.search.runs.visits import visited_points


def inspect(problem: Problem) -> Inspection:
    """What the log supports, before any solving. Contradictions are listed, not raised."""
    require_problem(problem, "inspect")
    with np.errstate(all="ignore"):
        try:
            knowledge = Knowledge(problem)
        except InputError:  # a contradiction, which the inspection lists
            stated = LawInspection(stated_laws(problem)) if problem.laws else None
            return replace(inspect_problem(problem), laws=stated)
        found = inspect_problem(problem, *_runs(knowledge))
        return _with_laws(found, knowledge) if problem.laws or problem.noises else found


def _runs(knowledge: Knowledge) -> tuple[Trajectory, Points]:
    if knowledge.problem.log is None:
        return [], {}
    try:
        # Only boxes and a Lipschitz constant get advice along a path.
        has_advice = knowledge.evidence.learned or knowledge.problem.lipschitz
        points = visited_points(knowledge)
        return typical_path(knowledge) if has_advice else [], points
    except InputError:  # no policy to follow
        return [], {}


def _with_laws(found: Inspection, knowledge: Knowledge) -> Inspection:
    """`certify` can do without the law of a noise that has a box, so what speaks against that is no contradiction."""
    problem, laws = knowledge.problem, LawInspection(stated_laws(knowledge.problem))
    try:
        laws = inspect_laws(knowledge)
        found = replace(found, notes=[*found.notes, *knowledge.chances.notes])
        objections = list(_objections_along_runs(knowledge)) if has_laws(problem) else []
    except InputError as error:
        objections = [str(error)] * has_laws(problem)
    return replace(found, laws=laws, contradictions=[*found.contradictions, *objections])


def _objections_along_runs(knowledge: Knowledge) -> Iterator[str]:
    from verified_bounds.advice.drawing import pilot_of  # Arb is slow to load

    if set(knowledge.problem.actions) <= knowledge.problem.policy.keys():
        points, tails = pilot_of(knowledge).points, knowledge.chances.tails
        yield from filter(None, (own.objection(points, FALSE_ALARM / 5 / len(tails)) for own in tails))
