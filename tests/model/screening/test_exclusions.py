from fractions import Fraction

import numpy as np
import pytest
from cases.logged_problems import SURE, WALK, noise

import verified_bounds as vb
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.knowledge.statistics.binomial import largest_rank
from verified_bounds.model.stored.problem_data import problem_from_data, problem_to_data

ROWS = 2000
NOISES = np.random.default_rng(5).normal(size=ROWS).round(6)
PAIRED = '{ x = "x", next.x = "after" }'


@pytest.fixture
def excluding(tmp_path):
    def load(when, entries=None, columns=PAIRED, **table):
        table = {"x": np.zeros(ROWS), "after": NOISES, "run": np.arange(ROWS) // 5} | table
        rows = [",".join(table), *(",".join(map(str, row)) for row in zip(*table.values(), strict=False))]
        (tmp_path / "log.csv").write_text("\n".join(rows))
        data = f'[data]\nfiles = "log.csv"\nepisode = "run"\ncolumns = {columns}\n'
        rule = f'exclude = [{{ when = "{when}", why = "fault" }}]\n'
        (tmp_path / "p.toml").write_text(WALK + data + rule + (entries or noise()))
        return vb.load(tmp_path / "p.toml")

    return load


def regimes(problem):
    return Knowledge(problem).evidence.learned[0].regimes


@pytest.mark.parametrize(
    ("when", "columns"),
    [
        ("next.x > 2.3", PAIRED),
        ("After > 2.3", PAIRED),
        ("next.x - x > 2.3 or x > 7", PAIRED),
        ("change > 2.3", '{ x = "x", next.x = { formula = "x + change" } }'),
        ("change > 2.3", PAIRED),
        ("crashed == 1", PAIRED),
    ],
)
def test_rows_excluded_by_their_outcome_count_as_outside(excluding, when, columns):
    problem = excluding(when, columns=columns, change=NOISES, crashed=1 * (NOISES > 2.3))
    lost, kept = (NOISES > 2.3).sum(), np.sort(NOISES[NOISES <= 2.3])
    rank = largest_rank(len(kept), 2, Fraction(9, 10), Fraction(1, 100), True) - lost
    for read in (problem, problem_from_data(*problem_to_data(problem))):
        [regime] = regimes(read).values()
        assert (regime.outside, regime.rank) == (lost, rank)
        assert regime.box["x"] == pytest.approx((kept[rank - 1], kept[-rank]), abs=1e-12)
    assert f"counts as outside the box: {lost} rows" in " ".join(Knowledge(problem).assumptions)


def test_too_many_are_refused_with_the_remedy(excluding):
    with pytest.raises(vb.InputError, match=r"excluded by outcome .* sure \[\[expert\]\] range"):
        Knowledge(excluding("next.x > 1"))


@pytest.mark.parametrize("when", ["next.x > 50", "broken == 1"])
def test_a_sure_range_shows_them_impossible(excluding, when):
    broken = np.arange(ROWS) % 9 == 0
    problem = excluding(when, noise() + SURE, after=np.where(broken, 999, NOISES), broken=1 * broken)
    assert regimes(problem)[()].outside == 0 and regimes(problem)[()].box


def test_a_wrong_state_spoils_two_transitions_at_no_cost(excluding):
    levels = np.where(np.arange(ROWS) % 50 == 2, 999, NOISES)
    entries = noise().replace('"x"', "0") + '[[expert]]\nname = "sure"\nnext.x = [-50, 50]\n'
    problem = excluding("x > 50 or next.x > 50", entries, '{ x = "x" }', x=levels)
    assert problem.log.exclusions[0].count == 80 and regimes(problem)[()].outside == 0


@pytest.mark.parametrize(
    ("when", "adaptive"), [("run < 40", False), ("service == 1", False), ("x > 0", True)]
)
def test_rows_excluded_for_what_was_known_beforehand_cost_only_their_number(excluding, when, adaptive):
    first = 1 * (np.arange(ROWS) < 200)
    problem = excluding(when, x=first, after=first + NOISES, service=first)
    [regime] = regimes(problem).values()
    assert regime.rank == largest_rank(1800, 2, Fraction(9, 10), Fraction(1, 100), adaptive)


def test_rows_that_cannot_be_read_may_still_be_excluded(excluding):
    missing = np.arange(ROWS) % 7 == 0
    problem = excluding("missing == 1", after=np.where(missing, "", NOISES.astype(str)), missing=1 * missing)
    assert regimes(problem)[()].outside == 0


def test_they_count_only_in_their_own_regime(excluding):
    states = np.arange(ROWS) % 2
    problem = excluding("next.x > 3.3", noise('by = "floor(x)"'), x=states, after=states + NOISES)
    assert [regime.outside for regime in regimes(problem).values()] == [
        (x + NOISES[x::2] > 3.3).sum() for x in (0, 1)
    ]


def test_an_episode_is_outside_if_a_state_on_its_way_excludes_it(excluding):
    walks = np.cumsum(np.c_[np.zeros(300), NOISES[:1500].reshape(300, 5)], axis=1).round(6)
    table = {"x": walks.ravel(), "run": np.arange(1800) // 6}
    problem = excluding("x > 5", noise('independent = "episodes"'), '{ x = "x" }', **table)
    assert regimes(problem)[()].outside == (walks[:, :5] > 5).any(axis=1).sum() > 0


def test_a_linear_mean_is_not_learned_from_a_log_cut_by_outcome(excluding):
    with pytest.raises(vb.InputError, match="excluded by outcome"):
        Knowledge(excluding("next.x > 1", noise("features = [1]\nweight_limit = 1\nsigma = 1")))


def test_a_soft_expert_gets_no_support_from_them(excluding):
    expert = '[[expert]]\nname = "usually"\nalpha = 0.9\nnext.x = [-1, 1]\n'
    [found] = vb.inspect(excluding("abs(next.x) > 1", expert)).experts
    assert (found.rows, found.outside) == (ROWS, (abs(NOISES) > 1).sum())
    assert found.supported_alpha < 0.6827
