"""On claims about laws, the auditor agrees with the product, and never crosses an exact answer."""

import copy
import itertools
import json
import math
import subprocess
import sys
import tomllib
from collections import Counter
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from cases.chance_problems import FREE, LOGGED, NOISE, PAIR, STATED, SURE, WAYS, V, W, X, chance_problem
from cases.logged_problems import problem_of
from cases.random_problems import examples, randoms
from drivers.audited import assert_both_accept, rewritten, rows_after_a_change
from drivers.law_claims import PREFIX, TUBE, Forge, moved
from hypothesis import given

import verified_bounds as vb
from verified_bounds.auditor import Unreadable, audit
from verified_bounds.auditor.laws.samples import tickets
from verified_bounds.auditor.learning.ranks import rank_at
from verified_bounds.proof.certificate.archive import read_archive

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
FIXTURES = Path(__file__).parents[1] / "fixtures/version-2"
HAIR, NEAR = Fraction(1, 10**30), Fraction(1, 10**6)
THRESHOLD = Fraction(-13, 10)
SIDES = {"lower": 1, "upper": -1}
INDEPENDENT = "independent_draws = true\n"
HALVES = f'{FREE}{SURE}{NOISE}when = "x < 0"\n' + NOISE.replace('"n"', '"m"') + 'when = "x >= 0"\n'


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("laws") / "proof.vbc"


def forge(path, name, side="lower"):
    return Forge(path, chance_problem(name), side, WAYS.get(name, "bands"))


def assert_both_prove_just(forged, facts):
    assert_both_accept(forged.claiming(**moved(facts, -NEAR)))
    more = moved(facts, NEAR)
    assert (
        "claims more" in vb.check(forged.claiming(**more | {"tails": more["tails"][-1:]})).to_json()["reason"]
    )


def assert_both_draw_alike(path):
    checked, verdict = vb.check(path, seed=3).to_json(), audit(path, seed=3)
    assert verdict["distribution"] and len(verdict["distribution"]) == len(checked["distribution"])
    for found, expected in zip(verdict["distribution"], checked["distribution"], strict=True):
        assert found.pop("side") == expected.pop("side") and found == pytest.approx(expected, 1e-9, 1e-9)
    keys = ("lower", "upper", "probability", "confidence", "expected_lower", "expected_upper", "cvar_lower")
    found, expected = (np.array([result[key] for key in keys], float) for result in (verdict, checked))
    assert found == pytest.approx(expected, rel=1e-9, nan_ok=True)


@pytest.mark.parametrize("name", [*STATED, *LOGGED])
def test_both_prove_the_same_mean_and_draw_the_same_runs(path, name):
    forged = forge(path, name)
    if name not in ("normal", *WAYS):  # without a range, the mean has no floor
        assert_both_prove_just(forged, forged.backups(exponent=0, reach=3))
    assert_both_draw_alike(forged.samples([TUBE] if name in ("lipschitz", "network") else [None]))


@pytest.mark.parametrize(
    ("name", "side", "hints"),
    [
        ("two states", "lower", {"smoothed": True}),
        ("two states", "upper", {"smoothed": True, "reach": 1}),
        ("terminal", "upper", {"utility": ("miss", -THRESHOLD)}),
        ("terminal", "lower", {"utility": ("shortfall", THRESHOLD, (-2, 0))}),
        ("discount", "lower", {"utility": ("shortfall", THRESHOLD)}),
        ("least", "lower", {"utility": ("miss", THRESHOLD)}),
        ("least", "upper", {"utility": ("miss", -THRESHOLD)}),
        ("greatest", "upper", {"utility": ("shortfall", -THRESHOLD)}),
        ("poisson", "lower", {"whole": False}),
        ("stochastic policy", "lower", {"spacing": Fraction(1, 10)}),
        ("discount", "upper", {"spacing": Fraction(2371, 10007)}),
        ("moving intervals", "lower", {"spacing": Fraction(2371, 10007)}),
        ("random parameter", "lower", {"spacing": Fraction(2371, 10007), "exponent": 0, "reach": 2}),
    ],
)
def test_both_back_up_alike(path, name, side, hints):
    forged = forge(path, name, side)
    assert_both_prove_just(forged, forged.backups(**hints))


