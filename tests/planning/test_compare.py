from fractions import Fraction

import pytest
from cases.logged_problems import problem_of

import verified_bounds as vb


def paying(low, high, alpha=None, horizon=2):
    """Each step pays between `low` and `high`: surely, or with probability `alpha`."""
    return problem_of(f"""
    horizon = {horizon}
    reward = "next.x"
    start.x = 0
    policy = {{ low = {low}, high = {high} }}
    [[expert]]
    name = "pay"
    next.x = ["low", "high"]
    {"" if alpha is None else f"alpha = {alpha}"}
    """)


def relations(comparison):
    return {(pair.first, pair.second): pair.relation for pair in comparison.pairs}


def test_each_pair_gets_the_strongest_relation_that_holds():
    found = vb.compare({"wild": paying(0, 9), "poor": paying(1, 2), "good": paying(3, 4)})
    assert [(p.name, p.lower, p.upper) for p in found.policies] == [
        ("good", 6, 8),
        ("poor", 2, 4),
        ("wild", 0, 18),
    ]
    assert relations(found) == {
        ("good", "poor"): "beats",
        ("good", "wild"): "better_worst_case",
        ("poor", "wild"): "better_worst_case",
    }
    assert (found.best, found.best_worst_case, found.stopped, found.notes) == (None, "good", "settled", [])


def test_bounds_that_only_touch_do_not_beat():
    assert relations(vb.compare({"a": paying(1, 2), "b": paying(2, 3)})) == {("b", "a"): "better_worst_case"}


def test_equal_policies_tie():
    found = vb.compare([paying(0.1, 0.2), paying(0.1, 0.2)])
    assert relations(found) == {("problem (1)", "problem (2)"): "none"}
    assert (found.best, found.best_worst_case, found.stopped) == (None, None, "settled")


def test_chances_of_failure_add_up():
    (pair,) = vb.compare([paying(3, 4, alpha=0.9), paying(1, 2, alpha=0.8)]).pairs
    exact = Fraction("0.81") + Fraction("0.64") - 1
    assert (pair.relation, pair.sure, pair.confidence) == ("beats", False, 1)
    assert exact - 1e-9 < pair.probability <= exact


def test_bounds_too_unlikely_to_hold_together_do_not_beat():
    found = vb.compare([paying(3, 4, alpha=0.7), paying(1, 2, alpha=0.7)])
    assert (found.best, found.pairs[0].relation, found.pairs[0].sure) == (None, "better_worst_case", False)


def wavy(shift):
    return problem_of(f"""
    horizon = 3
    reward = "sin(5*x)*cos(3*x) + u"
    start.x = [0, 3]
    policy.u = {shift}
    next.x = "x + 0.3*sin(x)"
    """)


def test_it_refines_only_as_far_as_the_ranking_needs():
    def slack(comparison):
        return comparison.policies[0].worst - comparison.policies[0].lower

    far, near = vb.compare([wavy(50), wavy(0)]), vb.compare([wavy(0.002), wavy(0)])
    assert (far.pairs[0].relation, near.pairs[0].relation) == ("beats", "better_worst_case")
    assert near.pairs[0].first == "problem (1)"
    assert slack(far) > 0.006 > slack(near) >= 0


def test_a_run_that_no_one_function_allows_proves_nothing():
    """With g(0) = 0 and L = 1 the envelope allows a return of −2, but the true worst is −2/3."""
    text = """
    horizon = 2
    reward = "next.x - x if step == 1 else 0"
    start.x = 1
    lipschitz = { transition = 1, norm = "l2" }
    """
    logged = problem_of(text, {"x": [0.0], "next_x": [0.0]})
    found = vb.compare({"logged": logged, "steady": paying(-0.5, -0.5)})
    assert relations(found) == {("steady", "logged"): "none"}


def test_it_says_when_more_than_the_policy_differs():
    (note,) = vb.compare({"short": paying(1, 2), "long": paying(1, 2, horizon=9)}).notes
    assert "short and long differ in horizon" in note


def test_an_unbounded_policy_neither_beats_nor_is_beaten():
    unbounded = problem_of('horizon = 2\nreward = "next.x"\nstart.x = 0')
    found = vb.compare({"unknown": unbounded, "known": paying(1, 2)})
    assert (found.policies[1].lower, found.policies[1].upper) == (None, None)
    assert (relations(found), found.best) == ({("known", "unknown"): "none"}, None)


def test_bad_input_names_the_problem():
    undecided = problem_of('horizon = 2\nreward = "u"\nstart.x = 0\nnext.x = 0\nchoices.u = [1]')
    broken = problem_of('horizon = 2\nreward = "log(x)"\nstart.x = -1\nnext.x = "x"')
    for problems, words in [
        ([paying(1, 2)], "at least two"),
        (["a.toml", "b.toml"], "vb.load"),
        ({"a": paying(1, 2), "b": undecided}, r"b: \[policy\] has no formula"),
        ({"a": paying(1, 2), "b": broken}, "b: log is undefined"),
    ]:
        with pytest.raises(vb.InputError, match=words):
            vb.compare(problems)
