import pytest
from cases.random_hints import objective_of

import verified_bounds as vb
from verified_bounds.search.runs import witness
from verified_bounds.search.runs.worst_run import RunFinder


@pytest.mark.parametrize(
    ("halted", "goal", "is_replayed"), [(False, None, True), (True, None, False), (True, 9.0, True)]
)
def test_past_a_limit_a_costly_flow_is_replayed_only_to_refute(monkeypatch, halted, goal, is_replayed):
    monkeypatch.setattr(witness, "_FLOW_REPLAY", 1e12)
    objective = objective_of(vb.Problem(period=1, horizon=2, start={"x": 1}, rate={"x": "-x"}, reward="x"))
    (finder := RunFinder(objective)).sample(4)
    if halted:
        objective.watch.halt("time")
        objective.watch.resume()
    witnesses = witness.Witnesses(finder, goal)
    run = witnesses.describe(witnesses.best())
    assert run["confirmed"] == is_replayed and run["return"] == pytest.approx(1.36788, abs=1e-4)
