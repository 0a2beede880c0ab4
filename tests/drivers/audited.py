"""Runs the auditor beside the product's own checker."""

import json
import tempfile
import zipfile
from fractions import Fraction
from pathlib import Path

from cases.tampering import change_array, change_description, write_unchecked

import verified_bounds as vb
from verified_bounds.api.opening import read_certificate
from verified_bounds.auditor import Unreadable, audit
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.proof.certificate.archive import VERSION
from verified_bounds.proof.certificate.claim import Claim, combined
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.objective import Objective

_MIGRATED = tempfile.TemporaryDirectory()


def assert_both_accept(path):
    """The auditor publishes the very numbers that `check` does."""
    checked, verdict = vb.check(path).to_json(), audit(migrated(path))
    assert checked["problem"] is not None, checked["reason"]  # every claim holds
    assert verdict["probability"] is not None, verdict["reason"]
    assert checked.keys() - verdict.keys() == {"boxes", "trusted"}
    # The auditor replays no runs, and has its own words.
    same = checked | {key: verdict[key] for key in ("reason", "problem", "assumptions")}
    same |= {"verdict": "undecided"} if checked["verdict"] == "refuted" else {}
    assert verdict == {key: same[key] for key in verdict}
    return verdict


def rows_after_a_change(path, rng, description, arrays, claims, key):
    """Audits a file that is changed at random. The verdict's rows under `key`, if it is still of the same problem."""
    part = rng.choice([claims, "problem", "arrays"])
    change_array(rng, arrays, claims) if part == "arrays" else change_description(rng, description[part])
    write_unchecked(path, description, arrays)
    try:
        verdict = audit(path)
    except Unreadable:
        return []
    assert verdict["valid"] == (verdict["reason"] is None)
    return verdict[key] if part != "problem" else []


def migrated(path):
    """The file, or a copy in today's format."""
    if description_of(path)["version"] == VERSION:
        return path
    read_certificate(path).save(copy := Path(_MIGRATED.name, Path(path).name))
    return copy


def as_version_1(description):
    """The layout of its claims and of its log. The hints that are dropped must be the usual ones."""
    description["version"] = 1
    for claim in description["claims"]:
        claim |= {"mean": claim.pop("kind") == "mean", "excursions": claim.get("excursions")}
        del claim["step"]
    if log := description["problem"]["log"]:
        del log["selective"], log["outside"]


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
