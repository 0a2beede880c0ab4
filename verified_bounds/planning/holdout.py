"""Splits a replayed log, since its runs prove nothing of a policy that was chosen on them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.knowledge.laws.replay import Replay
from verified_bounds.model.figures import counted
from verified_bounds.model.problem import Problem
from verified_bounds.readers.section import as_list
from verified_bounds.search.laws.goals import Goal
from verified_bounds.search.laws.sample_search import statement_for

_SHARE = 1 / 3  # of the runs, to choose on
_FEWEST = 5  # for either part


class Split(NamedTuple):
    to_choose: Problem
    to_prove: Problem
    note: str | None = None


def split_log(knowledge: Knowledge, goal: Goal | None) -> Split:
    """Counts alone decide where. Bands and boxes hold for all policies at once, and need no split."""
    problem, log = knowledge.problem, knowledge.problem.log
    if goal is None or log is None or (replay := knowledge.chances.replay) is None:
        return Split(problem, problem)
    runs = _runs_to_choose_on(replay, goal)
    if replay.unit == "episode":
        steps = int(log.episode.searchsorted(np.unique(log.episode[log.intact])[runs]))
    else:
        steps = runs * replay.steps
    later, origin = log.after(steps), problem.log_files
    if origin is not None and origin.log is log:
        stretch = {"steps": steps, "digest": log.digest(steps)}
        table = {**origin.table, "set_aside": [*as_list(origin.table.get("set_aside", [])), stretch]}
        origin = replace(origin, table=table, log=later)
    to_prove = replace(problem, log=later, log_files=origin)
    earlier = log.without(np.arange(len(log)) >= steps, "the log goes on", "kept for the proof")
    note = (
        f"The policy was chosen on the log's first {counted(runs, replay.unit)}, and is proved on the other "
        f"{replay.count - runs:,}: see `set_aside` in [data]."
    )
    return Split(replace(problem, log=earlier), to_prove, note)


def _runs_to_choose_on(replay: Replay, goal: Goal) -> int:
    statement = statement_for([goal], replay.risk, is_replayed=True)
    needed = max(replay.trials_needed(statement.miss, statement.risk) if statement.miss else 0, _FEWEST)
    if replay.trials < needed + _FEWEST:
        remedy = "Ask for a lower --probability, or log more" if statement.miss else "Log more"
        raise InputError(
            f"too few {replay.unit}s: a plan needs {needed + _FEWEST:,}, and the log has {replay.trials:,}. The "
            f"proof takes {needed:,}, and the policy must be chosen on {_FEWEST} others at least. {remedy}."
        )
    return min(max(int(_SHARE * replay.count), _FEWEST), replay.trials - needed)
