"""`compare`: which policy provably beats which, refining only the bounds that the ranking still turns on."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.claims.question import Number
from verified_bounds.cluster.connection import Cluster, Scheduler, connected
from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.language.formula import located
from verified_bounds.model.problem import Problem
from verified_bounds.model.rules.validation import require_policy
from verified_bounds.model.stored.difference import first_difference
from verified_bounds.planning.aim import Aim, ranking_question
from verified_bounds.planning.contender import Contender
from verified_bounds.planning.laws.bracket import BracketEnd
from verified_bounds.planning.laws.joint_confidence import JointConfidence
from verified_bounds.planning.rivals import LawRival, RunsRival, Standing
from verified_bounds.proof.certificate.claim import shown
from verified_bounds.search.budget import Budget, require_limits
from verified_bounds.search.laws.goals import Goal
from verified_bounds.search.runs.visits import require_premises_along_runs
from verified_bounds.search.scheduler.claim_search import ClaimSearch

_GAP, _LAW_GAP = 1e-4, 0.002

Rival: TypeAlias = RunsRival | LawRival
End: TypeAlias = ClaimSearch | BracketEnd


@dataclass
class PairVerdict:
    """For two policies.

    `relation` is "beats" if a run of `first` returns more than a run of `second`, with at least `probability`.
    It is "better_worst_case" if some run of `second` returns less than `first`'s lower bound, and else "none".
    Unless `sure`, the bounds behind it speak only of runs that stay in the likely sets.
    Under laws, "beats" says that `first` has the greater mean, CVaR or quantile.
    """

    first: str
    second: str
    relation: str
    settled: bool  # false: more refinement might prove more
    sure: bool
    probability: float | None = None
    confidence: float | None = None


@dataclass
class Comparison:
    """The keys of `compare --json` are its attributes."""

    measure: str  # what the bounds are on: "runs", "mean", "cvar" or "quantile"
    share: float | None  # of the runs: the worst so many for a CVaR, and at most so many below a quantile
    policies: list[Standing]  # by falling lower bound
    pairs: list[PairVerdict]
    best: str | None  # the policy that beats every other
    best_worst_case: str | None  # the policy whose worst case is better than every other's
    confidence: float | None  # with which all bounds on a mean, a CVaR or a quantile hold together
    stopped: str  # "settled", "stalled", "time", "memory" or "interrupted"
    notes: list[str]
    seconds: float
    trusted: list[str]  # other machines, whose answers nobody checked

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def compare(
    problems: Iterable[Problem] | Mapping[str, Problem],
    *,
    probability: Number | None = None,
    mean: bool = False,
    cvar: Number | None = None,
    time_limit: float = 60.0,
    gap: float | None = None,
    client: Scheduler = None,
) -> Comparison:
    """Rank the problems' policies by proved bounds. No bound is refined beyond the relative `gap`.

    With `mean`, `cvar` or `probability`, as in `certify`, the bounds are on the mean, the CVaR or a quantile.
    With `client`, a Dask client or a scheduler's address, large batches of tubes go to that cluster.
    """
    require_safe_arithmetic()
    require_limits(time_limit, gap=gap or 0.0)
    named, question = _named(problems), ranking_question(probability, mean, cvar)
    with connected(client) as cluster, Budget(time_limit) as budget, np.errstate(all="ignore"):
        knowledges, goal = dict[str, Knowledge](), None
        for name, problem in named.items():
            with located(name), budget.setting_up():
                require_policy(problem)
                require_premises_along_runs(knowledges.setdefault(name, Knowledge(problem)))
                goal = goal or Aim.of(knowledges[name], question).goal
        notes, rivals, confidence = list(_notes(named)), list[Rival](), None
        if goal is None:
            for name, knowledge in knowledges.items():
                with located(name), budget.setting_up():
                    contender = Contender(knowledge, budget, _GAP if gap is None else gap, question)
                    rivals.append(RunsRival(name, contender, cluster))
            _refine(rivals, budget)
        else:
            rivals += _raced(knowledges, goal, _LAW_GAP if gap is None else gap, budget, cluster)
            confidence = rivals[0].confidence
        rivals.sort(key=lambda rival: -rival.lower)
        pairs, policies = [_verdict(*pair) for pair in itertools.combinations(rivals, 2)], []
        for rival in rivals:
            with located(rival.name):
                policies.append(rival.standing())
            notes += [f"{rival.name}: {note}" for note in rival.notes] if isinstance(rival, LawRival) else []
        return Comparison(
            measure="runs" if goal is None else "cvar" if question.cvar else goal.kind,
            share=None if goal is None else float(goal.share),
            policies=policies,
            pairs=pairs,
            best=_leader(rivals, pairs, {"beats"}),
            best_worst_case=_leader(rivals, pairs, {"beats", "better_worst_case"}),
            confidence=None if confidence is None else shown(confidence),
            stopped="settled" if all(pair.settled for pair in pairs) else budget.watch.reason or "stalled",
            notes=notes,
            seconds=budget.elapsed(),
            trusted=[] if cluster is None else cluster.members(),
        )


def _raced(
    knowledges: Mapping[str, Knowledge], goal: Goal, gap: float, budget: Budget, cluster: Cluster | None
) -> list[LawRival]:
    for name, knowledge in knowledges.items():
        with located(name), budget.setting_up():
            _ = knowledge.chances
    joint, rivals = JointConfidence(list(knowledges.values())), []
    for name, knowledge in zip(knowledges, joint.knowledges, strict=True):
        is_split = knowledge.chances.replay is not None
        with located(f"{name}, with its share of the risk" if is_split else name), budget.setting_up():
            rivals.append(LawRival(name, knowledge, goal, gap, budget, cluster))
    _refine(rivals, budget)
    ends = [(rival.knowledge, end) for rival in rivals for end in (rival.below, rival.above)]
    for _, end in ends:
        end.look()  # a turn that was cut short may have proved more
    confidence = joint.of((knowledge, end.job.certificate().laws) for knowledge, end in ends)
    for rival in rivals:
        rival.confidence = confidence
    return rivals


def _named(problems: Iterable[Problem] | Mapping[str, Problem]) -> dict[str, Problem]:
    listed = (
        [problems]
        if isinstance(problems, Problem)
        else list(problems.values() if isinstance(problems, Mapping) else problems)
    )
    if strange := [item for item in listed if not isinstance(item, Problem)]:
        raise InputError(
            f"compare takes problems, not {type(strange[0]).__name__}: read a file with vb.load(path)"
        )
    if len(listed) < 2:
        raise InputError(
            f"compare needs at least two problems, but got {len(listed)}: give one for each policy"
        )
    if isinstance(problems, Mapping):
        return dict(problems)
    names = [problem.name for problem in listed]
    if len(set(names)) < len(names):
        names = [f"{name} ({place})" for place, name in enumerate(names, 1)]
    return dict(zip(names, listed, strict=True))


def _refine(rivals: Sequence[Rival], budget: Budget) -> None:
    owners: dict[End, str] = {end: rival.name for rival in rivals for end in (rival.below, rival.above)}
    with budget.enforced():
        while True:
            needed = [end for end in owners if not end.history]
            needed = needed or [end for pair in itertools.permutations(rivals, 2) for end in _needed(*pair)]
            if not (waiting := [end for end in needed if end.stopped is None]):
                return
            end = min(waiting, key=lambda end: end.seconds)
            with located(owners[end]):
                end.advance()


def _needed(first: Rival, second: Rival) -> list[End]:
    """The bounds whose refinement might yet prove more of `first`'s advantage."""
    if first.lower > second.upper:
        return []
    needed: list[End] = [first.below, second.above] if first.worst > second.best else []
    if first.worst > second.lower and first.lower <= second.worst_at_most:
        # Refining a lower bound is also what leads to the worst run.
        needed += [first.below, second.below]
    return needed


