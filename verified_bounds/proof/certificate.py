"""The certificate: a problem and claims about it. docs/certificate.md is its specification."""

import os
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model import limits
from verified_bounds.model.stored import problem_from_data, problem_to_data
from verified_bounds.proof.archive import read_archive, write_archive
from verified_bounds.proof.balls import BallHints, FonteneauHints
from verified_bounds.proof.cells import CellHints
from verified_bounds.proof.claims import SIGNS, Claim, Hints, Scope
from verified_bounds.proof.fields import Arrays, Fields, Stored
from verified_bounds.proof.infima import BoxHints, ConvexHints
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.shared_cells import SharedHints
from verified_bounds.proof.tubes import TubeHints
from verified_bounds.proof.watch import Watch

MOST_CLAIMS = 4096
MOST_PROOFS = 8
_NODE_BYTES = 32  # for each state: the ends of a node's region, and a copy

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


@dataclass(frozen=True, eq=False)
class Certificate:
    """The first claim is the headline. Its scope is that of the published bounds and probability."""

    knowledge: Knowledge
    claims: tuple[Claim, ...]

    @property
    def assumptions(self) -> list[str]:
        """The problem's, and the constants that only some kinds of proof take on trust."""
        proofs = [hints for claim in self.claims for hints in claim.proofs]
        trusting = [hints for hints in proofs if isinstance(hints, BallHints | FonteneauHints)]
        trusted = [sentence for hints in trusting for sentence in hints.assumptions(self.knowledge.problem)]
        return [*self.knowledge.assumptions, *dict.fromkeys(trusted)]

    def save(self, path: str | os.PathLike[str]) -> None:
        write_archive(path, *self.to_data())

    def to_data(self) -> Stored:
        problem, own = problem_to_data(self.knowledge.problem)
        arrays = {f"problem.{name}": array for name, array in own.items()}
        claims = [_claim_data(claim, f"claims.{i}.", arrays) for i, claim in enumerate(self.claims)]
        return {"problem": problem, "claims": claims}, arrays

    @classmethod
    def read(cls, path: str | os.PathLike[str], watch: Watch | None = None) -> "Certificate":
        """Raises `UnreadableCertificate`, or a plain `InputError` if its log contradicts its problem."""
        return cls.from_data(*read_archive(path), watch)

    @classmethod
    def from_data(
        cls, description: dict[str, Any], arrays: Arrays, watch: Watch | None = None
    ) -> "Certificate":
        fields = Fields(description, arrays)
        own = {
            name.removeprefix("problem."): array
            for name, array in arrays.items()
            if name.startswith("problem.")
        }
        knowledge = Knowledge(problem_from_data(fields.value("problem", dict), own))
        claims = tuple(
            _read_claim(entry, knowledge, watch) for entry in fields.objects("claims", MOST_CLAIMS)
        )
        if not claims or claims[0].scope.mean or len({claim.scope for claim in claims}) < len(claims):
            fields.refuse("claims", "expected different claims, the first of them on every run")
        return cls(knowledge, claims)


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


def _read_claim(fields: Fields, knowledge: Knowledge, watch: Watch | None) -> Claim:
    likely = fields.value("excursions", int, optional=True) is not None
    excursions = fields.whole("excursions", 0, limits.HORIZON) if likely else None
    scope = Scope(fields.choice("side", list(SIGNS)), excursions, fields.value("mean", bool))
    objective = scope.objective(knowledge, watch)
    if objective is None or (scope.mean and likely):
        fields.refuse("mean", "this problem has no such bound")
    threshold, share = fields.rational("threshold"), fields.rational("share")
    if (threshold is None) != (share is None):
        fields.refuse("share", "a share and a threshold go together")
    proofs = tuple(_read_hints(entry, objective) for entry in fields.objects("proofs", MOST_PROOFS))
    return Claim(scope, proofs, fields.rational("bound"), threshold, share)


def _read_hints(fields: Fields, objective: Objective) -> Hints:
    nodes = len(fields.array("axes", np.int16, None)) if fields.has_array("axes") else 0
    objective.watch.require_room(_NODE_BYTES * nodes * len(objective.start.low))
    return _KINDS[fields.choice("kind", list(_KINDS))].from_data(fields, objective)
