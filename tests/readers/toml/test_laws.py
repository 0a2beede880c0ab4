import math
from fractions import Fraction

import numpy as np
import pytest
from cases.law_cases import LAWS, STEPS, walk
from cases.logged_problems import noise, problem_of, steps

import verified_bounds as vb
from verified_bounds.errors import UnreadableCertificate
from verified_bounds.model.rows import range_of
from verified_bounds.model.stored.difference import first_difference
from verified_bounds.model.stored.problem_data import problem_from_data, problem_to_data

NORMAL = 'law = "normal", mean = 0, sd = 1'
COIN = "values = [0, 1], probabilities = "


def loaded(folder, text):
    (folder / "p.toml").write_text(text)
    return vb.load(folder / "p.toml")


@pytest.mark.parametrize("law", LAWS)
def test_a_law_survives_saving_printing_and_storing(tmp_path, law):
    problem = loaded(tmp_path, walk(law))
    problem.save(tmp_path / "saved.toml")
    stored = problem_from_data(*problem_to_data(problem))
    for copy in (vb.load(tmp_path / "saved.toml"), problem_of(str(problem)), stored):
        assert first_difference(problem, copy) is None
    assert first_difference(problem, problem_of(walk(NORMAL))) is not None


def test_saving_keeps_the_order_of_variables(tmp_path):
    problem = loaded(tmp_path, walk(NORMAL) + "v = [0, 1]\nu = { values = [1, 2] }\nt = 3")
    problem.save(tmp_path / "saved.toml")
    assert [variable.name for variable in vb.load(tmp_path / "saved.toml").disturbances] == list("wvut")


@pytest.mark.parametrize(
    ("law", "ends"),
    [
        (NORMAL, (-math.inf, math.inf)),
        (NORMAL + ", range = [1, inf]", (1, math.inf)),
        ('law = "gamma", shape = 2, shift = [1, 2], range = [-5, 5]', (1, 5)),
        ('law = "beta", a = 1, b = 2, shift = 1, scale = 2', (1, 3)),
        ('law = "binomial", n = 6, p = 0.5, range = [2, 10]', (2, 6)),
    ],
)
def test_the_range_is_cut_to_the_support(law, ends):
    problem = problem_of(walk(law))
    assert range_of(problem, problem.disturbances[0]) == ends


def test_repeated_values_are_merged():
    problem = problem_of(walk("values = [2, -1, 2, 7], probabilities = [0.25, 0.5, 0.25, 0]"))
    assert list(map(problem.graph.value, problem.disturbances[0].values)) == [-1, 2]
    assert {problem.graph.value(low) for low, _ in problem.laws["w"].probabilities} == {Fraction(1, 2)}