@pytest.mark.parametrize("name", ["random start", "stochastic policy", "regimes", "noise by episodes"])
def test_both_refine_sampled_runs_alike(path, name):
    assert_both_draw_alike(
        forge(path, name, "upper").samples([None, TUBE], splits=[int(name == "random start"), 0])
    )


def test_both_count_the_runs_below_a_threshold(path):
    assert_both_draw_alike(forge(path, "gamma").samples(miss=None, threshold="-4", band_risk="0"))


QUESTIONS = [
    {},
    {"probability": "0.5"},
    {"at_least": -30},
    {"at_least": -1},
    {"at_least": -3, "probability": "0.6"},
    {"at_least": -1, "probability": "0.999"},
    {"at_most": -3, "probability": "0.9"},
]


@pytest.mark.parametrize("asked", QUESTIONS, ids=str)
@pytest.mark.parametrize("name", ["lanes", "samples"])
def test_both_answer_the_callers_question(name, asked):
    checked, verdict = (
        vb.check(FIXTURES / f"{name}.vbc", **asked).to_json(),
        audit(FIXTURES / f"{name}.vbc", **asked),
    )
    keys = verdict.keys() - {"reason", "problem", "assumptions"}
    assert {key: verdict[key] for key in keys} == {key: checked[key] for key in keys}


@pytest.mark.parametrize("name", ["rough normal", "soft expert", "by"])
def test_it_accepts_what_certify_writes(path, name):
    vb.certify(chance_problem(name), probability="0.8", mean=True, gap=0.3, time_limit=0.2).save(path)
    assert assert_both_accept(path)["expected_lower"] is not None


def counter_returns(discount, final):
    """The exact law of the return of `COUNTER` under `COIN`."""
    law = Counter()
    for draws in itertools.product({-1: 3, 0: 5, 2: 2}.items(), repeat=4):
        x = total = 0
        for k, (w, _) in enumerate(draws):
            total, x = total + discount**k * (x - 1), min(max(x + w, -3), 3)
        law[total + discount**4 * final * x] += Fraction(math.prod(p for _, p in draws), 10**4)
    return law


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize(("name", "discount", "final"), [("whole", 1, 0), ("discount", Fraction(9, 10), 2)])
def test_exact_answers_are_neared_and_never_crossed(path, name, discount, final, side):
    law = [(SIDES[side] * x, p) for x, p in counter_returns(discount, final).items()]
    forged, mean = forge(path, name, side), sum(x * p for x, p in law)

    def miss(bound):
        return sum(p for x, p in law if x < bound)

    assert mean - NEAR < forged.backups().mean <= mean
    assert "does not give its mean" in audit(forged.claiming(mean=mean + HAIR))["reason"]
    tails = forged.backups(spacing=Fraction(1, 8)).tails
    assert len(tails) > 50 and all(miss(x) <= u <= miss(x + 1) + NEAR for x, u in tails)
    assert "its tail 0" in audit(forged.claiming(tails=[(-2, miss(-2) - HAIR)]))["reason"]
    [(_, found)] = forged.backups(-3, 16, ("miss", THRESHOLD)).tails
    assert miss(THRESHOLD) <= found <= miss(THRESHOLD + 1)
    shortfall = sum(min(x - THRESHOLD, 0) * p for x, p in law)
    assert shortfall - 0.1 < forged.backups(-3, 16, ("shortfall", THRESHOLD)).shortfall[1] <= shortfall
    assert forged.backups(-1, 4, ("shortfall", THRESHOLD, (-2, 1))).shortfall[1] <= shortfall
    for row in audit(forged.samples(), seed=5)["distribution"]:
        assert 1 - miss(SIDES[side] * Fraction(row["bound"])) >= row["probability"]


