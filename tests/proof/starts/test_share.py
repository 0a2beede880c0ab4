"""The share and the boxes are of the starts that `assume` allows."""

import itertools
import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from cases.logged_problems import problem_of
from cases.random_hints import objective_of
from cases.random_problems import examples, randoms
from drivers.audited import assert_both_accept, claiming, save_claim
from drivers.certified import certified
from hypothesis import given

import verified_bounds as vb
from verified_bounds.auditor import audit
from verified_bounds.claims.scope import Runs
from verified_bounds.proof.partition import LEAF, Partition
from verified_bounds.proof.starts.paving import Paver
from verified_bounds.proof.tubes.propagation import TubeHints
from verified_bounds.report.start_map import start_map

VERSION_1 = Path(__file__).parents[2] / "fixtures/version-1/assumed-share.vbc"


def paying_x(assume, more="", **sides):
    """The return is −x."""
    sides = sides or {"x": "[0, 1]", "y": "[0, 1]"}
    lines = "".join(f'start.{name} = {ends}\nnext.{name} = "{name}"\n' for name, ends in sides.items())
    return problem_of(f'horizon = 1\nreward = "-x"\nassume = "{assume}"\n{more}\n{lines}')


def corners(box):
    return (dict(zip(box, map(Fraction, ends), strict=True)) for ends in itertools.product(*box.values()))


@pytest.mark.parametrize(
    ("assume", "most", "truth"),
    [
        ("x >= 0.99", "0.1", 0),
        ("x >= 0.99", "0.9925", Fraction(1, 4)),
        ("x <= 1e-9", "2.5e-10", Fraction(1, 4)),
        ("x + y >= 1", "0.5", Fraction(1, 4)),
        ("x*x + y*y <= 1", "0.5", 1 / 3 + 3**0.5 / (2 * math.pi)),
        ("x <= 0.1 or x >= 0.7", "0.5", Fraction(1, 4)),
        ("x > 0.5 and y > 0.3", "0.6", Fraction(1, 5)),
        ("x <= 0.2", "0.5", 1),
    ],
)
def test_the_share_is_of_the_allowed_starts(assume, most, truth):
    result = certified(paying_x(assume), at_least=f"-{most}")
    assert result.share <= truth
    assert result.share >= truth - 0.004
    holds = compile(assume.replace("0.99", "Fraction(99, 100)"), "assume", "eval")
    for corner in (corner for box in result.boxes for corner in corners(box)):
        assert eval(holds, {"Fraction": Fraction}, corner) and corner["x"] <= Fraction(most)
    assert bool(result.boxes) == (truth > 0)


@pytest.mark.parametrize("sides", [3, 6])
def test_the_share_of_a_simplex_is_tight_in_many_dimensions(tmp_path, sides):
    names = "xabcde"[:sides]
    problem = paying_x(f"not ({' + '.join(names)} > 1)", **dict.fromkeys(names, "[0, 1]"))
    halves = Partition(np.array([0, LEAF, LEAF]), np.array([0.25, 0, 0]))
    path, truth = tmp_path / "a.vbc", 1 - Fraction(3, 4) ** sides
    claim = save_claim(path, problem, Runs("lower"), lambda _: [TubeHints(halves, 4, 4)], Fraction("-0.26"))
    assert claim.share <= truth and assert_both_accept(path)["valid"]
    assert claim.share > truth - 1e-6
    assert not audit(claiming(path, path, share=truth + Fraction(1, 10**30)))["valid"]


@examples(40)
@given(randoms())
def test_no_fraction_of_a_box_is_overstated(rng):
    """Against the exact area under a parabola that is steep, flat or straight."""
    bend, slope = (Fraction(rng.randint(0, 4), 10 ** rng.randint(0, 4)) for _ in range(2))
    objective = objective_of(paying_x(f"y <= {bend}*x*x + {slope}*x + 1", x="[0, 1]", y="[0, 10]"))
    left, right = sorted(rng.random() for _ in range(2))
    ((least, most),) = Paver(objective).test(np.array([[[left, 0], [right, 10]]]), measured=True)[0]
    a, b = Fraction(left), Fraction(right)
    assert least <= (bend * (a * a + a * b + b * b) / 3 + slope * (a + b) / 2 + 1) / 10 <= most