@pytest.mark.parametrize(
    ("law", "message"),
    [
        ('law = "normol", mean = 0, sd = 1', "did you mean `normal`"),
        ("law = 3", "expected text"),
        ("mean = 0, sd = 1", "give `law`"),
        ("range = [0, 1]", "a plain range is written"),
        ('law = "normal", mean = 0', "sd is missing"),
        (NORMAL + ", variance = 1", "unknown key `variance`"),
        ('law = "normal", mean = 0, sd = 0', "sd: must be above 0"),
        ('law = "normal", mean = 0, sd = [-1, 1]', "sd: must be above 0"),
        ('law = "normal", mean = 0, sd = [2, 1]', "reversed"),
        ('law = "normal", mean = nan, sd = 1', "not a finite number"),
        ('law = "normal", mean = 0, sd = "sqrt(-1)"', "undefined"),
        ('law = "normal", mean = "x", sd = 1', "must be constant"),
        ('law = "normal", mean = 1e200, sd = 1', "past the limit"),
        (NORMAL + ", range = [1, 0]", "range: the ends are reversed"),
        (NORMAL + ", range = [1, 1]", "a single value"),
        (NORMAL + ", range = 1", r"expected \[low, high\]"),
        (NORMAL + ', range = [0, "x"]', "must be constant"),
        ('law = "uniform"', "needs `range"),
        ('law = "triangular", mode = 2, range = [0, 1]', "must lie in the `range`"),
        ('law = "lognormal", mean = 1, sd = 1', "read in two ways"),
        ('law = "exponential", rate = 0', "rate: must be above 0"),
        ('law = "exponential", rate = 1, mean = 1', "a second time"),
        ('law = "exponential", mean = 1, range = [-2, -1]', "no value there"),
        ('law = "beta", a = 1, b = 1, scale = -1', "scale: must be above 0"),
        ('law = "binomial", n = 2.5, p = 0.5', "whole number"),
        ('law = "binomial", n = -2, p = 0.5', "n: must be above 0"),
        ('law = "binomial", n = 2, p = 50', "between 0 and 1"),
        ('law = "poisson", mean = 1e6', "a normal law is as good"),
        (COIN + "[0.6, 0.5]", "at least 1.1, so they cannot sum to 1"),
        (COIN + "[[0.1, 0.4], 0.5]", "at most 0.9, so they cannot sum to 1"),
        (COIN + "[0, 0]", "cannot sum to 1"),
        (COIN + "[-0.5, 1.5]", "between 0 and 1"),
        (COIN + "[[0.6, 0.4], 0.5]", r"written \[low, high\]"),
        (COIN + "[[0, 0.5, 1], 0.5]", "each entry is a formula"),
        (COIN + "[1]", "one entry for each"),
        (COIN + '["next.x", 0.5]', "may read only"),
        ("values = [], probabilities = []", "cannot sum to 1"),
        ("probabilities = [1]", "values is missing"),
        ("percentiles = { 10 = 5, 50 = 3 }", "out of order"),
        ("percentiles = { 10 = [5, 6], 50 = [0, 9], 90 = 4 }", "below percentile 10"),
        ("percentiles = { 10 = [5, 3] }", "reversed"),
        ("percentiles = { 100 = 5 }", "below 100"),
        ('percentiles = { 10 = 5, "10%" = 5 }', "given once"),
        ('percentiles = { 99.9 = 5, "99.9" = 6 }', "given twice"),
        ("percentiles = { median = 5 }", "not a percent"),
        ("percentiles = { 0.1 = 3, 0.5 = 4, 0.9 = 5 }", "the median is 50"),
        ("percentiles = { 50 = {} }", "expected a number"),
        ("percentiles = {}", "at least one"),
        ("percentiles = [1, 2]", "expected a table"),
        ("percentiles = { 50 = 5 }, range = [0, 1]", "outside the `range`"),
        ('percentiles = { 50 = "x" }, by = "x"', "must be constant"),
        ('percentiles = { 50 = 5 }, by = "step"', "goes only with"),
        ('learn = "rows"', "unknown value"),
        ('learn = "steps"', r"add it to \[data\] columns"),
    ],
)
def test_a_bad_law_is_refused_by_file_and_line(tmp_path, law, message):
    with pytest.raises(vb.InputError, match=rf"p\.toml, line 8: \[disturbance\] w.*{message}") as caught:
        loaded(tmp_path, walk(law))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("entry", "line"),
    [
        ('[disturbance.w]\nlaw = "normal"\nsd = 0\nmean = 0', 10),
        ('w.law = "normal"\nw.mean = 0\n"w" . sd = 0', 10),
        ('[disturbance.w]\nlaw = "normal"\nmean = 0', 8),
    ],
)
def test_the_line_is_found_in_any_layout(tmp_path, entry, line):
    with pytest.raises(vb.InputError, match=f"line {line}: "):
        loaded(tmp_path, STEPS + entry)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('integer = ["w"]\n' + walk(NORMAL), "is not whole"),
        ('assume = "k > 0"\n' + walk(NORMAL) + f"[parameter]\nk = {{ {NORMAL} }}", "has a law"),
        (walk(NORMAL) + f'[parameter]\nk = {{ {COIN}["x", "1 - x"] }}', "must be constant"),
        (walk(COIN + '["u", "1 - u"]') + '[policy]\nu = "w"', "cycle"),
    ],
)
def test_a_law_must_fit_the_rest_of_its_problem(text, message):
    with pytest.raises(vb.InputError, match=message):
        problem_of(text)


RANDOM = f"""horizon = 4
reward = "x"
start = {{ x = {{ {NORMAL} }}, y = 0 }}
parameter.k = {{ {NORMAL} }}
disturbance.w = {{ {NORMAL} }}
policy.u = "w"
next.y = "y + w"
"""
LOG = steps(np.arange(50), np.random.default_rng(0).normal(size=50))


@pytest.mark.parametrize(
    "stated",
    [
        'next.x = "x + w"\n',
        'next.x = ["x - k**2", "x + 9"]\n',
        'next.x = ["next.y - 9", "next.y + 9"]\n',
        '[[expert]]\nname = "e"\nnext.x = ["w - 9", "w + 9"]\n',
        '[[expert]]\nname = "e"\nwhen = "w > 0"\nnext.x = [-99, 99]\n',
    ],
)
def test_a_next_state_has_one_law(stated):
    with pytest.raises(vb.InputError, match=r"learns the law of `next.x`.*keep one"):
        problem_of(RANDOM + stated + noise(), LOG)


def test_a_noise_goes_with_a_random_start_and_policy_and_needs_no_alpha():
    problem = problem_of(RANDOM + 'next.x = ["x + u - 9", "x + u + 9"]\n' + noise(alpha=None), LOG)
    assert not problem_from_data(*problem_to_data(problem)).noises[0].has_box


@pytest.mark.parametrize(
    "laws",
    [
        [["v", {"Banded": {"percentiles": [["50", [0, 0]]], "learn": None, "by": None}}]],
        [["w", {"Banded": {"percentiles": [], "learn": "rows", "by": None}}]],
        [["w", {"Named": {"family": "cauchy", "constants": []}}]],
        [["w", {"Named": {"family": "normal", "constants": [["mean", [0, 0]], ["sd", [0, 0]]]}}]],
        [["w", {"Finite": {"probabilities": []}}]],
        [["w", {"Other": {}}]],
    ],
)
def test_a_damaged_stored_law_is_refused(laws):
    data, arrays = problem_to_data(problem_of(walk(NORMAL)))
    with pytest.raises(UnreadableCertificate):
        problem_from_data(data | {"laws": laws}, arrays)
