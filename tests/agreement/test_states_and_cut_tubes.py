"""Counted states, cut tubes and traced neurons: the auditor proves what the product does, and nothing false."""

from fractions import Fraction

import pytest
from cases.random_hints import random_cut_tubes, random_states
from cases.random_problems import cases, examples, randoms
from drivers.audited import assert_both_accept, claiming, save_claim
from hypothesis import given
from hypothesis import strategies as st
from oracles.exact_formulas import ends

import verified_bounds as vb
from verified_bounds.auditor import audit
from verified_bounds.claims.scope import SIGNS, Runs

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
HAIR = Fraction(1, 10**40)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("audit") / "proof.vbc"


def assert_agreement(path, case, rng, hints):
    side, runs = rng.choice(list(SIGNS)), case.runs(rng, 6, 0)
    save_claim(path, case.load(), Runs(side), lambda objective: [hints(rng, objective, runs)])
    assert_both_accept(path)
    totals = [Fraction(end) for run in runs for end in ends(run.total)]
    past = min(totals[1::2]) + HAIR if side == "lower" else max(totals[::2]) - HAIR
    assert not audit(claiming(path, path, bound=past))["valid"]


@examples(20)
@given(cases(finite=True), randoms())
def test_states_with_any_hints(path, case, rng):
    assert_agreement(path, case, rng, random_states)


@examples(6)
@given(st.one_of(cases(), cases(deep=True)), randoms())
def test_cut_tubes_with_any_hints(path, case, rng):
    assert_agreement(path, case, rng, random_cut_tubes)


@examples(8)
@given(cases(finite=True, likely=True))
def test_counted_excursions_and_means(path, case):
    vb.certify(case.load(), method="states", excursions=1, time_limit=0.05).proof.save(path)
    assert_both_accept(path)
