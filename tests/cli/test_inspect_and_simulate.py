from drivers.commands import LOGGED, UNBOUNDED, WALK, run, written


def test_inspect_reads_the_log_and_solves_nothing(tmp_path):
    ran = run("inspect", "battery")
    assert ran.status == 0 and not list(tmp_path.iterdir())
    assert "3,568 steps used, 1 excluded" in ran.text and "More data would help most" in ran.text
    assert len(run("inspect", "battery", "--json").json["noise"]) == 4


def test_inspect_lists_a_contradiction(tmp_path):
    ran = run("inspect", written(tmp_path, LOGGED.replace("x + 1", "x + 0.1")))
    assert ran.status == 1 and "log.csv, row 2" in ran.text


def test_simulate_shows_runs_and_claims_nothing(tmp_path):
    problem = written(tmp_path, WALK)
    ran = run("simulate", problem, "--runs", 3)
    assert ran.status == 0 and "step x w reward" in ran.text and "Samples prove nothing" in ran.text
    assert len(run("simulate", problem, "--runs", 3, "--json").json["runs"]) == 3
    assert run("simulate", problem, "--runs", 10**12).is_refusal("--runs")


def test_simulate_fails_if_no_run_can_be_completed(tmp_path):
    ran = run("simulate", written(tmp_path, UNBOUNDED.replace("x < 0.5", "step < 1").replace("= 3", "= 4")))
    assert ran.status == 1 and "nothing bounds next.x" in ran.text
