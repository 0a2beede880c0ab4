import itertools
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from cases.logged import lipschitz_problem

import verified_bounds as vb
from verified_bounds.api.stating import load
from verified_bounds.arithmetic.ops import Op
from verified_bounds.errors import InputError
from verified_bounds.knowledge.lipschitz.samples import lipschitz_rows
from verified_bounds.knowledge.lipschitz.source import (
    conflicts_of,
    lipschitz_ranges,
    refuse_contradictions,
)
from verified_bounds.model.evaluation.boxes import enclose_boxes
from verified_bounds.model.evaluation.exact import enclose


def test_around_scale_and_noise(tmp_path):
    rule = {"around": {"x": "2*x"}, "scale": {"x": 2, "u": 4}, "noise": 0.25, "transition": 0.5}
    problem = lipschitz_problem(tmp_path, [(1, 0, 5)], policy={"u": "0"}, **rule)
    # The residual is 3. At (3, 4) the distance is 2/2 + 4/4, so the radius is 2·0.5·2 + 2·0.25.
    assert np.ravel(lipschitz_rows(problem).envelope.bound([3, 4], [3, 4])).tolist() == [0.5, 5.5]
    assert all(problem.graph.reads(end) == {"x", "u"} for end in lipschitz_ranges(problem)["x"])
    assert lipschitz_rows(replace(problem, horizon=9)) is lipschitz_rows(problem)


def group_of(problem):
    graph = problem.graph
    (call,) = (
        node for node in graph.ancestors(lipschitz_ranges(problem)["x"]) if graph[node].op is Op.ENVELOPE
    )
    return graph[call].operands[-1]


@pytest.mark.parametrize(
    ("u", "v"),
    [
        ("0.1", "0"),
        ("0.1 if x > 0 else 0.3", "0 if x > 0 else 0.1"),
        ("0.1 * [1, 3, 2, -1][x % 4]", "[0, 1, 0, 0][x % 4] / 10"),
        ("0.1 * (x > 0) + 0.2 * (x > 1)", "0.1 - 0.1 * (x != 2)"),
        ("-0.1 * sign(x)", "0 * x"),
        ("clip(floor(x) / 10, -0.1, 0.3)", "0"),
        ("0.10000000000000000001", "0"),
        ("floor(x)", "0"),
        ("x / 10", "0"),
    ],
)
def test_a_discrete_action_is_matched_exactly_and_decided_in_doubles(tmp_path, u, v):
    logged = [("-0.1", 0), ("0.1", 0), ("0.3", 0), ("0.3", "0.1"), (1, 0), (2, 0)]
    rows = [(0, *action, 0) for action in logged]
    problem = lipschitz_problem(tmp_path, rows, policy={"u": u, "v": v}, discrete_actions=True)
    actions, group = [tuple(map(Fraction, action)) for action in logged], group_of(problem)
    for x in range(-3, 5):
        action = tuple(enclose(problem.graph, problem.policy[name], {"x": x})[0] for name in "uv")
        low, high, _ = enclose_boxes(problem.graph, [group], {"x": (x, x)})
        assert low.item() == high.item() == (actions.index(action) if action in actions else -1)


def test_a_range_of_logged_whole_actions_needs_no_split(tmp_path):
    rows = [(0, u, 0) for u in range(3)]
    problem = lipschitz_problem(tmp_path, rows, policy={"u": "floor(x)"}, discrete_actions=True)
    low, high, _ = enclose_boxes(problem.graph, [group_of(problem)], {"x": (0.5, 2.5)})
    assert (low.item(), high.item()) == (0, 2)


@pytest.mark.parametrize(
    ("norm", "rows"),
    [
        ("l2", [(0, 0, 0, 0, 0), ("0.3", "0.4", "0.5", "0.6", "0.8")]),
        ("l2", [(0, 0, 0, 0, 0), ("0.1", "0.1", 0, "-0.1", "0.1")]),
        ("l1", [(0, 0, 0, 0, 0), ("0.1", "0.2", "0.4", "0.6", "0.1")]),
        ("linf", [(0, 0, 0, 0, 0), ("0.1", "0.2", "0.1", "0.3", "0.3")]),
    ],
)
def test_a_tie_is_allowed_and_the_least_excess_is_not(tmp_path, norm, rows):
    keys = {"states": ("x", "y"), "policy": {"u": "0"}, "norm": norm}
    refuse_contradictions(lipschitz_problem(tmp_path, rows, **keys))
    beyond = [rows[0], (*rows[1][:-1], rows[1][-1] + "0" * 25 + "1")]
    with pytest.raises(InputError, match=r"log.csv, row 2 and log.csv, row 3 contradict"):
        refuse_contradictions(lipschitz_problem(tmp_path, beyond, **keys))


