import pytest
from drivers.commands import run, written

WALK = """
horizon = 3
reward = "next.x"
start.x = 0
integer = ["x", "w"]
disturbance.w = [0, 1]
policy.u = 0
choices.u = [0, 1]
next.x = "x + 2*u + w"
"""
LOGGED = """
horizon = 2
reward = "next.x"
start.x = 0
data = { files = ["log.csv"], columns = { x = "x", u = "u", next.x = "next" } }
lipschitz = { transition = 1, norm = "l2", discrete_actions = true }
"""


@pytest.mark.parametrize("how", [[], ["--feedback"], ["--optimistic"]])
def test_a_plan_is_an_ordinary_problem_with_a_certificate(tmp_path, how):
    ran = run("plan", written(tmp_path, WALK), "-o", "new.toml", "--json", *how)
    assert ran.status == 0
    found = ran.json
    assert (found["file"], found["certificate"]) == ("new.toml", "new.vbc")
    assert (found["lower"], found["upper"]) == (pytest.approx(12), pytest.approx(18))
    assert run("check", "new.vbc", "--problem", "new.toml", "--exact").status == 0
    assert run("certify", "new.toml", "--json").json["lower"] == pytest.approx(12)


def test_a_plan_is_printed_and_then_compared(tmp_path):
    written(tmp_path, WALK)
    assert "Wrote the policy to new.toml" in run("plan", "walk.toml", "-o", "new.toml").text
    ran = run("compare", "walk.toml", "new.toml")
    assert ran.status == 0
    assert "Proved: new.toml beats each other policy." in ran.text
    assert run("compare", "walk.toml", "new.toml", "--json").json["best"] == "new.toml"


def test_a_comparison_of_likely_bounds_states_its_probability(tmp_path):
    likely = WALK.replace(
        'next.x = "x + 2*u + w"', 'expert = [{ name = "e", alpha = 0.9, next.x = "x + u" }]'
    )
    paths = [written(tmp_path, likely.replace("policy.u = 0", f"policy.u = {u}"), f"u{u}") for u in (0, 1)]
    text = run("compare", *paths).text
    assert "a run of it returns more, with probability at least 0.45" in text
    assert "on the terms above" in text


def test_no_finite_bound_exits_with_1(tmp_path):
    path = written(tmp_path, WALK.replace('next.x = "x + 2*u + w"', ""))
    ran = run("plan", path, "-o", "new.toml")
    assert (ran.status, "No finite bound" in ran.text) == (1, True)
    assert run("compare", path, path).status == 1


def test_refusals(tmp_path):
    written(tmp_path, WALK)
    written(tmp_path, WALK.replace("choices.u = [0, 1]", ""), "fixed")
    written(tmp_path, LOGGED, "logged")
    (tmp_path / "log.csv").write_text("x,u,next\n")
    assert run("plan", "walk.toml").is_refusal("--output")
    assert run("plan", "walk.toml", "-o", "walk.toml").is_refusal("the problem file")
    assert run("plan", "walk.toml", "-o", "missing/new.toml").is_refusal("folder")
    assert run("plan", "fixed.toml", "-o", "new.toml").is_refusal("[choices]")
    assert run("plan", "logged.toml", "-o", "new.toml").is_refusal("log.csv", "row")
    assert run("compare", "walk.toml").is_refusal("at least two")
    assert (tmp_path / "walk.toml").read_text() == WALK
    assert not (tmp_path / "new.toml").exists()
