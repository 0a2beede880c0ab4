"""Why a question about laws got no answer, or a poor one, and what would help."""

import math
from collections.abc import Iterator
from fractions import Fraction

from verified_bounds.claims.random_system import lapses_by_chance
from verified_bounds.claims.scope import SIGNS
from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.knowledge.laws.bands import tail_mass
from verified_bounds.knowledge.laws.chances import ONE_EPISODE
from verified_bounds.knowledge.learned.entry import name_of
from verified_bounds.model.figures import counted, rounded_up
from verified_bounds.model.problem import next_of
from verified_bounds.model.rows import range_of
from verified_bounds.search.laws.agenda import LawAgenda
from verified_bounds.search.laws.sample_search import SampleSearch
from verified_bounds.search.solution import Solution


def require_enough_runs(agenda: LawAgenda, knowledge: Knowledge) -> None:
    """Of those that are replayed."""
    if (replay := knowledge.chances.replay) is None:
        return
    statements = [
        s.statement for own in agenda.sides.values() for s in own.searchers if isinstance(s, SampleSearch)
    ]
    if not statements:
        raise InputError(f"logged {replay.unit}s are replayed, and have no cells: leave out --method")
    for statement in statements:
        needed = statement.miss and replay.trials_needed(statement.miss, statement.risk)
        if statement.miss and needed and replay.trials < needed:
            sides = " on both sides at once" * (len(statements) > 1)
            rows = "" if replay.unit == "episode" else f" of {counted(replay.steps, 'row')}"
            apart = " Or write `independent_draws = true`, if the learned draws are independent." * bool(rows)
            apart += f" {ONE_EPISODE}" * (ONE_EPISODE in knowledge.chances.notes)
            raise InputError(
                f"too few {replay.unit}s: a probability of {1 - len(statements) * float(statement.miss):.6g}{sides} at "
                f"confidence {float(knowledge.problem.confidence):g} needs {needed:,}{rows}, and the log has "
                f"{replay.trials:,}. Ask for a lower --probability{', or for one --side' * bool(sides)}, or log more."
                f"{apart}"
            )


def endless_variables(knowledge: Knowledge) -> list[str]:
    problem, bounded = (
        knowledge.problem,
        {s for own in knowledge.sources if own.alpha is None for s in own.ranges},
    )
    ranges = {variable.name: range_of(problem, variable) for variable in problem.variables}
    drawn = [state for noise in problem.noises for state in noise.around if state not in bounded]
    return [name for name, (low, high) in ranges.items() if high - low == math.inf] + list(
        map(next_of, drawn)
    )


def require_floors(result: Solution, agenda: LawAgenda, halted: str) -> None:
    """Without a floor, rare runs could take a mean anywhere."""
    endless = endless_variables(result.proof.knowledge)
    for side, search in agenda.sides.items() if endless and halted != "interrupted" else ():
        for goal in search.goals:
            found = getattr(result, f"expected_{side}") if goal.is_whole_mean else result.cvar_lower
            if goal.kind == "mean" and not goal.is_aside and found is None and search.brief.floor is None:
                what, end = (
                    "mean" if goal.is_whole_mean else "CVaR",
                    "floor" if SIGNS[side] > 0 else "ceiling",
                )
                remedy = "a range in [next]" if endless[0].startswith("next.") else "a `range`"
                other = ", or for the other --side" * (len(agenda.sides) > 1 and goal.is_whole_mean)
                names, each = " or ".join(endless[:4]), "each" if endless[1:] else "it"
                raise InputError(
                    f"the {what} has no {end}: nothing limits {names}, so no bound holds for the rarest runs. "
                    f"Give {each} {remedy}, or clip the reward; or ask for a --probability{other}."
                )


def notes_on_laws(result: Solution, agenda: LawAgenda | None) -> Iterator[str]:
    knowledge = result.proof.knowledge
    endless = endless_variables(knowledge)
    if agenda is None:
        if endless and result.verdict != "proved" and (result.verdict or not result.has_a_bound):
            yield (
                f"Nothing limits {endless[0]}, so no worst run is sought, and the bound on every run is rough. "
                "Ask for a --probability, or give it a `range`."
            )
        return
    yield from knowledge.chances.notes
    if any(
        source.per_step
        for source in knowledge.sources[: len(knowledge.sources) - len(knowledge.evidence.learned)]
    ) and not lapses_by_chance(knowledge):
        yield "Nothing says how an expert's lapses go with the draws, so no bound uses both that `alpha` and the laws."
    goals = [(search, goal) for search in agenda.sides.values() for goal in search.goals]
    if any(
        goal.kind == "mean" and search.score(goal) == -math.inf and search.brief.floor is None
        for search, goal in goals
    ):
        cause = f"nothing limits {endless[0]}" if endless else "no sure bound was found"
        yield f"A mean needs a sure bound for its rarest runs, and has none: {cause}."
    if any(goal.kind != "mean" and search.score(goal) in (-math.inf, -1.0) for search, goal in goals):
        yield from _beyond_the_log(knowledge, len(agenda.sides))
    for search, goal in goals if result.verdict == "undecided" else ():
        if goal.kind == "chance" and search.side == result.question.side and search.brief.pilot.totals:
            share = -search.brief.pilot.estimate(goal)
            why = " A replay cannot refute it: all of its risk went to this side." * bool(
                knowledge.chances.replay
            )
            yield f"About {100 * share:.2g}% of {search.brief.pilot.runs:,} rough runs miss the threshold.{why}"
    if agenda.meets_breakdowns:
        yield "Some drawn runs meet an undefined or unbounded formula, and count as misses: see `simulate`."
    if result.stopped == "stalled" and "samples" in result.method and knowledge.chances.replay is None:
        yield "More runs would gain little: the rest is due to ranges and bands, chosen knowing all of a run's draws."


def _beyond_the_log(knowledge: Knowledge, sides: int) -> Iterator[str]:
    remedy = "State a sure range" + ", ask for one --side (two share the chance of a miss)" * (sides > 1)
    for bands in knowledge.chances.bands:
        if mass := tail_mass(bands):
            share = min(Fraction(mass) * bands.samples.draws_in_a_run, Fraction(1))
            yield (
                f"The log cannot say how large the rarest draws of {name_of(bands.samples.noise)} are, and up to "
                f"{rounded_up(100 * share, 3)}% of runs meet one. {remedy}, or log more: see `inspect`."
            )