def test_the_refusal_gives_both_remedies(tmp_path):
    problem = lipschitz_problem(tmp_path, [(0, 0), ("0.1", "0.3"), (5, 1), (7, 4)])
    with pytest.raises(
        InputError, match=r"`transition` must be at least 3, or `noise` must be at least 0\.5\."
    ):
        refuse_contradictions(problem)


def test_rows_with_different_discrete_actions_are_not_compared(tmp_path):
    rows, policy = [(0, "0.1", 0), (0, "0.10000000000000000001", 9)], {"u": "0.1"}
    refuse_contradictions(lipschitz_problem(tmp_path, rows, policy=policy, discrete_actions=True))
    with pytest.raises(InputError, match="no constant fits"):
        refuse_contradictions(
            lipschitz_problem(tmp_path, [*rows, (0, "0.10", 1)], policy=policy, discrete_actions=True)
        )


@pytest.mark.parametrize(("norm", "order"), [("l1", 1), ("l2", 2), ("linf", np.inf)])
def test_the_least_constant_and_noise_match_a_scan_of_all_pairs(tmp_path, norm, order):
    draw = np.random.default_rng(3)
    points = draw.uniform(-1, 1, (300, 3)).round(3)
    outcomes = (np.sin(3 * points[:, :2]) + points[:, 2:] + draw.uniform(-0.05, 0.05, (300, 2))).round(3)
    rows = np.hstack([points, outcomes]).tolist()
    problem = lipschitz_problem(tmp_path, rows, ("x", "y"), {"u": "0"}, norm=norm, noise=0.02)
    a, b = np.array(list(itertools.combinations(range(300), 2))).T
    distance = (
        np.linalg.norm((points[a] - points[b])[:, :2], order, axis=1) + abs(points[a] - points[b])[:, 2]
    )

    def ratio(noise):
        gaps = np.maximum(abs(outcomes[a] - outcomes[b]) - 2 * noise, 0)
        return (np.linalg.norm(gaps, order, axis=1) / distance).max()

    assert conflicts_of(problem).least_constant == pytest.approx(ratio(0.02), rel=1e-9)
    assert ratio(conflicts_of(problem).least_noise) == pytest.approx(1, rel=1e-9)


def test_what_inspect_finds_in_a_long_log_is_refused():
    """The budget of a search at the stated constant misses this pair; the climb to the least constant finds it."""
    draw = np.random.default_rng(2)
    points = draw.uniform(-1, 1, (50_000, 4))
    mixing = np.linalg.qr(draw.normal(size=(4, 4)))[0] * np.linspace(0.3, 1, 4)
    outcomes = np.sin(points @ mixing) + draw.uniform(-0.02, 0.02, points.shape)
    data = dict(zip([*"abcd", *(f"next_{x}" for x in "abcd")], [*points.T, *outcomes.T], strict=True))
    rule = {"transition": "0.976", "norm": "l2", "noise": 0.02}
    problem = vb.Problem(horizon=2, start=dict.fromkeys("abcd", 0), reward="a", data=data, lipschitz=rule)
    found = vb.inspect(problem)
    assert found.lipschitz.least_transition > 0.976
    assert "must be at least 0.976333" in found.contradictions[0]
    with pytest.raises(InputError, match="contradict"):
        vb.certify(problem)


def test_one_bad_row_among_many_ties_is_found(tmp_path):
    rows = [[Decimal(i) / 100, Decimal(j) / 100] * 2 for i in range(150) for j in range(150)]
    refuse_contradictions(lipschitz_problem(tmp_path, rows, ("x", "y")))
    rows[12_345][3] += Decimal("1e-9")
    with pytest.raises(InputError, match="row 12347"):
        refuse_contradictions(lipschitz_problem(tmp_path, rows, ("x", "y")))


@pytest.mark.parametrize(
    ("rows", "around", "message"),
    [
        ([(1, 1), (0, 1)], "1/x", r"row 3: .*around\.x"),
        ([(1, 1)], "step", "needs `step`"),
        ([("1e400", 1)], "0", "too large"),
    ],
)
def test_rows_that_give_no_residual_are_refused(tmp_path, rows, around, message):
    with pytest.raises(InputError, match=message):
        refuse_contradictions(lipschitz_problem(tmp_path, rows, around={"x": around}))


def test_a_real_heater_needs_its_noise(shared):
    problem = load(shared / "problems/tclab.toml")
    refuse_contradictions(problem)
    with pytest.raises(InputError, match=r"`noise` must be at least 0\.472\."):
        refuse_contradictions(
            replace(problem, lipschitz=replace(problem.lipschitz, noise={"temperature": Fraction("0.471")}))
        )
