"""The auditor as a copied folder, and on the certificates that earlier releases wrote."""

import itertools
import json
import re
import shutil
import subprocess
import sys
import zipfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from cases.logged_problems import problem_of
from drivers.audited import assert_both_accept, claiming, description_of, migrated, rewritten
from drivers.proved_bits import proved_bits

import verified_bounds as vb
from verified_bounds import auditor
from verified_bounds.auditor import entry
from verified_bounds.proof.certificate.contents import _KINDS

ROOT = Path(__file__).parents[2]
FIXTURES = sorted(ROOT.glob("tests/fixtures/version-*/*.vbc"))
ALONE = """
import runpy, sys
sys.modules.update(dict.fromkeys(["verified_bounds", "numba", "llvmlite", "scipy", "cvxpy", "mpmath"]))
runpy.run_module("auditor", run_name="__main__")
"""


@pytest.fixture(scope="module")
def cells():
    return migrated(ROOT / "tests/fixtures/version-1/cells.vbc")


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_both_checkers_accept_a_kept_certificate(path):
    assert assert_both_accept(path)["lower"] is not None


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_without_further_effort_the_auditor_proves_no_more_than_the_product(path, tmp_path, monkeypatch):
    path, attempts = migrated(path), entry.attempts
    monkeypatch.setattr(entry, "attempts", lambda *arguments: itertools.islice(attempts(*arguments), 1))
    stored = description_of(path)
    for i, claim in enumerate(stored["claims"]):
        # A quadratic backup gives away a relative 10⁻⁸, and one with watched values up to 10⁻⁴.
        digits = min(1 if "watched" in p else 6 if p["kind"] == "quadratic" else 8 for p in claim["proofs"])
        digits = min(digits, 3) if "rates" in stored["problem"] else digits  # a flow's claim leaves room
        raised = Fraction(claim["bound"]) + Fraction(1 if claim["side"] == "lower" else -1, 10**digits)

        def change(description, i=i, raised=raised):
            description["claims"][i]["bound"] = str(raised)

        assert not auditor.audit(rewritten(path, tmp_path / "raised.vbc", change))["valid"]


def test_every_kind_of_proof_is_kept():
    claims = [claim for path in FIXTURES for claim in description_of(path)["claims"]]
    assert {proof["kind"] for claim in claims for proof in claim["proofs"]} == _KINDS.keys()
    claims = [claim for path in FIXTURES for claim in description_of(path).get("laws", {}).get("claims", ())]
    assert {claim["proof"]["kind"] for claim in claims} == {"backups", "samples"}


def test_the_product_proves_the_same_bits_with_one_thread_or_two(tmp_path, monkeypatch):
    # Small certificates are not worth a second thread, so add one that is.
    text = 'horizon = 3\nreward = "sin(x)"\nstart.x = [0, 1]\ndisturbance.w = [0, 0.01]\nnext.x = "x*x + w"'
    vb.certify(problem_of(text), method="grid", cells=20_000).save(large := tmp_path / "large.vbc")
    found = []
    for threads in ("1", "2"):
        monkeypatch.setenv("VERIFIED_BOUNDS_THREADS", threads)
        found.append([proved_bits(path) for path in [large, *FIXTURES]])
    assert found[0] == found[1] and all(valid for valid, _ in found[0])


def test_the_auditor_proves_the_same_with_one_thread_or_two(cells, tmp_path, monkeypatch):
    found = []
    for cores in ("1", "2"):
        monkeypatch.setenv("VERIFIED_BOUNDS_THREADS", cores)
        found.append(auditor.audit(claiming(cells, tmp_path / "raised.vbc", bound=10**6)))
    assert found[0] == found[1] and "is not proved" in found[0]["reason"]


def test_a_copied_folder_tells_valid_from_invalid_from_unreadable(cells, tmp_path):
    shutil.copytree(Path(auditor.__file__).parent, tmp_path / "auditor")
    files = [cells, claiming(cells, tmp_path / "raised.vbc", bound=10**6), tmp_path / "absent.vbc"]
    valid, invalid, unreadable = (
        subprocess.run([sys.executable, "-c", ALONE, path], cwd=tmp_path, capture_output=True, text=True)
        for path in files
    )
    assert [done.returncode for done in (valid, invalid, unreadable)] == [0, 1, 2]
    assert json.loads(valid.stdout) == auditor.audit(cells)
    assert "is not proved" in json.loads(invalid.stdout)["reason"]
    assert "absent.vbc" in unreadable.stderr and not unreadable.stdout


def test_a_cut_file_or_a_later_version_is_unreadable(cells, tmp_path):
    (tmp_path / "cut.vbc").write_bytes(cells.read_bytes()[:-40])
    with pytest.raises(auditor.Unreadable, match="cannot be read"):
        auditor.audit(tmp_path / "cut.vbc")
    with pytest.raises(auditor.Unreadable, match="verified-bounds migrate"):
        auditor.audit(ROOT / "tests/fixtures/version-1/cells.vbc")
    with pytest.raises(auditor.Unreadable, match="version 3"):
        auditor.audit(
            rewritten(cells, tmp_path / "later.vbc", lambda description: description.update(version=3))
        )


def test_the_specifications_example_is_valid(tmp_path):
    example = (
        (ROOT / "docs/certificate-proofs.md").read_text(encoding="utf-8").split("## A complete example")[1]
    )
    text = re.search(r"```json\n(.*?)```", example, re.DOTALL)[1]
    values = dict(re.findall(r"\| `(claims[\w.]+)` \| `(\[.*?\])` \|", example))
    with zipfile.ZipFile(path := tmp_path / "example.vbc", "w") as archive:
        archive.writestr("certificate.json", text)
        for listed in json.loads(text)["arrays"]:
            archive.writestr(
                listed["name"], np.array(json.loads(values[listed["name"]]), listed["type"]).tobytes()
            )
    assert assert_both_accept(path)["lower"] == 0.75
    assert auditor.audit(claiming(path, path, bound=1 - 1e-12))["valid"]
    assert not auditor.audit(claiming(path, path, bound=1 + 1e-15))["valid"]
