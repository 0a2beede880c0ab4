"""Lowers a problem and its sources to a system. docs/certificate-step.md says what that is."""

from collections.abc import Callable, Sequence

from verified_bounds.claims.lowering.draft import Draft
from verified_bounds.claims.lowering.next_states import fold_sources
from verified_bounds.claims.lowering.returns import EXTREME, add_final_reward, pay_reward, track_extreme
from verified_bounds.claims.lowering.temporal.flow import integrate_rates
from verified_bounds.claims.lowering.temporal.monitor import watch_requirement
from verified_bounds.claims.lowering.variables import declare_variables, restrict_starts, settle_step
from verified_bounds.knowledge.sources import Source
from verified_bounds.model.language.builders import all_of
from verified_bounds.model.problem import Problem
from verified_bounds.model.requirements import TRUE
from verified_bounds.model.rules.validation import require_policy
from verified_bounds.step.hints import Origins
from verified_bounds.step.system import System

Pass = Callable[[Draft], None]


def lower(
    problem: Problem, sources: Sequence[Source], own: Sequence[Pass] = (), settle: Pass = settle_step,
    pay: Pass = track_extreme, is_steady: bool = False,
) -> System:  # fmt: skip
    """`own`, `settle` and `pay` are the passes of one kind of claim."""
    require_policy(problem)
    draft = Draft(problem, sources, is_steady)
    if problem.requirement is not None and pay is track_extreme:
        draft.so_far = draft.at_start(draft.graph.constant(TRUE), draft.graph.variable(EXTREME))
    for apply in (
        declare_variables,
        watch_requirement,
        settle,
        *own,
        integrate_rates,
        fold_sources,
        pay_reward,
        add_final_reward,
        pay,
        restrict_starts,
    ):
        apply(draft)
    labelled = {("next", name): node for name, node in draft.next.items()} | draft.labelled
    return System(
        graph=draft.graph,
        horizon=problem.horizon,
        discount=draft.discount,
        states=tuple(draft.states),
        disturbances=tuple(draft.disturbances),
        next=tuple(draft.next[state.name] for state in draft.states),
        reward=draft.reward,
        terminal=draft.terminal,
        allowed=draft.allowed,
        shown=_shown(draft),
        chance=draft.chance,
        limits=draft.limits,
        genuine=all_of(draft.graph, draft.compatible) if draft.compatible else None,
        origins=Origins(problem, draft.copy.copies, draft.final_copies, labelled),
    )


def _shown(draft: Draft) -> dict[str, dict[str, int]]:
    problem = draft.problem
    groups = {
        "states": [state.name for state in problem.states],
        "parameters": [parameter.name for parameter in problem.parameters],
        "actions": list(problem.policy),
        "disturbances": [disturbance.name for disturbance in problem.disturbances],
    }
    shown = {group: {name: draft.meanings[name] for name in names} for group, names in groups.items()}
    # A requirement shows its margin so far.
    return shown | {"rewards": {"reward": draft.own_reward if draft.so_far is None else draft.next[EXTREME]}}
