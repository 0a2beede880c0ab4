from fractions import Fraction

import numpy as np
import pytest
from cases.logged_problems import SURE, WALK, noise, problem_of, range_at, steps

from verified_bounds.errors import InputError
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.knowledge.statistics.binomial import largest_rank

ALPHA = Fraction(9, 10)


@pytest.fixture
def random():
    return np.random.default_rng(2)


def learn(text, log, **data):
    problem = problem_of(text, log, **data)
    return problem, Knowledge(problem).evidence.learned[0]


def test_the_box_holds_the_exact_order_statistics_tightly(random):
    states, noises = random.integers(-999, 999, (2, 400)).tolist()
    log = {
        "x": [f"{x}e-3" for x in states],
        "next_x": [f"{x + w}e-3" for x, w in zip(states, noises, strict=True)],
    }
    problem, learned = learn(WALK + noise(), log)
    rank = largest_rank(400, 2, ALPHA, Fraction(1, 100))
    least, most = (Fraction(sorted(noises)[i], 1000) for i in (rank - 1, -rank))
    low, high = range_at(problem, learned.source, x=0)
    assert low <= least and most <= high
    assert high - low < most - least + Fraction(1, 10**14)


def test_each_state_adds_two_faces_and_each_entry_shares_the_risk():
    text = "confidence = 0.9\n" + WALK + "start.y = 0\nnext = { x = [-1, 1], y = [-1, 1] }\n"
    log = dict.fromkeys(("x", "y", "next_x", "next_y"), np.zeros(152))
    _, learned = learn(text + noise('around.y = "y"', 0.95) + noise(name="other"), log)
    assert learned.source is None and learned.regimes[()].needed == 153


def test_rows_on_the_edge_of_a_regime_are_placed_exactly():
    states = ["0.1"] * 72 + ["0.1000000000000000000001"] * 30
    _, learned = learn(WALK + noise('when = "x <= 0.1"'), {"x": states, "next_x": ["0.1"] * 72 + ["9"] * 30})
    assert learned.regimes[()].count == 72 and learned.regimes[()].box["x"][1] < 1e-15


def test_rows_that_nothing_can_place_only_widen_the_box():
    entry = noise('when = "x < 1 or sqrt(x)**2 <= 2"')
    _, learned = learn(WALK + entry, steps([0] * 72 + [2], np.array([0] * 72 + [5])))
    assert learned.regimes[()].count == 72 and learned.regimes[()].box["x"] == (0, 5)


def logged_with_action(other):
    log = steps(np.zeros(200), np.repeat([5, 0], 100)) | {"u": ["0"] * 100 + [other] * 100}
    return WALK + "policy.u = 0\n" + noise('by = "u"'), log


@pytest.mark.parametrize("action", ["0.5", "0.1", "-0.5"])
def test_a_row_whose_by_is_not_whole_is_refused(action):
    with pytest.raises(InputError, match=r"row 100: `by` .* is not whole"):
        learn(*logged_with_action(action))


def test_a_row_whose_by_is_all_but_whole_does_not_count():
    _, learned = learn(*logged_with_action("1.0000000000000000000001"))
    assert list(learned.regimes) == [(0,)]


def test_by_gives_each_value_its_own_box_and_others_none():
    states = np.repeat([-2.5, 0.5, 1.5, 4.5], [103, 103, 103, 5])
    problem, learned = learn(WALK + noise('by = "floor(x)"'), steps(states, np.floor(states)))
    found = {x: range_at(problem, learned.source, x=x) for x in range(-4, 6)}
    assert {x: ends for x, ends in found.items() if ends} == {-3: (-6, -6), 0: (0, 0), 1: (2, 2)}
    assert learned.risk == Fraction(1, 100 * 4 * 5) and "`by` is 4 has 5 rows" in learned.shortfalls()[0]


