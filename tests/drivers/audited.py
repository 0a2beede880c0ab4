"""Runs the auditor beside the product's own checker."""

import json
import zipfile
from fractions import Fraction

import pytest

import verified_bounds as vb
from verified_bounds.auditor import audit
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.proof.certificate.claim import Claim, combined
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.objective import Objective


def assert_both_accept(path):
    """The auditor publishes the very numbers that `check` does."""
    checked, verdict = vb.check(path).to_json(), audit(path)
    assert checked["problem"] is not None, checked["reason"]  # every claim holds
    assert verdict["probability"] is not None, verdict["reason"]
    assert checked.keys() - verdict.keys() == {"problem", "assumptions", "boxes", "trusted"}
    # The auditor replays no runs, and has its own words.
    same = (
        checked
        | {"reason": verdict["reason"]}
        | ({"verdict": "undecided"} if checked["verdict"] == "refuted" else {})
    )
    if description_of(path)["version"] == 1 and checked["share"]:  # each may have measured it anew
        same["share"] = pytest.approx(checked["share"], abs=1e-3)
    assert verdict == {key: same[key] for key in verdict}
    return verdict


def save_claim(path, problem, scope, make_proofs, threshold=None):
    """The most that the product proves from `make_proofs(objective)`."""
    knowledge = Knowledge(problem)
    objective = Objective.of(scope, knowledge)
    proofs = tuple(make_proofs(objective))
    start_bounds = combined(objective, [hints.prove(objective) for hints in proofs])
    claim = (
        Claim(scope, proofs, threshold=threshold)
        .established_by(objective, start_bounds)
        .with_share(objective, start_bounds)
    )
    Certificate(knowledge, (claim,)).save(path)
    return claim


def description_of(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("certificate.json"))


def rewritten(path, target, change):
    """A copy of a certificate, after `change(description)`."""
    description = description_of(path)
    change(description)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(target, "w") as archive:
        for name, content in (members | {"certificate.json": json.dumps(description)}).items():
            archive.writestr(name, content)
    return target


def claiming(path, target, **numbers):
    """A copy whose first claim has these numbers."""
    texts = {key: None if value is None else str(Fraction(value)) for key, value in numbers.items()}
    return rewritten(path, target, lambda description: description["claims"][0].update(texts))
