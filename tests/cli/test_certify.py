import pytest
from drivers.commands import DRIFT, LOGGED, UNBOUNDED, WALK, run, written

import verified_bounds as vb


def test_it_shows_the_claim_and_writes_a_certificate_named_after_the_problem(tmp_path):
    ran = run("certify", written(tmp_path, WALK))
    assert (ran.status, ran.err) == (0, "")
    for part in (
        "Assumptions",
        "The worst run found",
        "Proved: every run returns between -3.3",
        "gap",
        "walk.vbc",
    ):
        assert part in ran.text
    assert "rows of the log" not in ran.text
    assert vb.check("walk.vbc").valid


def test_json_is_one_object_with_the_fixed_keys(tmp_path):
    found = run("certify", written(tmp_path, WALK), "--json", "--side", "lower", "-o", "own.vbc").json
    fixed = "lower upper worst best gap upper_gap stopped verdict share probability confidence expected_lower"
    assert {*fixed.split(), "assumptions", "certificate", "seconds"} <= set(found)
    assert -3.34 < found["lower"] <= -3.3 and found["upper"] is None
    assert found["certificate"] == "own.vbc"


@pytest.mark.parametrize(
    ("option", "value", "status", "saying"),
    [
        ("--at-least", "-199", 0, "Proved: every run returns at least -199."),
        ("--at-least", "-1e3", 0, "Proved: every run returns at least -1000."),
        ("--at-least", "-3.9", 0, "Proved: every run returns at least -3.9."),
        ("--at-most", ".1", 0, "Proved: every run returns at most 0.1."),
        ("--at-least", "-1.8", 1, "Refuted: not every run returns at least -1.8."),
        ("--at-most", "-.5", 1, "Refuted: not every run returns at most -0.5."),
    ],
)
def test_thresholds(tmp_path, option, value, status, saying):
    ran = run("certify", written(tmp_path, WALK), option, value)
    assert ran.status == status and saying in ran.text
    assert ("of the allowed starts" in ran.text) == bool(status)


def test_a_threshold_is_the_exact_decimal(tmp_path):
    problem = written(tmp_path, 'horizon = 1\nreward = "x"\nstart = { x = 1 }\nnext = { x = "x" }')
    assert run("certify", problem, "--at-least", "1").status == 0
    assert run("certify", problem, "--at-least", "1.00000000000000000001").status == 1


def test_no_finite_bound_is_a_failure_that_says_why(tmp_path):
    ran = run("certify", written(tmp_path, UNBOUNDED))
    assert ran.status == 1
    assert "No finite bound was proved" in ran.text and "nothing bounds next.x" in ran.text


def test_a_probability_comes_with_its_curve_and_the_sure_bound(tmp_path):
    text = run("certify", written(tmp_path, DRIFT), "--excursions", 2, "--side", "lower").text
    assert "a run returns at least -93" in text and "with probability at least 0.988496" in text
    assert "excursions lower bound probability 0 -55" in text
    assert "Sure bound every run returns at least -165" in text and "Mean return at least -6" in text


def test_it_says_that_the_certificate_holds_the_log(tmp_path):
    problem = written(tmp_path, LOGGED)
    assert "holds 2 rows of the log" in run("certify", problem).text
    quiet = run("certify", problem, "--json")
    assert "holds 2 rows of the log" in quiet.err and quiet.json["inputs"][0]["used"] == 2


def test_control_characters_in_a_title_are_spelled_out(tmp_path):
    ran = run("certify", written(tmp_path, 'title = "a\\u001b[2J\\r\\nProved: b\\u202e"' + WALK))
    assert ran.out.split("\n")[0] == r"a\x1b[2J\r\nProved: b\u202e"


@pytest.mark.parametrize(
    ("words", "naming"),
    [
        (["missing.toml"], "missing.toml"),
        (["pendulm"], "verified-bounds examples"),
        (["log.csv"], "TOML"),
        (["walk.toml", "--gap", "-1"], "--gap"),
        (["walk.toml", "--time-limit", "nan"], "--time-limit"),
        (["walk.toml", "--at-least", "-inf"], "finite"),
        (["walk.toml", "--method", "guess"], "guess"),
        (["walk.toml", "--report", "nowhere/report.html"], "folder"),
        (["walk.toml", "--report", "./walk.vbc"], "own file"),
    ],
)
def test_bad_input_leaves_an_earlier_certificate(tmp_path, words, naming):
    written(tmp_path, WALK)
    (tmp_path / "walk.vbc").write_text("earlier")
    assert run("certify", *words).is_refusal(naming)
    assert (tmp_path / "walk.vbc").read_text() == "earlier"


@pytest.mark.parametrize("option", ["-o", "--report"])
@pytest.mark.parametrize("victim", ["walk.toml", "log.csv", "link", "table.txt", "policy.onnx", "."])
def test_no_output_replaces_an_input(tmp_path, monkeypatch, option, victim):
    monkeypatch.setattr("verified_bounds.api.certify.certify", None)  # refused before solving
    network = 'networks = { n = { file = "policy.onnx", inputs = ["x", "x"] } }\n'
    written(tmp_path, LOGGED + network + 'tables = { t = { file = "table.txt" } }')
    (tmp_path / "table.txt").write_text("a\n1\n")
    (tmp_path / "policy.onnx").write_bytes(vb.example_path("lane").with_name("policy.onnx").read_bytes())
    (tmp_path / "link").symlink_to("log.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert run("certify", "walk.toml", option, victim).is_refusal(f"cannot write {victim}")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_file_comes_before_an_example_of_its_name(tmp_path):
    (tmp_path / "tank").write_text(WALK)
    assert run("certify", "tank", "--json").json["lower"] < 0
