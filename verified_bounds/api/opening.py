"""Opens a certificate of any release."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.fields import Arrays, Fields
from verified_bounds.model.problem import Files, Problem
from verified_bounds.model.stored.problem_data import problem_from_data
from verified_bounds.proof.certificate.archive import VERSION, read_archive
from verified_bounds.proof.certificate.claim import Claim
from verified_bounds.proof.certificate.contents import MOST_CLAIMS, Certificate, read_numbers
from verified_bounds.proof.watch import Watch


def read_certificate(
    path: str | os.PathLike[str], watch: Watch | None = None, files: Files | None = None
) -> Certificate:
    """Raises `UnreadableCertificate`, or a plain `InputError` if its log contradicts its problem.

    `files` are those that the problem was read from, if they are known.
    """
    files = {Path(path).absolute(): "its certificate"} if files is None else files
    return certificate_from(*read_archive(path), watch, files)


def certificate_from(
    description: dict[str, Any], arrays: Arrays, watch: Watch | None = None, files: Files | None = None
) -> Certificate:
    knowledge = Knowledge(replace(stored_problem(description, arrays), files=files or {}))
    if description.get("version", VERSION) == VERSION:
        return Certificate.from_data(knowledge, Fields(description, arrays), watch)
    from verified_bounds.api.migration import from_version_1

    with np.errstate(all="ignore"):
        return from_version_1(description, dict(arrays), knowledge, watch)


def stored_problem(description: dict[str, Any], arrays: Arrays) -> Problem:
    data = Fields(description, arrays).value("problem", dict)
    own = {key.removeprefix("problem."): array for key, array in arrays.items() if key.startswith("problem.")}
    if description.get("version", VERSION) == VERSION:
        return problem_from_data(data, own)
    from verified_bounds.api.migration import lay_out_problem

    return problem_from_data(*lay_out_problem(data, own))


class Claimed(NamedTuple):
    """A certificate's numbers, unproved and without their hints."""

    claims: tuple[Claim, ...] = ()
    has_law_claims: bool = False

    @property
    def is_empty(self) -> bool:
        return not self.has_law_claims and not any(c.bound is not None or c.share for c in self.claims)


def read_claimed(path: str | os.PathLike[str]) -> Claimed:
    description, arrays = read_archive(path)
    if description["version"] == VERSION:
        fields = Fields(description, arrays)
        has_law_claims = fields.has("laws") and bool(fields.object("laws").value("claims", list))
        return Claimed(tuple(map(read_numbers, fields.objects("claims", MOST_CLAIMS))), has_law_claims)
    from verified_bounds.api.migration import lay_out_claims

    return Claimed(tuple(map(read_numbers, lay_out_claims(description, arrays))))