def _verdict(first: Rival, second: Rival) -> PairVerdict:
    """`first` has the greater lower bound. Chances of failure add up, since nothing is known to be independent."""
    settled = all(end.stopped == "gap" for end in _needed(first, second) + _needed(second, first))
    if isinstance(first, LawRival):
        verdict = PairVerdict(first.name, second.name, "none", settled, sure=first.confidence == 1)
        beats = replace(verdict, relation="beats", confidence=shown(first.confidence))
        return beats if first.lower > second.upper else verdict
    probability = first.probability + second.probability - 1
    confidence = first.confidence + second.confidence - 1
    verdict = PairVerdict(first.name, second.name, "none", settled, sure=probability == confidence == 1)
    if first.lower > second.upper and probability > 0 and confidence > 0:
        return replace(
            verdict, relation="beats", probability=shown(probability), confidence=shown(confidence)
        )
    if first.lower > min(second.worst_at_most, second.upper):
        return replace(verdict, relation="better_worst_case")
    return verdict


def _leader(rivals: Sequence[Rival], pairs: Sequence[PairVerdict], relations: set[str]) -> str | None:
    name = rivals[0].name
    return name if all(pair.relation in relations for pair in pairs if pair.first == name) else None


def _notes(named: Mapping[str, Problem]) -> Iterator[str]:
    (first, problem), *others = (
        (name, replace(p, actions=(), policy={}, choices={})) for name, p in named.items()
    )
    for name, other in others:
        if key := first_difference(problem, other):
            yield f"{first} and {name} differ in {key} too, so this compares more than their policies."
