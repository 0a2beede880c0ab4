"""`compare`: which policy provably beats which, refining only the bounds that the ranking still turns on."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.claims.question import Question
from verified_bounds.cluster.connection import Scheduler, connected
from verified_bounds.cluster.tube_jobs import tube_spreader
from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.language.formula import located
from verified_bounds.model.problem import Problem
from verified_bounds.model.rules.validation import require_policy
from verified_bounds.model.stored.difference import first_difference
from verified_bounds.planning.contender import Contender
from verified_bounds.proof.certificate.claim import shown
from verified_bounds.search.budget import Budget, require_limits
from verified_bounds.search.runs.visits import require_premises_along_runs
from verified_bounds.search.scheduler.claim_search import ClaimSearch
from verified_bounds.search.scheduler.start_facts import require_a_start


@dataclass
class Standing:
    """One policy's bounds, only as tight as the ranking needed, and the returns of the runs found."""

    name: str
    lower: float | None
    upper: float | None
    worst: float | None
    best: float | None
    probability: float
    confidence: float
    assumptions: list[str]


@dataclass
class PairVerdict:
    """For two policies.

    `relation` is "beats" if a run of `first` returns more than a run of `second`, with at least `probability`.
    It is "better_worst_case" if some run of `second` returns less than `first`'s lower bound, and else "none".
    Unless `sure`, the bounds behind it speak only of runs that stay in the likely sets.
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

    policies: list[Standing]  # by falling lower bound
    pairs: list[PairVerdict]
    best: str | None  # the policy that beats every other
    best_worst_case: str | None  # the policy whose worst case is better than every other's
    stopped: str  # "settled", "stalled", "time", "memory" or "interrupted"
    notes: list[str]
    seconds: float
    trusted: list[str]  # other machines, whose answers nobody checked

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def compare(
    problems: Iterable[Problem] | Mapping[str, Problem],
    *,
    time_limit: float = 60.0,
    gap: float = 1e-4,
    client: Scheduler = None,
) -> Comparison:
    """Rank the problems' policies by proved bounds. No bound is refined beyond the relative `gap`.

    With `client`, a Dask client or a scheduler's address, large batches of tubes go to that cluster.
    """
    require_safe_arithmetic()
    require_limits(time_limit, gap=gap)
    named = _named(problems)
    with connected(client) as cluster, Budget(time_limit) as budget, np.errstate(all="ignore"):
        rivals = []
        for name, problem in named.items():
            with located(name), budget.setting_up():
                require_policy(problem)
                rivals.append(_Rival(name, Contender(Knowledge(problem), budget, gap, Question())))
                require_premises_along_runs(rivals[-1].contender.knowledge)
            spread = tube_spreader(cluster, problem)
            for claim_search in (rivals[-1].below, rivals[-1].above):
                spread(claim_search.scope, claim_search.objective)
        with budget.enforced():
            _refine(rivals)
        rivals.sort(key=lambda rival: -rival.lower)
        pairs = [_verdict(*pair) for pair in itertools.combinations(rivals, 2)]
        return Comparison(
            policies=[rival.standing() for rival in rivals],
            pairs=pairs,
            best=_leader(rivals, pairs, {"beats"}),
            best_worst_case=_leader(rivals, pairs, {"beats", "better_worst_case"}),
            stopped="settled" if all(pair.settled for pair in pairs) else budget.watch.reason or "stalled",
            notes=list(_notes(named)),
            seconds=budget.elapsed(),
            trusted=[] if cluster is None else cluster.members(),
        )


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


class _Rival:
    """Its worst case lies between `lower` and `worst_at_most`."""

    def __init__(self, name: str, contender: Contender) -> None:
        self.name, self.contender = name, contender
        self.below, self.above = contender.lower, contender.upper

    @property
    def lower(self) -> Fraction | float:
        return -math.inf if self.below.claim.bound is None else self.below.claim.bound

    @property
    def upper(self) -> Fraction | float:
        return math.inf if self.above.claim.bound is None else self.above.claim.bound

    @property
    def worst_at_most(self) -> float:
        witness = self.below.witnesses.best()
        return math.inf if witness is None else witness.high

    @property
    def worst(self) -> float:
        """The least return seen, proved or not. No lower bound can rise past it."""
        return math.inf if self.below.finder.best is None else self.below.finder.best.total

    @property
    def best(self) -> float:
        return -math.inf if self.above.finder.best is None else -self.above.finder.best.total

    def standing(self) -> Standing:
        with located(self.name):
            require_a_start(self.below)
        lower, upper = self.below.claim.bound, self.above.claim.bound
        return Standing(
            self.name,
            lower=None if lower is None else shown(lower),
            upper=None if upper is None else shown(upper, -1),
            worst=_found(self.below),
            best=_found(self.above),
            probability=shown(self.contender.probability),
            confidence=shown(self.contender.confidence),
            assumptions=self.contender.knowledge.assumptions,
        )


def _found(claim_search: ClaimSearch) -> float | None:
    """The return of the search's run: over the real numbers, where a replay could tell."""
    run = claim_search.witnesses.best() or claim_search.finder.best
    return None if run is None else claim_search.objective.sign * run.total + 0.0


def _refine(rivals: Sequence[_Rival]) -> None:
    owners = {claim_search: rival.name for rival in rivals for claim_search in (rival.below, rival.above)}
    while True:
        needed = [claim_search for claim_search in owners if not claim_search.history]
        needed = needed or [
            claim_search for pair in itertools.permutations(rivals, 2) for claim_search in _needed(*pair)
        ]
        if not (waiting := [claim_search for claim_search in needed if claim_search.stopped is None]):
            return
        claim_search = min(waiting, key=lambda claim_search: claim_search.seconds)
        with located(owners[claim_search]):
            claim_search.advance()


def _needed(first: _Rival, second: _Rival) -> list[ClaimSearch]:
    """The bounds whose refinement might yet prove more of `first`'s advantage."""
    if first.lower > second.upper:
        return []
    needed = [first.below, second.above] if first.worst > second.best else []
    if first.worst > second.lower and first.lower <= second.worst_at_most:
        # Refining a lower bound is also what leads to the worst run.
        needed += [first.below, second.below]
    return needed


def _verdict(first: _Rival, second: _Rival) -> PairVerdict:
    """`first` has the greater lower bound. Chances of failure add up, since nothing is known to be independent."""
    settled = all(
        claim_search.stopped == "gap" for claim_search in _needed(first, second) + _needed(second, first)
    )
    probability = first.contender.probability + second.contender.probability - 1
    confidence = first.contender.confidence + second.contender.confidence - 1
    verdict = PairVerdict(first.name, second.name, "none", settled, sure=probability == confidence == 1)
    if first.lower > second.upper and probability > 0 and confidence > 0:
        return replace(
            verdict, relation="beats", probability=shown(probability), confidence=shown(confidence)
        )
    if first.lower > min(second.worst_at_most, second.upper):
        return replace(verdict, relation="better_worst_case")
    return verdict


def _leader(rivals: Sequence[_Rival], pairs: Sequence[PairVerdict], relations: set[str]) -> str | None:
    name = rivals[0].name
    return name if all(pair.relation in relations for pair in pairs if pair.first == name) else None


def _notes(named: Mapping[str, Problem]) -> Iterator[str]:
    (first, problem), *others = ((name, replace(p, policy={}, choices={})) for name, p in named.items())
    for name, other in others:
        if key := first_difference(problem, other):
            yield f"{first} and {name} differ in {key} too, so this compares more than their policies."
