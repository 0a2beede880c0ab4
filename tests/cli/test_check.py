import hashlib
import time
from dataclasses import replace
from fractions import Fraction

import psutil
import pytest
from drivers.commands import LOGGED, WALK, certified, run, written

import verified_bounds as vb
from verified_bounds.auditor import audit, control

both_ways = pytest.mark.parametrize("how", [[], ["--exact"]])


@both_ways
def test_it_says_what_was_proved_about_what(tmp_path, how):
    certified(tmp_path, LOGGED).save("walk.vbc")
    digest = hashlib.sha256((tmp_path / "log.csv").read_bytes()).hexdigest()
    ran = run("check", "walk.vbc", *how)
    assert (ran.status, ran.err) == (0, "")
    parts = [
        "horizon = 3",
        digest,
        "Assumptions",
        "slow",
        "Valid: under these assumptions, every run returns between -3",
    ]
    places = [ran.text.rindex(part) for part in parts]
    assert places == sorted(places)
    found = run("check", "walk.vbc", "--json", *how).json
    assert {"valid", "lower", "upper", "share", "probability", "confidence", "assumptions", "problem"} <= set(
        found
    )
    assert found["valid"] and found["inputs"] == [
        {"file": "log.csv", "sha256": digest, "used": 2, "excluded": 0}
    ]


@both_ways
def test_it_confirms_a_problem_and_a_threshold(tmp_path, how):
    certified(tmp_path, WALK).save("walk.vbc")
    written(tmp_path, WALK.replace("0.1", "0.2"), "other")
    ran = run("check", "walk.vbc", "--problem", "walk.toml", "--at-least", "-4e0", *how)
    assert ran.status == 0 and "the same as walk.toml" in ran.text and "met: at least -4e0" in ran.text
    for words, saying in [
        (["--problem", "other.toml"], "disturbance"),
        (["--at-least", "-3"], "does not meet -3"),
        (["--at-most", "-1"], "does not meet -1"),
    ]:
        ran = run("check", "walk.vbc", *words, *how)
        assert ran.status == 1 and ran.text.startswith("Invalid") and saying in ran.text


@both_ways
def test_a_threshold_is_compared_with_the_exact_claim(tmp_path, how):
    proof = certified(tmp_path, WALK, side="lower").proof
    replace(proof, claims=(replace(proof.claims[0], bound=Fraction("-3.9")),)).save("walk.vbc")
    assert run("check", "walk.vbc", "--at-least", "-3.9", *how).status == 0
    assert run("check", "walk.vbc", "--at-least", "-3.8999999999999999999999", *how).status == 1


@both_ways
def test_invalid_and_unreadable_stay_apart(tmp_path, how):
    proof = certified(tmp_path, WALK).proof
    replace(proof, claims=(replace(proof.claims[0], bound=Fraction(-3)),)).save("false.vbc")
    ran = run("check", "false.vbc", "--json", *how)
    assert (ran.status, ran.json["valid"], ran.json["lower"]) == (1, False, None)
    (tmp_path / "cut.vbc").write_bytes((tmp_path / "false.vbc").read_bytes()[:100])
    for name in ("cut.vbc", "walk.toml", "missing.vbc"):
        assert run("check", name, "--json", *how).is_refusal(name)


def test_exact_rests_on_the_auditor_alone(tmp_path, monkeypatch):
    certified(tmp_path, LOGGED).save("walk.vbc")
    usual, shares = vb.check("walk.vbc"), []
    monkeypatch.setattr("verified_bounds.proof.certificate.check.proved_again", None)
    monkeypatch.setattr("verified_bounds.proof.certificate.check.problem_text", None)
    monkeypatch.setattr("verified_bounds.knowledge.knowledge.assumptions_of", None)
    audited, alone = vb.check("walk.vbc", exact=True, progress=shares.append), audit("walk.vbc")
    assert audited == replace(usual, problem=alone["problem"], assumptions=alone["assumptions"])
    assert shares and all(0 <= share <= 1 for share in shares)


def test_the_memory_limit_holds_for_the_auditor(tmp_path, monkeypatch):
    def hoard(*_):
        held = b"x" * 300_000_000
        while held:
            control.tick()
            time.sleep(0.01)

    certified(tmp_path, WALK).save("a.vbc")
    monkeypatch.setattr("verified_bounds.auditor.entry.attempts", hoard)
    limit = (psutil.Process().memory_info().rss + 2e8) / 0.85e9
    assert run("check", "a.vbc", "--exact", "--memory-limit", limit).is_refusal("more memory")
