"""The certificate: a problem and claims about it. docs/certificate.md is its specification."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.claims.question import Question
from verified_bounds.claims.scope import SIGNS, Mean, Runs, Scope
from verified_bounds.knowledge.assumptions import law_assumptions
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model import limits
from verified_bounds.model.fields import Arrays, Fields, Stored
from verified_bounds.model.stored.problem_data import problem_to_data
from verified_bounds.proof.cells.per_step import CellHints
from verified_bounds.proof.cells.shared import SharedHints
from verified_bounds.proof.cells.terms import TermHints
from verified_bounds.proof.certificate.archive import write_archive
from verified_bounds.proof.certificate.claim import Claim, Hints, read_step, step_data
from verified_bounds.proof.endless.tails import Tail
from verified_bounds.proof.legs.cut_tubes import CutHints
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.quadratic.hints import QuadraticHints
from verified_bounds.proof.regions.balls import BallHints, FonteneauHints
from verified_bounds.proof.regions.infima import BoxHints, ConvexHints
from verified_bounds.proof.states.counted import StateHints
from verified_bounds.proof.tubes.propagation import TubeHints
from verified_bounds.proof.watch import Watch

if TYPE_CHECKING:
    from verified_bounds.proof.certificate.law_claims import LawClaim, Laws

MOST_CLAIMS = 4096
MOST_PROOFS = 8
_NODE_BYTES = 32  # for each state: the ends of a node's region, and a copy

_HINTS: list[type[Hints]] = [
    CellHints,
    SharedHints,
    TermHints,
    TubeHints,
    CutHints,
    QuadraticHints,
    StateHints,
    BoxHints,
    ConvexHints,
    BallHints,
    FonteneauHints,
]
_KINDS = {hints.kind: hints for hints in _HINTS}


class Counterexample(NamedTuple):
    """The choices of a run in the scope's system. Like any hint, it counts only once it has been replayed."""

    scope: Runs
    start: Floats
    noise: Floats  # [step, disturbance]
    pinned: NDArray[np.bool_]  # by step: see `Confirmer.replay`


@dataclass(frozen=True, eq=False)
class Certificate:
    """The first claim is the headline: the one that was asked for."""

    knowledge: Knowledge
    claims: tuple[Claim, ...]
    probability: Fraction | None = None  # that was asked for
    counterexample: Counterexample | None = None
    is_migrated: bool = False  # its file is of an earlier format
    amendments: tuple[str, ...] = ()  # what that changed in its claims
    laws: "Laws | None" = None

    @property
    def headline(self) -> Runs:
        scope = self.claims[0].scope
        assert isinstance(scope, Runs)  # reading refuses any other
        return scope

    @property
    def question(self) -> Question:
        if self.laws is not None:
            return self.laws.question
        return Question(self.claims[0].scope.side, self.claims[0].threshold, self.probability)

    @property
    def law_claims(self) -> "Sequence[LawClaim]":
        return () if self.laws is None else self.laws.claims

    @property
    def assumptions(self) -> list[str]:
        """The problem's, and the constants that only some kinds of proof take on trust."""
        proofs = [hints for claim in self.claims for hints in claim.proofs]
        trusting = [hints for hints in proofs if isinstance(hints, BallHints | FonteneauHints)]
        trusted = [sentence for hints in trusting for sentence in hints.assumptions(self.knowledge.problem)]
        if self.laws is None or not self.laws.claims:
            return [*self.knowledge.assumptions, *dict.fromkeys(trusted), *self.amendments]
        return [*law_assumptions(self.knowledge.chances, self.laws.is_sampled), *dict.fromkeys(trusted)]

    def save(self, path: str | os.PathLike[str]) -> None:
        write_archive(path, *self.to_data(), self.knowledge.problem.files)

    def to_data(self) -> Stored:
        problem, own = problem_to_data(self.knowledge.problem)
        arrays = {f"problem.{name}": array for name, array in own.items()}
        claims = [_claim_data(claim, f"claims.{i}.", arrays) for i, claim in enumerate(self.claims)]
        description = {"problem": problem, "claims": claims, "probability": _text(self.probability)}
        if self.laws is not None:
            description["laws"] = self.laws.to_data(arrays, self.knowledge)
        if (run := self.counterexample) is not None:
            description["counterexample"] = vars(run.scope)
            arrays |= {f"counterexample.{name}": getattr(run, name) for name in run._fields[1:]}
        return description, arrays

    @classmethod
    def from_data(cls, knowledge: Knowledge, fields: Fields, watch: Watch | None = None) -> "Certificate":
        """`knowledge` is that of the problem that it stores. Raises `UnreadableCertificate`."""
        claims = tuple(read_claim(entry, knowledge, watch) for entry in fields.objects("claims", MOST_CLAIMS))
        require_headline(claims, fields)
        probability = fields.rational("probability") if fields.has("probability") else None
        if probability is not None and not 0 < probability <= 1:
            fields.refuse("probability", "expected more than 0 and at most 1")
        is_refuted = (
            fields.has("counterexample") and fields.value("counterexample", dict, optional=True) is not None
        )
        return cls(
            knowledge,
            claims,
            probability,
            _read_run(fields.object("counterexample"), knowledge) if is_refuted else None,
            laws=_read_laws(fields, claims, knowledge, watch) if fields.has("laws") else None,
        )


