"""The note on a loose or missing bound names its cause."""

import verified_bounds as vb


def note_on(**keys):
    result = vb.certify(vb.Problem(**keys), side="lower", time_limit=2, method="tubes")
    assert result.lower is None
    return result.notes[0]


def test_ranges_that_blow_up_are_not_put_down_to_a_missing_guard():
    # The logistic map keeps x within [0, 1], so no run comes near the root's edge.
    note = note_on(
        horizon=200,
        start={"x": (0.3, 0.4)},
        disturbance={"r": (3.7, 3.8)},
        next={"x": "r*x - r*x*x"},
        reward="sqrt(x + 5)",
    )
    assert "ranges grow" in note and "Guard" not in note


def test_an_edge_that_runs_touch_asks_for_a_guard():
    note = note_on(horizon=3, start={"x": ("0.1", 1)}, next={"x": "x"}, reward="sqrt(x - 0.1)")
    assert "sqrt" in note and "Guard" in note


def test_without_disturbances_none_are_blamed():
    problem = vb.Problem(horizon=3, start={"x": (0.1, 1)}, next={"x": "x"}, reward="sqrt(x - 0.1)")
    (note,) = vb.certify(problem, side="lower").notes
    assert "rounding" in note and "disturbances" not in note


def test_a_method_that_does_not_suit_is_named_as_the_cause():
    problem = vb.Problem(
        horizon=3, start={"x": 0}, disturbance={"w": (0, 1)}, next={"x": "x + w"}, reward="x"
    )
    (note,) = vb.certify(problem, side="lower", method="states").notes
    assert "--method" in note


def test_a_threshold_at_the_worst_return_is_put_down_to_rounding():
    problem = vb.Problem(horizon=3, start={"x": (0, 1)}, next={"x": "x"}, reward="x + 0.1")
    result = vb.certify(problem, at_least="0.3")
    assert result.verdict == "undecided" and "rounding" in result.notes[0]
