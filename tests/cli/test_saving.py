"""No work is lost: neither an earlier run's, nor that of a run which is stopped."""

import os
import signal
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import pytest
from drivers.commands import UNBOUNDED, WALK, certified, run, written

import verified_bounds as vb
from verified_bounds.api import saving

WAVE = """
horizon = 8
reward = "x*x - x*sin(5*x)"
start = { x = [-1, 1] }
disturbance = { w = [-0.01, 0.01] }
next = { x = "0.5*x + 0.3*sin(2*x) + w" }
"""
STEERED = 'horizon = 4\nreward = "-abs(x - 1)"\nstart.x = [0, 0.1]\nchoices.u = [0, 1, 2]\nnext.x = "x + u"'
INSTANT = ("--time-limit", 1e-9)


def after_rounds(count):
    """A `progress` that presses Ctrl-C."""
    calls = []

    def progress(*_):
        calls.append(None)
        if len(calls) == count:
            signal.raise_signal(signal.SIGINT)

    return progress


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(("text", "words"), [(WALK, INSTANT), (UNBOUNDED, ())])
def test_a_run_that_proves_nothing_keeps_the_certificate_and_the_report(tmp_path, text, words):
    other = written(tmp_path, text, "other")
    certified(tmp_path, WALK).save("a.vbc")
    Path("a.html").write_text("Made by verified-bounds")
    before = contents(tmp_path)
    ran = run("certify", other, "-o", "a.vbc", "--report", "a.html", *words)
    assert (
        ran.status == 1 and "still holds the earlier certificate" in ran.text and "earlier report" in ran.text
    )
    assert run("certify", other, "-o", "a.vbc", "--json", *words).json["certificate"] is None
    assert contents(tmp_path) == before


def test_a_run_cut_short_keeps_a_better_certificate_and_a_finished_one_replaces_it(tmp_path):
    certified(tmp_path, WAVE).save("a.vbc")
    before = Path("a.vbc").read_bytes()
    cut = certified(tmp_path, WAVE, side="lower", gap=0, progress=after_rounds(1))
    with pytest.warns(UserWarning, match="proves more"):
        assert cut.lower is not None and not cut.save("a.vbc")
    assert Path("a.vbc").read_bytes() == before
    finished = certified(tmp_path, WAVE, side="lower", gap=10)
    assert finished.save("a.vbc") and vb.check("a.vbc").upper is None


def test_a_run_cut_short_adds_to_the_earlier_certificate(tmp_path):
    earlier = certified(tmp_path, WALK, at_least=-2, output="a.vbc")
    cut = certified(tmp_path, WALK, at_least=-2, side="both", gap=0, progress=after_rounds(2), output="a.vbc")
    checked = vb.check("a.vbc")
    assert cut.share < earlier.share <= checked.share and checked.upper == cut.upper is not None
    assert checked.lower >= earlier.lower and cut.certificate == "a.vbc"


def test_an_invalid_certificate_or_another_problems_is_replaced(tmp_path):
    cut = certified(tmp_path, WAVE, side="lower", gap=0, progress=after_rounds(1))
    false = replace(cut.proof, claims=(replace(cut.proof.claims[0], bound=Fraction(100)),))
    for earlier in (false, certified(tmp_path, WALK).proof):
        earlier.save("a.vbc")
        assert cut.save("a.vbc") and vb.check("a.vbc").lower == cut.lower


def test_a_proved_threshold_is_saved_where_the_earlier_hints_do_not_fit(tmp_path):
    text = 'horizon = 1\nreward = "sin(9*x) + x"\nnext = { x = "x", y = "y" }\n[start]\n'
    sides = ["x = [0, 1]\n", "y = [0, 1]\n"]
    certified(tmp_path, text + "".join(sides), side="upper", gap=1e-4, output="a.vbc")
    cut = replace(certified(tmp_path, text + "".join(sides[::-1]), at_least=-5), stopped="time")
    assert cut.verdict == "proved" and cut.save("a.vbc") and vb.check("a.vbc", at_least=-5).valid


def test_ctrl_c_in_a_sweep_still_adds_to_the_earlier_certificate(tmp_path):
    earlier = certified(tmp_path, WAVE, side="upper", output="a.vbc")
    (cut,) = vb.certify_many([earlier.problem], side="lower", gap=0, progress=after_rounds(1), output="a.vbc")
    checked = vb.check("a.vbc")
    assert (checked.lower, checked.upper) == (cut.lower, earlier.upper) and cut.lower is not None