@examples(2)
@given(randoms())
def test_the_auditor_reaches_the_share_under_a_curved_edge(tmp_path_factory, rng):
    problem = paying_x(f"x*x + y <= 0.{rng.randint(60, 99)}", x="[0.1, 1.1]", y="[0, 1]")
    halves = Partition(np.array([0, LEAF, LEAF]), np.array([rng.uniform(0.2, 0.5), 0, 0]))
    path = tmp_path_factory.mktemp("curved") / "a.vbc"
    save_claim(path, problem, Runs("lower"), lambda _: [TubeHints(halves, 4, 4)], Fraction("-0.6"))
    assert 0 < assert_both_accept(path)["share"] < 1


def test_the_auditor_confirms_a_share_and_rejects_one_that_counts_excluded_starts(tmp_path):
    result = vb.certify(paying_x("x >= 0.3"), at_least=-0.65)
    result.save(path := tmp_path / "a.vbc")
    assert assert_both_accept(path)["share"] == result.share > 0.49
    assert vb.check(path, exact=True).boxes == result.boxes and len(result.boxes) == 1
    false = claiming(path, path, share=Fraction(1, 2) + Fraction(1, 10**12))
    assert "share" in vb.check(false).reason and "share" in audit(false)["reason"]


@pytest.mark.parametrize(("most", "share"), [(2, 1), (0.5, 0)])
def test_a_set_without_volume_has_all_or_nothing(most, share):
    result = certified(paying_x("x == y"), at_least=-most)
    assert (result.share, result.boxes) == (share, []) and "all or nothing" in result.notes[-1]


def test_whole_values_and_finite_sets_are_counted():
    problem = paying_x("x != 1 and x + y > 0", 'integer = ["x"]', x="[0, 4]", y="{ values = [-2.5, 0.5] }")
    result = certified(problem, at_least=-3)
    assert Fraction(2, 3) - 1e-9 < result.share <= Fraction(2, 3)
    starts = {(x, box["y"][0]) for box in result.boxes for x in range(int(box["x"][0]), int(box["x"][1]) + 1)}
    assert starts == {(0, 0.5), (2, 0.5), (3, 0.5), (3, -2.5)}


@pytest.mark.parametrize("axis", [0, 1])
def test_a_start_in_two_leaves_counts_once(tmp_path, axis):
    # Of x = 1, 2 and 3 only the first passes. The inner cut is on that value, or along the point y.
    problem = paying_x("x >= 1", 'integer = ["x"]', x="[0, 3]", y="1")
    tree = Partition(np.array([0, axis, LEAF, LEAF, LEAF]), np.array([1.5, 1, 0, 0, 0]))
    path = tmp_path / "a.vbc"
    claim = save_claim(path, problem, Runs("lower"), lambda _: [TubeHints(tree, 4, 4)], Fraction(-1))
    assert claim.share <= Fraction(1, 3)
    assert not audit(claiming(path, path, share=0.34))["valid"]


@pytest.mark.parametrize("exact", [False, True])
def test_a_share_of_version_1_is_measured_again(exact):
    checked = vb.check(VERSION_1, exact=exact)  # it says 0.636, for x ≤ 0.6 where x + y ≥ 1
    assert checked.valid and checked.share <= Fraction(9, 25)
    assert checked.share > 0.25


def test_the_map_has_no_bound_on_excluded_starts():
    found = start_map(vb.certify(paying_x("x >= 0.5", x="[0, 1]"), at_least=-2))
    assert np.isnan(found.bounds[:290]).all() and np.isfinite(found.bounds[300:]).all()
