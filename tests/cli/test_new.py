import re

import pytest
from drivers.commands import run

import verified_bounds as vb


def test_the_starter_certifies_as_it_is_and_is_never_overwritten(tmp_path):
    assert run("new").status == 0
    assert run("certify", "problem.toml", "--gap", 0.1).status == 0
    (tmp_path / "problem.toml").write_text("edited")
    assert run("new").is_refusal("already exists")
    assert (tmp_path / "problem.toml").read_text() == "edited"


@pytest.mark.parametrize(
    ("log", "states", "actions", "rows"),
    [
        ("x,u\n0,1\n1,-1\n0.5,0\n", ["x"], ["u"], 2),
        ("x,heat,next_x,reward,done\n-1,1,1,0,0\n-2,-1,0,0,1\n", ["x"], ["heat"], 2),
        (
            "Run;Time (s);Level (m);Action 1;note\na;0;0,5;1;ok\nb;0;9;1;ok\na;1;0,7;0;ok\nb;1;9,5;0;\n",
            ["level_m"],
            ["action_1"],
            2,
        ),
        (
            't,T,in,2nd,"θ ""q"" {x}",step\n0,1,1,1,1,0\n1,2,2,2,2,1\n',
            ["t_", "in_", "x2nd", "θ_q_x", "step_"],
            [],
            1,
        ),
    ],
)
def test_a_starter_from_a_log_reads_that_log(tmp_path, log, states, actions, rows):
    (tmp_path / "log [1].csv").write_text(log, encoding="utf-8")
    (tmp_path / "models").mkdir()
    assert run("new", "models/mine", "--log", "log [1].csv").status == 0
    problem = vb.load("models/mine.toml")
    assert ([state.name for state in problem.states], list(problem.actions)) == (states, actions)
    assert len(problem.log) == rows
    assert len(vb.simulate(problem).runs) == 5


@pytest.mark.parametrize("table", ["[[noise]]", "[lipschitz]"])
def test_the_suggestions_work_once_uncommented(tmp_path, table):
    run("new", "--log", vb.example_path("drift").with_name("drift.csv"))
    text = (tmp_path / "problem.toml").read_text()
    suggestion = re.search(rf"# {re.escape(table)}\n(# \w.*\n)+", text)[0]
    (tmp_path / "problem.toml").write_text(text + suggestion.replace("# ", ""))
    problem = vb.load("problem.toml")
    assert problem.noises or problem.lipschitz


def test_refusals(tmp_path):
    (tmp_path / "words.csv").write_text("a,b\nx,y\n")
    assert run("new", "words.csv").is_refusal("--log words.csv")
    assert run("new", "--log", "words.csv").is_refusal("no column of numbers")
    assert run("new", "--log", "missing.csv").is_refusal("missing.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["words.csv"]
