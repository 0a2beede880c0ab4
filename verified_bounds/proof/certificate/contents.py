"""The certificate: a problem and claims about it. docs/certificate.md is its specification."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.claims.question import Question
from verified_bounds.errors import UnreadableCertificate
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model import limits
from verified_bounds.model.problem import Files, Problem
from verified_bounds.model.stored.problem_data import problem_from_data, problem_to_data
from verified_bounds.proof.cells.per_step import CellHints
from verified_bounds.proof.cells.shared import SharedHints
from verified_bounds.proof.certificate.archive import read_archive, write_archive
from verified_bounds.proof.certificate.claim import SIGNS, Claim, Hints, Scope
from verified_bounds.proof.fields import Arrays, Fields, Stored
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.regions.balls import BallHints, FonteneauHints
from verified_bounds.proof.regions.infima import BoxHints, ConvexHints
from verified_bounds.proof.tubes.propagation import TubeHints
from verified_bounds.proof.watch import Watch

MOST_CLAIMS = 4096
MOST_PROOFS = 8
_NODE_BYTES = 32  # for each state: the ends of a node's region, and a copy

_RESTATED = (
    "The certificate is of version 1, which learned less cautiously. These are the bounds that its proofs give "
    "under today's rules; certify again for tighter ones."
)

_HINTS: list[type[Hints]] = [
    CellHints,
    SharedHints,
    TubeHints,
    BoxHints,
    ConvexHints,
    BallHints,
    FonteneauHints,
]
_KINDS = {hints.kind: hints for hints in _HINTS}


class Counterexample(NamedTuple):
    """The choices of a run in the scope's system. Like any hint, it counts only once it has been replayed."""

    scope: Scope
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
    lacks_share: bool = False  # version 1 counted the starts that `assume` excludes, so its share is not kept
    is_restated: bool = (
        False  # version 1 learned narrower boxes, so its claims are what its hints prove on ours
    )

    @property
    def question(self) -> Question:
        return Question(self.claims[0].scope.side, self.claims[0].threshold, self.probability)

    @property
    def assumptions(self) -> list[str]:
        """The problem's, and the constants that only some kinds of proof take on trust."""
        proofs = [hints for claim in self.claims for hints in claim.proofs]
        trusting = [hints for hints in proofs if isinstance(hints, BallHints | FonteneauHints)]
        trusted = [sentence for hints in trusting for sentence in hints.assumptions(self.knowledge.problem)]
        return [*self.knowledge.assumptions, *dict.fromkeys(trusted), *[_RESTATED] * self.is_restated]

    def save(self, path: str | os.PathLike[str]) -> None:
        write_archive(path, *self.to_data(), self.knowledge.problem.files)

    def to_data(self) -> Stored:
        problem, own = problem_to_data(self.knowledge.problem)
        arrays = {f"problem.{name}": array for name, array in own.items()}
        claims = [_claim_data(claim, f"claims.{i}.", arrays) for i, claim in enumerate(self.claims)]
        description = {"problem": problem, "claims": claims, "probability": _text(self.probability)}
        if (run := self.counterexample) is not None:
            description["counterexample"] = {"side": run.scope.side, "excursions": run.scope.excursions}
            arrays |= {f"counterexample.{name}": getattr(run, name) for name in run._fields[1:]}
        return description, arrays

    @classmethod
    def read(
        cls, path: str | os.PathLike[str], watch: Watch | None = None, files: Files | None = None
    ) -> "Certificate":
        """Raises `UnreadableCertificate`, or a plain `InputError` if its log contradicts its problem.

        `files` are those that the problem was read from, if they are known.
        """
        return cls.from_data(
            *read_archive(path), watch, {Path(path).absolute(): "its certificate"} if files is None else files
        )

    @classmethod
    def from_data(
        cls,
        description: dict[str, Any],
        arrays: Arrays,
        watch: Watch | None = None,
        files: Files | None = None,
    ) -> "Certificate":
        fields = Fields(description, arrays)
        knowledge = Knowledge(replace(stored_problem(description, arrays), files=files or {}))
        entries = fields.objects("claims", MOST_CLAIMS)
        if is_restated := description.get("version") == 1 and knowledge.evidence.pays_for_selection:
            claims = tuple(_restated(entries, knowledge, watch))
        else:
            claims = tuple(_read_claim(entry, knowledge, watch) for entry in entries)
        if not claims or claims[0].scope.mean or len({claim.scope for claim in claims}) < len(claims):
            fields.refuse("claims", "expected different claims, the first of them on every run")
        probability = fields.rational("probability") if "probability" in description else None
        if probability is not None and not 0 < probability <= 1:
            fields.refuse("probability", "expected more than 0 and at most 1")
        run = None
        if description.get("counterexample") is not None:
            run = _read_run(Fields(description["counterexample"], arrays, "counterexample."), knowledge)
        lacks_share = description.get("version") == 1 and bool(knowledge.problem.assume) and not is_restated
        if lacks_share:
            claims = tuple(replace(claim, share=claim.share and Fraction(0)) for claim in claims)
        return cls(knowledge, claims, probability, run, lacks_share, is_restated)


