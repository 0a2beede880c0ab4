from pathlib import Path

from drivers.commands import run

import verified_bounds as vb
from verified_bounds.auditor import audit

OLD = Path(__file__).parents[1] / "fixtures/version-1"


def test_the_auditor_alone_accepts_a_migrated_file(tmp_path):
    ran = run("migrate", OLD / "tubes.vbc", "-o", new := tmp_path / "new.vbc")
    assert ran.status == 0 and "version 1" not in ran.text
    verdict = audit(new)
    assert verdict["valid"] and verdict["lower"] == vb.check(OLD / "tubes.vbc").lower


def test_it_says_when_a_figure_changed(tmp_path):
    ran = run("migrate", OLD / "restated/state-regimes.vbc", "-o", tmp_path / "new.vbc")
    assert ran.status == 0 and "version 1" in ran.text


def test_it_overwrites_nothing(tmp_path):
    (taken := tmp_path / "taken.vbc").write_text("kept")
    assert run("migrate", OLD / "tubes.vbc", "-o", taken).is_refusal("already exists")
    assert taken.read_text() == "kept"
