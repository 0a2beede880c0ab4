import json
import pickle
import tracemalloc
from collections import Counter

import pytest
from drivers.commands import DRIFT, LOGGED, UNBOUNDED, WALK, written

import verified_bounds as vb
from verified_bounds.advice import sampling
from verified_bounds.search.runs import listing, traces


def simulated(folder, text, **options):
    return vb.simulate(vb.load(written(folder, text)), **options)


def test_runs_follow_the_model_and_the_seed(tmp_path):
    simulation = simulated(tmp_path, WALK, runs=20)
    assert len(set(simulation.returns)) == 20
    for run in simulation.runs:
        x, w = [step["x"] for step in run["states"]], [step["w"] for step in run["disturbances"]]
        assert 0 <= x[0] <= 1 and all(0 <= value <= 0.1 for value in w)
        assert x[1:] == pytest.approx([x[0] + w[0], x[1] + w[1]])
        assert run["return"] == pytest.approx(-sum(x))
    assert (
        simulated(tmp_path, WALK, runs=20).runs
        == simulation.runs
        != simulated(tmp_path, WALK, runs=20, seed=1).runs
    )


ENDING = """
horizon = 40
reward = "-x*u + p"
terminal = "x > 1.5"
assume = "x > 0.6"
discount = 0.9
start = { x = [0, 1], y = 0 }
parameter = { p = [0, 1] }
disturbance = { w = [0, 0.05] }
policy = { u = "step - y" }
next = { x = "x + w", y = ["x", "x + 1"] }
"""


def test_runs_kept_as_arrays_and_made_in_parts_are_the_same(tmp_path, monkeypatch):
    listed = simulated(tmp_path, ENDING, runs=6)
    assert len({len(run["rewards"]) for run in listed.runs}) > 1
    monkeypatch.setattr(sampling, "_MOST_IN_LISTS", 0)
    monkeypatch.setattr(listing, "_VALUES_AT_ONCE", 20)
    for module in (sampling, traces):
        monkeypatch.setattr(module, "VALUES_AT_ONCE", 100)
    monkeypatch.setattr(traces, "_LISTED_STEPS", min(len(run["rewards"]) for run in listed.runs))
    lean = simulated(tmp_path, ENDING, runs=6)
    assert type(listed.runs) is list and type(lean.runs) is not list
    assert lean == listed == pickle.loads(pickle.dumps(lean))
    assert lean.runs[-1]["states"][1::2] == listed.runs[-1]["states"][1::2]
    texts = {json.dumps(each.to_json()) for each in (lean, listed)}
    assert texts == {"".join(lean.json_pieces())} == {"".join(listed.json_pieces())}


def test_a_run_has_the_keys_of_a_worst_run(tmp_path):
    problem = vb.load(written(tmp_path, WALK))
    assert list(vb.simulate(problem).runs[0]) == list(vb.certify(problem).worst)


@pytest.mark.parametrize(("horizon", "runs"), [(200_000, 2), (2, 200_000)])
def test_a_value_takes_little_more_than_its_eight_bytes(tmp_path, horizon, runs):
    simulated(tmp_path, WALK)
    tracemalloc.start()
    simulation = simulated(tmp_path, WALK.replace("horizon = 3", f"horizon = {horizon}"), runs=runs)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert len(simulation.runs[-1]["states"]) == horizon and held < 20 * 3 * horizon * runs


def test_whole_values_are_equally_likely(tmp_path):
    text = 'horizon = 1\nreward = "n"\ninteger = ["n"]\nstart = { n = [0, 2] }\nnext = { n = "n" }'
    counts = Counter(simulated(tmp_path, text, runs=1500).returns)
    assert set(counts) == {0, 1, 2} and max(counts.values()) < 580


def test_runs_keep_to_assume_and_to_the_likely_sets(tmp_path):
    assert all(run["start"]["x"] > 0.9 for run in simulated(tmp_path, 'assume = "x > 0.9"' + WALK).runs)
    assert min(simulated(tmp_path, DRIFT, runs=200).returns) >= -55
    none = simulated(tmp_path, 'assume = "x*x == 0.3"' + WALK)
    assert not none.runs and "assume" in none.notes[0]


def test_a_faulty_model_is_shown_up(tmp_path):
    with pytest.raises(vb.InputError, match="undefined at step"):
        simulated(tmp_path, WALK.replace('"-x"', '"sqrt(x - 0.5)"'))
    assert "nothing bounds next.x" in simulated(tmp_path, UNBOUNDED).notes[-1]


def test_inspect_needs_no_policy(tmp_path):
    inspection = vb.inspect(vb.load(written(tmp_path, LOGGED + "choices = { u = [0, 1] }")))
    assert inspection.inputs[0].used == 2 and inspection.more_data == []


@pytest.mark.parametrize("function", ["simulate", "inspect"])
def test_a_path_is_not_a_problem(function):
    with pytest.raises(vb.InputError, match=r"vb\.load"):
        getattr(vb, function)("walk.toml")