def stored_problem(description: dict[str, Any], arrays: Arrays) -> Problem:
    own = {
        name.removeprefix("problem."): array for name, array in arrays.items() if name.startswith("problem.")
    }
    return problem_from_data(Fields(description, arrays).value("problem", dict), own)


def _text(value: Fraction | None) -> str | None:
    return None if value is None else str(value)


def _claim_data(claim: Claim, prefix: str, arrays: Arrays) -> dict[str, Any]:
    proofs = []
    for i, hints in enumerate(claim.proofs):
        data, own = hints.to_data()
        proofs.append({"kind": hints.kind, **data})
        arrays |= {f"{prefix}proofs.{i}.{name}": array for name, array in own.items()}
    numbers = {"bound": _text(claim.bound), "threshold": _text(claim.threshold), "share": _text(claim.share)}
    return vars(claim.scope) | numbers | {"proofs": proofs}


def _read_scope(fields: Fields, mean: bool) -> Scope:
    likely = fields.value("excursions", int, optional=True) is not None
    excursions = fields.whole("excursions", 0, limits.HORIZON) if likely else None
    return Scope(fields.choice("side", list(SIGNS)), excursions, mean)


def _read_run(fields: Fields, knowledge: Knowledge) -> Counterexample:
    scope = _read_scope(fields, mean=False)
    system = knowledge.system(scope.excursions)
    return Counterexample(
        scope,
        fields.array("start", np.float64, len(system.states)),
        fields.array("noise", np.float64, system.horizon, len(system.disturbances)),
        fields.array("pinned", np.bool_, system.horizon),
    )


def _read_claim(fields: Fields, knowledge: Knowledge, watch: Watch | None) -> Claim:
    if watch is not None:
        watch.check()
    scope = _read_scope(fields, fields.value("mean", bool))
    objective = scope.objective(knowledge, watch)
    if objective is None or (scope.mean and scope.excursions is not None):
        fields.refuse("mean", "this problem has no such bound")
    threshold, share = fields.rational("threshold"), fields.rational("share")
    if (threshold is None) != (share is None):
        fields.refuse("share", "a share and a threshold go together")
    proofs = tuple(_read_hints(entry, objective) for entry in fields.objects("proofs", MOST_PROOFS))
    return Claim(scope, proofs, fields.rational("bound"), threshold, share)


def _restated(entries: Iterable[Fields], knowledge: Knowledge, watch: Watch | None) -> Iterator[Claim]:
    for entry in entries:
        try:
            old = _read_claim(entry, knowledge, watch)
        except UnreadableCertificate:  # it was about likely sets that are no longer learned
            continue
        objective = old.scope.objective(knowledge, watch)
        assert objective is not None  # reading refuses a scope without one
        with np.errstate(all="ignore"):
            start_bounds = old.start_bounds(objective)
            claim = old.established_by(start_bounds).with_share(objective, start_bounds)
        holds = old.bound is None or objective.sign * old.bound <= start_bounds.bound
        yield replace(claim, bound=old.bound) if holds else claim


def _read_hints(fields: Fields, objective: Objective) -> Hints:
    nodes = len(fields.array("axes", np.int16, None)) if fields.has_array("axes") else 0
    objective.watch.require_room(_NODE_BYTES * nodes * len(objective.start.low))
    return _KINDS[fields.choice("kind", list(_KINDS))].from_data(fields, objective)