def may_go_with_laws(claims: Sequence[Claim], knowledge: Knowledge) -> bool:
    return knowledge.confidence == 1 or all(claim.scope == Runs(claim.scope.side) for claim in claims)


def _read_laws(fields: Fields, claims: Sequence[Claim], knowledge: Knowledge, watch: Watch | None) -> "Laws":
    from verified_bounds.proof.certificate.law_claims import Laws  # Arb is slow to load

    fields.require(not knowledge.problem.endless, "laws", "they would speak only of the first steps")
    fields.require(
        may_go_with_laws(claims, knowledge), "laws", "learned boxes would spend the confidence again"
    )
    return Laws.from_data(fields.object("laws"), knowledge, watch)


def require_headline(claims: Sequence[Claim], fields: Fields) -> None:
    if (
        not claims
        or not isinstance(claims[0].scope, Runs)
        or len({claim.scope for claim in claims}) < len(claims)
    ):
        fields.refuse("claims", "expected different claims, the first of them on every run")


def _text(value: Fraction | None) -> str | None:
    return None if value is None else str(value)


def _claim_data(claim: Claim, prefix: str, arrays: Arrays) -> dict[str, Any]:
    proofs = []
    for i, hints in enumerate(claim.proofs):
        data, own = hints.to_data()
        proofs.append({"kind": hints.kind, **data})
        arrays |= {f"{prefix}proofs.{i}.{name}": array for name, array in own.items()}
    numbers = {"bound": _text(claim.bound), "threshold": _text(claim.threshold), "share": _text(claim.share)}
    tail = {}
    if claim.tail is not None:
        data, own = claim.tail.to_data()
        tail["tail"] = {"kind": claim.tail.kind, "step": step_data(claim.tail.step), **data}
        arrays |= {f"{prefix}tail.{name}": array for name, array in own.items()}
    return {
        "kind": claim.scope.kind,
        **vars(claim.scope),
        **numbers,
        "step": step_data(claim.step),
        "proofs": proofs,
        **tail,
    }


def _read_runs(fields: Fields) -> Runs:
    likely = fields.value("excursions", int, optional=True) is not None
    return Runs(
        fields.choice("side", list(SIGNS)), fields.whole("excursions", 0, limits.HORIZON) if likely else None
    )


_SCOPES: dict[str, Callable[[Fields], Scope]] = {
    Runs.kind: _read_runs,
    Mean.kind: lambda fields: Mean(fields.choice("side", list(SIGNS))),
}


def _read_run(fields: Fields, knowledge: Knowledge) -> Counterexample:
    scope = _read_runs(fields)
    system = scope.system(knowledge)
    return Counterexample(
        scope,
        fields.array("start", np.float64, len(system.states)),
        fields.array("noise", np.float64, system.horizon, len(system.disturbances)),
        fields.array("pinned", np.bool_, system.horizon),
    )


def read_numbers(fields: Fields) -> Claim:
    """What a claim says, without its hints."""
    scope = _SCOPES[fields.choice("kind", list(_SCOPES))](fields)
    threshold, share = fields.rational("threshold"), fields.rational("share")
    if (threshold is None) != (share is None):
        fields.refuse("share", "a share and a threshold go together")
    return Claim(scope, (), fields.rational("bound"), threshold, share)


def read_claim(fields: Fields, knowledge: Knowledge, watch: Watch | None) -> Claim:
    if watch is not None:
        watch.check()
    claim = replace(read_numbers(fields), step=read_step(fields.object("step"), knowledge.problem))
    if not claim.scope.applies(knowledge):
        fields.refuse("kind", "this problem has no such bound")
    objective = claim.objective(knowledge, watch)
    proofs = tuple(_read_hints(entry, objective) for entry in fields.objects("proofs", MOST_PROOFS))
    has_tail = knowledge.problem.endless and fields.has("tail") and not fields.is_null("tail")
    return replace(
        claim, proofs=proofs, tail=_read_tail(fields.object("tail"), objective) if has_tail else None
    )


def _read_tail(fields: Fields, objective: Objective) -> Tail:
    from verified_bounds.proof.endless.anchored_tubes import AnchoredTubes
    from verified_bounds.proof.endless.closed_cells import ClosedCells

    tails: list[type[Tail]] = [AnchoredTubes, ClosedCells]
    kinds = {tail.kind: tail for tail in tails}
    step = read_step(fields.object("step"), objective.problem)
    return kinds[fields.choice("kind", list(kinds))].from_data(fields, objective, step)


def _read_hints(fields: Fields, objective: Objective) -> Hints:
    nodes = len(fields.array("axes", np.int16, None)) if fields.has_array("axes") else 0
    objective.watch.require_room(_NODE_BYTES * nodes * len(objective.start.low))
    return _KINDS[fields.choice("kind", list(_KINDS))].from_data(fields, objective)
