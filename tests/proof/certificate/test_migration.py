"""Certificates of version 1 whose claims must be restated."""

from fractions import Fraction
from pathlib import Path

import pytest
from drivers.audited import claiming, description_of

import verified_bounds as vb
from verified_bounds.api.opening import read_certificate

FOLDER = Path(__file__).parents[2] / "fixtures/version-1/restated"


@pytest.mark.parametrize("exact", [False, True])
def test_regimes_by_state_give_the_bound_of_the_wider_boxes(exact):
    path = FOLDER / "state-regimes.vbc"
    checked = vb.check(path, exact=exact)
    afresh = vb.certify(read_certificate(path).knowledge.problem, excursions=1, side="lower", gap=1e-3)
    assert checked.valid and (checked.probability, checked.confidence) == (0.972, 0.99)
    assert checked.lower <= afresh.worst["return"] < Fraction(description_of(path)["claims"][0]["bound"])
    assert checked.lower == pytest.approx(afresh.lower, rel=0.01)
    assert "version 1" in checked.assumptions[-1]


@pytest.mark.parametrize("exact", [False, True])
def test_too_many_excluded_outcomes_leave_the_sure_bound(exact):
    checked = vb.check(FOLDER / "excluded-outcomes.vbc", exact=exact)
    assert checked.valid and (checked.lower, checked.probability, checked.confidence) == (-5.1875, 1, 1)
    assert checked.expected_lower is None


@pytest.mark.parametrize("exact", [False, True])
def test_a_bolder_claim_gains_nothing(tmp_path, exact):
    path = FOLDER / "state-regimes.vbc"
    bold = claiming(path, tmp_path / "bold.vbc", bound=-1)
    assert vb.check(bold, exact=exact).lower == vb.check(path, exact=exact).lower
    assert not vb.check(path, at_least="-3.19", probability=0.97, exact=exact).valid


def test_a_disturbance_that_the_last_step_lost_counts_again():
    """0.1.0 accepts its bound of 0, with probability 1."""
    checked = vb.check(FOLDER / "last-step.vbc")
    assert checked.valid and (checked.lower, checked.probability) == (-100, 1)


@pytest.mark.parametrize("method", ["cells", "tubes"])
def test_ends_that_only_the_policy_makes_equal_had_no_position(method):
    checked = vb.check(FOLDER / f"ends-meet-{method}.vbc")
    assert checked.valid and checked.lower is not None