@pytest.mark.parametrize("smoothed", [False, True])
@pytest.mark.parametrize("start", [-0.2, 0.3, 0.6, 0.9])
def test_a_jump_under_a_density_is_never_crossed(path, start, smoothed):
    text = f'horizon = 2\nreward = "step*(x >= 0.5)"\nstart.x = {start}\nnext.x = "x - w/2"\n'
    problem = problem_of(text + 'disturbance.w = { law = "exponential", mean = 0.6, shift = -0.7 }')
    truth = 1 - math.exp(-max(2 * (start - 0.5) + 0.7, 0) / 0.6)
    for side, sign in SIDES.items():
        assert (
            sign * truth - 0.4
            < Forge(path, problem, side).backups(-3, smoothed=smoothed).mean
            <= sign * truth
        )


@pytest.mark.parametrize(("where", "truth"), [("start", 0), ("disturbance", -1)])
def test_an_adversary_answers_this_steps_draw_but_no_later_one(path, where, truth):
    text = 'horizon = 1\nreward = "v*w"\ndisturbance.w = { values = [-1, 1], probabilities = [0.5, 0.5] }\n'
    problem = problem_of(
        f'{text}start.x = 0\nnext.x = "x"\n{where}.v = [-1, 1]\n' + 'next.v = "v"' * (where == "start")
    )
    assert truth - NEAR < Forge(path, problem).backups().mean <= truth


def test_a_noise_that_a_slack_can_answer_is_not_smoothed(path):
    text = 'horizon = 2\nreward = "step*(abs(x) > 0.05)"\nstart.x = 0\nnext.x = "slack(x, 0.5) + w"\n'
    problem = problem_of(text + 'disturbance.w = { law = "uniform", range = [-0.5, 0.5] }')
    assert Forge(path, problem).backups(-5, 2, smoothed=True).mean <= 0


def test_an_undefined_run_has_no_bound(path):
    forged = Forge(path, problem_of(STATED["uniform"].replace("-abs(next.x)", "min(abs(sqrt(w - 1)), 1)")))
    assert forged.backups().mean is None and not audit(forged.samples(), seed=1)["distribution"]


def test_a_stronger_tail_than_the_runs_show_is_refused(path):
    def raise_a_tail(description):
        tail = description["laws"]["claims"][0]["tails"][3]
        tail[0] = str(Fraction(tail[0]) + NEAR)

    verdict = audit(rewritten(FIXTURES / "samples.vbc", path, raise_a_tail))
    assert "its tail 3" in verdict["reason"] and verdict["lower"] is None and not verdict["distribution"]
    assert audit(path, seed=1)["valid"]


SWITCHING = """
horizon = 12
reward = "-x*x"
start.x = [-1, 1]
disturbance.w = { values = [-0.25, 0, 0.5], probabilities = [0.4, 0.4, 0.2] }
next.x = "x + w + (-0.5 if x >= 0.5 else 0.25 if x < 0 else 0)"
"""


def test_it_tries_harder_on_the_runs_of_a_policy_that_switches(path):
    """The product's bounds on these runs are better than those of the auditor's first pass."""
    forged = Forge(path, problem_of(SWITCHING))
    rows = vb.check(forged.samples([TUBE | {"pieces": 8}]), seed=0).to_json()["distribution"]
    tails = [(Fraction(row["bound"]) - NEAR, 1 - Fraction(row["probability"]) + NEAR) for row in rows]
    assert len(tails) > 10
    assert_both_accept(forged.claiming(tails=tails))