def test_step_is_a_rows_position_in_its_episode():
    log = steps(np.zeros(300), np.arange(300) % 3) | {"run": np.arange(300) // 3}
    problem, learned = learn(WALK + noise('by = "step"'), log)
    assert [range_at(problem, learned.source, x=0, step=k) for k in range(4)] == [
        (0, 0),
        (1, 1),
        (2, 2),
        None,
    ]


def test_a_regime_with_no_rows_says_how_many_it_needs():
    _, learned = learn(WALK + SURE + noise('when = "x > 5"'), steps(np.zeros(99), 0))
    assert learned.shortfalls() == ['the noise "n" has 0 rows and needs 72']


def test_too_many_regimes_are_refused():
    with pytest.raises(InputError, match="5,000 regimes"):
        learn(WALK + noise('by = "floor(x)"'), steps(np.arange(5000), 0))


@pytest.mark.parametrize("formula", ["1/x", "sqrt(x - 1)", "log(x)"])
def test_a_row_where_around_is_undefined_is_refused(formula):
    with pytest.raises(InputError, match=r"row 1.*no finite value"):
        learn(WALK + noise().replace('= "x"', f'= "{formula}"'), steps([1, 0, 1], 0))


EPISODES = WALK + noise('independent = "episodes"')


def test_episodes_give_their_extremes_over_the_steps_of_a_run(random):
    noises = random.integers(-999, 999, (200, 7))
    _, learned = learn(EPISODES, steps(np.zeros(1400), noises.ravel()) | {"run": np.arange(1400) // 7})
    rank = largest_rank(200, 2, ALPHA, Fraction(1, 100))
    faces = sorted(noises[:, :5].min(axis=1))[rank - 1], sorted(noises[:, :5].max(axis=1))[-rank]
    assert learned.regimes[()].box["x"] == faces


def test_an_exclusion_drops_its_whole_episode():
    log = steps(np.arange(500), 0) | {"run": np.arange(500) // 5}
    _, learned = learn(EPISODES, log, exclude=[{"when": "x == 7", "why": "typo"}])
    assert learned.regimes[()].count == 99


def test_an_episode_shorter_than_a_run_is_refused():
    with pytest.raises(InputError, match=r"row 500.*4 transitions.*takes 5"):
        learn(EPISODES, steps(np.zeros(504), 0) | {"run": np.arange(504) // 5})


def test_a_lipschitz_mean_is_covered_in_every_cell(random):
    states, actions = random.uniform(-1, 1, (2, 8000))
    log = steps(states, np.abs(states) - actions / 2) | {"u": actions}
    entry = noise("lipschitz = { x = 1, u = 0.5 }\ncell = { u = 0.5, x = 0.25 }")
    problem, learned = learn(WALK + 'policy.u = "x"\n' + entry, log)
    for x, u in (map(Fraction, point) for point in random.uniform(-1, 1, (100, 2))):
        low, high = range_at(problem, learned.source, x=x, u=u)
        assert low <= x + abs(x) - u / 2 <= high
        assert high - low <= Fraction(3, 2)
    assert len(learned.regimes) == 32 and range_at(problem, learned.source, x=0, u=1) is None


def test_a_lipschitz_mean_may_drift_where_the_cell_has_no_rows():
    """All rows lie at the cell's centre, and any mean with that slope fits them."""
    log = steps(np.full(2000, 0.5), np.zeros(2000))
    problem, learned = learn(WALK + noise("lipschitz.x = 1\ncell.x = 1"), log)
    low, high = range_at(problem, learned.source, x=Fraction(9, 10))
    assert low <= Fraction(1, 2) and high >= Fraction(13, 10)


CLOCK = 'start.hour = 0\ninteger = ["hour"]\nnext.hour = "(hour + 1) % 2"\n'


@pytest.mark.parametrize(
    ("more", "keys", "adaptive", "risk"),
    [
        ("", "", False, Fraction(1, 100)),
        ("", 'by = "step"', False, Fraction(1, 200)),
        (CLOCK, 'by = "hour"', False, Fraction(1, 200)),
        (CLOCK.replace("1)", "1 + (x > 9))"), 'by = "hour"', True, Fraction(1, 600)),
        (CLOCK.replace("(hour + 1) % 2", "hour"), 'by = "hour"', True, Fraction(1, 600)),
        ("", 'when = "x < 9"', True, Fraction(1, 100)),
        ("", 'by = "x < 1"', True, Fraction(1, 600)),
        ("policy.u = 0\n", 'when = "u < 9"', True, Fraction(1, 100)),
        ('terminal = "x > 9"\n', "", True, Fraction(1, 100)),
    ],
)
def test_counts_that_the_noise_may_have_decided_pay_for_it(random, more, keys, adaptive, risk):
    turn = np.arange(2000) % 2
    log = steps(turn, random.normal(size=2000)) | {"run": np.arange(2000) // 2}
    log |= (
        {"hour": turn, "next_hour": 1 - turn if "%" in more else turn}
        if "hour" in more
        else {"u": turn}
        if "u =" in more
        else {}
    )
    _, learned = learn(WALK + more + noise(keys), log)
    assert (learned.adaptive, learned.risk) == (adaptive, risk)
    for regime in learned.regimes.values():
        assert regime.rank == largest_rank(regime.count, 2, ALPHA, risk, adaptive)


def test_the_confidence_holds_even_if_logging_stops_at_the_worst_moment(random):
    """Uniform noise, so that a box holds as much as it is wide. The logger stops as soon as that is too little."""
    risk, noises = Fraction(1, 10), random.random((400, 500))
    misled = {}
    for adaptive in (False, True):
        failed = np.zeros(len(noises), bool)
        for count in range(1, 501):
            if rank := largest_rank(count, 2, ALPHA, risk, adaptive):
                rising = np.sort(noises[:, :count])
                failed |= rising[:, -rank] - rising[:, rank - 1] < ALPHA
        misled[adaptive] = failed.mean()
    assert misled[True] <= risk < misled[False]