def test_only_a_report_of_the_same_problem_stays_beside_a_kept_certificate(tmp_path, monkeypatch):
    monkeypatch.setattr("verified_bounds.report.page._pictures", lambda _: [])
    other, result = certified(tmp_path, WALK.replace("= 3", "= 2")), certified(tmp_path, WALK)
    outdone = replace(result, is_outdone=True)
    assert vb.write_report(other, "a.html") and vb.write_report(outdone, "a.html")
    assert not vb.write_report(outdone, "a.html")


def test_a_set_up_past_its_limit_loses_neither_a_sweep_nor_a_plan(tmp_path, monkeypatch):
    monkeypatch.setattr("verified_bounds.search.budget._SETTING_UP_SECONDS", 0.0)
    problem = vb.load(written(tmp_path, WALK))
    first, late, last = vb.certify_many([problem, (problem, {"time_limit": 1e-9, "at_most": 1}), problem])
    assert first.lower is not None and last.lower is not None
    assert (late.lower, late.upper, late.verdict, late.stopped) == (None, None, "undecided", "time")
    assert "--time-limit" in str(late) and late.to_json()["at_most"] == 1
    assert vb.reachable_ranges(late).low["x"][0] == 0
    assert vb.plan(vb.load(written(tmp_path, STEERED)), "new.toml", time_limit=1e-9).file == "new.toml"


@pytest.mark.parametrize(
    ("edit", "edited", "is_kept"),
    [
        (("", ""), "walk", True),
        (("v = 0", "v = 1"), "walk", False),
        (("[0, 1, 2]", "[0, 2]"), "walk", False),
        (("= 4", "= 5"), "new", False),
    ],
)
def test_an_earlier_plan_stays_only_for_the_same_problem(tmp_path, monkeypatch, edit, edited, is_kept):
    text = STEERED.replace("x + u", "x + u + v").replace("[0, 0.1]", "0") + "\npolicy = { v = 0 }"
    run("plan", written(tmp_path, text), "-o", "new.toml", "--time-limit", 1)
    path = tmp_path / f"{edited}.toml"
    path.write_text(path.read_text().replace(*edit))
    monkeypatch.setattr(
        "verified_bounds.planning.plan.certify",
        lambda *given, **options: replace(vb.certify(*given, **options), lower=-99.0, stopped="time"),
    )
    assert (
        vb.plan(vb.load("walk.toml"), "new.toml", source="walk.toml", time_limit=1).file is None
    ) == is_kept


def test_a_long_run_saves_on_the_way(tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "_CHECKPOINT_SECONDS", 0.0)

    def crash(*_):
        raise SystemError

    with pytest.raises(SystemError):
        certified(tmp_path, WAVE, output="a.vbc", progress=crash)
    assert vb.check("a.vbc").lower is not None


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_saves_the_bounds_so_far(tmp_path, monkeypatch, name):
    number, certify = getattr(signal, name), vb.certify

    def send_twice(*_):
        assert signal.getsignal(number) != signal.SIG_DFL
        for _ in range(2):
            signal.raise_signal(number)

    monkeypatch.setattr(
        "verified_bounds.api.certify.certify",
        lambda *given, **options: certify(*given, **options | {"progress": send_twice}),
    )
    usual = signal.signal(number, signal.SIG_DFL)
    try:
        found = run("certify", written(tmp_path, WAVE), "--gap", 0, "--json").json
    finally:
        assert signal.signal(number, usual) == signal.SIG_DFL
    assert found["stopped"] == "interrupted" and vb.check("walk.vbc").lower == found["lower"] is not None


def test_in_python_sigterm_still_ends_the_program(tmp_path):
    code = """
import signal, verified_bounds as vb
vb.certify(vb.load("walk.toml"), gap=0, output="a.vbc", progress=lambda *_: signal.raise_signal(signal.SIGTERM))
"""
    written(tmp_path, WAVE)
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": str(Path(vb.__file__).parents[1])}
    )
    assert done.returncode == -signal.SIGTERM and vb.check("a.vbc").lower is not None


def test_a_plan_cut_short_keeps_a_better_one(tmp_path):
    problem = written(tmp_path, STEERED)
    first = run("plan", problem, "-o", "new.toml", "--json").json
    before = contents(tmp_path)
    found = run("plan", problem, "-o", "new.toml", "--json", *INSTANT).json
    assert (found["file"], found["certificate"]) == (None, None) and contents(tmp_path) == before
    again = run("plan", problem, "-o", "new.toml", "--json").json
    assert again["file"] == "new.toml" and again["lower"] == pytest.approx(first["lower"], rel=0.02)
    assert contents(tmp_path).keys() == before.keys() and vb.check("new.vbc", vb.load("new.toml")).valid