def test_trying_harder_never_lifts_a_run_above_its_return(path):
    """Without ties at the thresholds, the later attempts come within 10% of the truth."""
    forged = Forge(path, problem_of(SWITCHING.replace("x >= 0.5", "x >= 0.45").replace("x < 0", "x < -0.05")))
    forged.samples([TUBE | {"pieces": 8}])
    levels = tickets(0, "#index of w", 0, 384 * 12).reshape(384, 12) / 2**52
    x, total = np.linspace(-1, 1, 513)[:, None], 0
    for w in np.select([levels < 0.4, levels < 0.8], [-0.25, 0], 0.5).T:
        total, x = total - x * x, x + w + np.select([x >= 0.45, x < -0.05], [-0.5, 0.25])
    miss = Fraction(1, 5)
    reached = Fraction(np.sort(total.min(axis=0))[rank_at(384, miss, Fraction(1, 2**37)) - 1])
    assert audit(forged.claiming(tails=[(reached - Fraction(1, 2), miss)]))["valid"]
    assert "its tail 0" in audit(forged.claiming(tails=[(reached + HAIR, miss)]))["reason"]


def test_the_command_takes_a_seed():
    command = [sys.executable, "-m", "verified_bounds.auditor", FIXTURES / "samples.vbc", "--seed"]
    drawn, refused = (
        subprocess.run([*command, seed], capture_output=True, text=True) for seed in ("2", "-1")
    )
    assert (
        json.loads(drawn.stdout) == audit(FIXTURES / "samples.vbc", seed=2) != audit(FIXTURES / "samples.vbc")
    )
    assert refused.returncode == 2 and "--seed" in refused.stderr


@pytest.mark.parametrize("reward", ["w", "x"])
def test_a_mean_of_zero_leaves_room_for_the_auditors_rounding(path, reward):
    vb.certify(
        problem_of(STATED["uniform"].replace("-abs(next.x)", reward).replace("-0.7, 1.1", "-1, 1")),
        mean=True,
        time_limit=0.2,
    ).save(path)
    assert assert_both_accept(path)["expected_lower"] > -1e-9


def break_rule(forged, key, value):
    """A key is of `laws`, or else of the proof."""
    if isinstance(value, np.ndarray):
        forged.arrays[PREFIX + key] = value
    else:
        (forged.laws if key in forged.laws else forged.claim["proof"])[key] = value
    return forged.write()


@pytest.mark.parametrize(
    ("name", "key", "value", "cause"),
    [
        ("gamma", "runs", 100, "cannot have 100 runs"),
        ("gamma", "risk", "1/1000000000", "more risk"),
        ("gamma", "threshold", "0", "needs a probability"),
        ("gamma", "laws", [], "named law"),
        ("gamma", "learned", "bands", "goes with a learned entry"),
        ("gamma", "splits", np.int64([1]), "not of a state"),
        ("episodes", "runs", 256, "cannot have 256 runs"),
        ("episodes", "risk", "1/100", "more risk"),
        ("episodes", "learned", "bands", "cannot be bands"),
        ("column", "learned", "blocks", "cannot be blocks"),
        ("lipschitz", "tubes", [None], "needs `tubes`"),
    ],
)
def test_samples_that_break_a_rule_are_unreadable(path, name, key, value, cause):
    forged = forge(path, name)
    forged.samples()
    forged.laws["probability"] = None
    with pytest.raises(Unreadable, match=cause):
        audit(break_rule(forged, key, value))


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("states", np.int64([[0, 4, 0, 1]] * 2), "whole variable"),
        ("states", np.int64([[0, 2**13, 0, 0]] * 2), "2\\^24 cells"),
        ("starts", np.int64([[0, 4, 0, 0]]), "for each variable"),
        ("disturbances", np.int64([[0, 4, 201, 0]] * 2), "out of its limits"),
        ("disturbances", np.int64([[0, 4, 3, 0]] * 2), "one exponent"),
        ("spacing", "1", "lanes have no"),
    ],
)
def test_backups_that_break_a_rule_are_unreadable(path, key, value, cause):
    forged = forge(path, "two states")
    forged.backups(0, 1, smoothed=True)
    with pytest.raises(Unreadable, match=cause):
        audit(break_rule(forged, key, value))


def assert_both_refuse(path, cause):
    with pytest.raises(Unreadable, match=cause):
        audit(path)
    with pytest.raises(vb.UnreadableCertificate):
        vb.check(path)


