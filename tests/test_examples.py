import re
import runpy
from pathlib import Path

import pytest
from drivers.commands import run

import verified_bounds as vb
from verified_bounds.examples import copy_example, example_titles

GUIDE = (Path(__file__).parents[1] / "docs" / "examples.md").read_text(encoding="utf-8")

NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e-\d+)?")
# The commands in each example's comments, each with what it is said to print.
WALKS = {
    name: re.findall(
        r"^# +verified-bounds (.*)\n# +-> (.*)", vb.example_path(name).read_text("utf-8"), re.MULTILINE
    )
    for name in example_titles()
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", [name for name, steps in WALKS.items() if not steps])
def test_a_copy_of_each_example_meets_its_gap_and_checks(name):
    copy = run("examples", name, "-o", "mine", "--json").json["problem"]
    found = run("certify", copy, "--gap", 0.02, "--time-limit", 600, "--json").json
    problem = vb.load(copy)
    returns = vb.simulate(problem, 20).returns
    assert found["stopped"] == "gap" and found["gap"] <= 0.02 and found["lower"] <= min(returns)
    if problem.requirement is None:
        assert found["upper_gap"] <= 0.02 and max(returns) <= found["upper"]
    assert run("check", f"{name}.vbc", "--problem", name).status == 0


@pytest.mark.parametrize(
    "words", re.findall(r"^    verified-bounds (certify .*--at-\w+ .*)", GUIDE, re.MULTILINE)
)
def test_the_guides_claims_are_proved(words):
    assert run(*words.split()).status == 0


@pytest.mark.parametrize("name", [name for name, steps in WALKS.items() if steps])
def test_each_walk_prints_about_what_it_quotes_and_checks(name):
    for command, quoted in WALKS[name]:
        ran = run(*command.split())
        pattern = f"({NUMBER.pattern})".join(map(re.escape, NUMBER.split(quoted)))
        found = re.search(pattern, ran.text + ran.err)
        assert found and ran.status == (2 if quoted.startswith("too few") else 0), (command, ran)
        assert list(map(float, found.groups())) == pytest.approx(
            list(map(float, NUMBER.findall(quoted))), rel=0.03
        )
    assert run("check", f"{name}.vbc", "--problem", name).status == 0


def test_the_two_cars_share_a_network():
    lane, crosswind = (vb.example_path(name).with_name("policy.onnx") for name in ("lane", "crosswind"))
    assert lane.read_bytes() == crosswind.read_bytes()


def test_each_example_is_listed_and_has_a_guide():
    listed = run("examples").text
    for name, title in example_titles().items():
        assert f"{name} {title}" in listed and f"`{name}`" in GUIDE


def test_copying_overwrites_nothing():
    Path("tank.toml").write_text("edited")
    assert run("examples", "tank").is_refusal("already exists")
    assert Path("tank.toml").read_text() == "edited"
    assert run("examples", "tnak").is_refusal("tnak", "tank")


@pytest.mark.parametrize(
    ("name", "script", "log"),
    [
        ("battery", "simulate_meter.py", "simulated_meter.csv"),
        ("drift", "simulate_drift.py", "drift.csv"),
        ("bakery", "simulate_orders.py", "simulated_orders.csv"),
        ("cistern", "simulate_rain.py", "simulated_rain.csv"),
    ],
)
def test_the_simulated_logs_come_from_their_scripts(tmp_path, name, script, log):
    folder = copy_example(name, tmp_path).parent
    (folder / log).unlink()
    runpy.run_path(str(folder / script))
    assert (folder / log).read_text() == vb.example_path(name).with_name(log).read_text()


def test_the_training_script_exports_a_network_that_loads(tmp_path):
    problem = copy_example("lane", tmp_path)
    script = runpy.run_path(str(problem.with_name("train.py")))
    script["export"](script["train"](rounds=30), problem.with_name("policy.onnx"))
    assert min(vb.simulate(vb.load(problem), 20).returns) > -50