def test_both_learn_bands_for_two_noises_of_one_state(path):
    forged = Forge(path, problem_of(HALVES, {"x": X[:200], "next_x": (X + W)[:200]}), "lower", "bands")
    assert_both_draw_alike(forged.samples())
    assert_both_refuse(break_rule(forged, "learned", "blocks"), "calls for bands")


def test_both_learn_bands_for_two_columns_only_if_they_are_said_to_be_independent(path):
    forged = Forge(path, problem_of(INDEPENDENT + PAIR, {"w": W[:200], "v": V[:200]}), "lower", "bands")
    verdict = audit(forged.samples())
    assert tomllib.loads(verdict["problem"])["independent_draws"] is True
    assert "independent of all the others" in " ".join(verdict["assumptions"])
    del forged.description["problem"]["independent_draws"]
    assert_both_refuse(forged.write(), "calls for blocks")


@pytest.mark.parametrize(
    ("top", "outside", "parts"), [("", 0, 1), ('terminal = "x > 1"\n', 0, 67 * 68), ("", 2, 69 * 70)]
)
def test_both_allow_blocks_the_same_risk(path, top, outside, parts):
    """200 rows make 66 blocks of three, and with two outside for each variable 68."""
    forged = Forge(path, problem_of(top + PAIR, {"w": W[:200], "v": V[:200]}), "lower", "blocks")
    if outside:
        log = forged.description["problem"]["log"]
        log["inputs"][0]["excluded"] = outside
        log["exclusions"] = [{"when": "w > 2", "why": "a glitch", "count": outside, "outside": outside}]
        log |= {"selective": True, "outside": [[[outside]]] * 2}
    half = Fraction(1, 200 * parts)
    assert_both_draw_alike(forged.samples(risk=str(half), band_risk=str(half)))
    assert_both_refuse(break_rule(forged, "risk", str(half + HAIR)), "more risk")


def test_the_confidence_is_not_spent_on_both_boxes_and_laws(path):
    forged = forge(path, "noise with a box")
    forged.description["claims"][0]["excursions"] = 0
    with pytest.raises(Unreadable, match="both boxes and laws"):
        audit(forged.samples())


@examples(60)
@given(randoms())
def test_a_changed_file_is_unreadable_or_invalid_or_true(path, rng):
    description, arrays = map(copy.deepcopy, read_archive(FIXTURES / "lanes.vbc"))
    law = counter_returns(1, 0).items()
    for row in rows_after_a_change(path, rng, description, arrays, "laws", "distribution"):
        assert sum(p for x, p in law if SIDES[row["side"]] * (x - row["bound"]) >= 0) >= row["probability"]


@pytest.mark.parametrize("name", [name for name in STATED if name != "network"][::3])
def test_the_auditors_text_is_the_same_problem(path, name):
    text = audit(forge(path, name).path)["problem"]
    assert audit(Forge(path, problem_of(text)).path)["problem"] == text


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        (
            "rough normal",
            ["normal law, with mean in [-0.1, 0.1]", "falls in [-3, 2]", "no later one", "Philox"],
        ),
        ("moving", ["-1 with probability sigmoid(x)", "independent of each other"]),
        ("column", ["percentile 50 is in [-0.5, 0.5]", "logged values are independent draws"]),
        ("linear mean", ["less its mean, is independent from step to step and has one fixed law"]),
        ("episodes", ["episodes are replayed"]),
        ("blocks", ["rows are replayed"]),
    ],
)
def test_the_assumptions_name_what_is_trusted(path, name, phrases):
    stated = " ".join(audit(forge(path, name).samples())["assumptions"])
    assert [phrase for phrase in phrases if phrase not in stated] == []


@pytest.mark.parametrize("kind", ["backups", "samples"])
def test_progress_can_end_a_long_proof(path, kind):
    forged, calls = forge(path, "whole"), iter(range(4))
    getattr(forged, kind)()
    forged.description["problem"]["horizon"] = 10**5
    forged.description["claims"][0] |= {"bound": None, "proofs": []}
    with pytest.raises(StopIteration):
        audit(forged.write(), lambda done: next(calls))
