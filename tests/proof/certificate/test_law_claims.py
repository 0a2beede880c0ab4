"""What `certify` and `check` publish about a law is true, also after a certificate is changed."""

import copy
from fractions import Fraction
from random import Random

import pytest
from cases.random_mdps import problem_of, random_mdp
from cases.random_problems import examples, randoms
from cases.tampering import change_array, change_description, write_unchecked
from hypothesis import given
from oracles.exact_chances import ExactChances

import verified_bounds as vb
from verified_bounds.proof.certificate.archive import read_archive

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

WALK = {
    "horizon": 3,
    "reward": "next.x - abs(x)",
    "integer": ["x", "w"],
    "start": {"x": [0, 1]},
    "next": {"x": "x + w - k"},
    "disturbance": {
        "w": {"values": [-1, 0, 2], "probabilities": [["0.1", "0.3"], "0.5", ["0.2", "0.4"]]},
        "k": {"law": "binomial", "n": 2, "p": "1/4"},
    },
}
DRIFT = WALK | {"integer": [], "start": {"x": "0.3"}, "next": {"x": "x/2 + w - k"}}
QUESTIONS = [
    (WALK, {"probability": 0.8, "mean": True, "cvar": 0.25, "method": "cells"}),
    (WALK, {"probability": 0.8, "mean": True, "method": "tubes"}),
    (DRIFT, {"cvar": 0.25, "method": "cells"}),
    (DRIFT, {"at_least": -4, "probability": 0.7, "method": "cells"}),
    (DRIFT, {"at_most": 2, "probability": 0.7, "method": "tubes"}),
]
_NUMBERS = ("lower", "upper", "probability", "confidence", "expected_lower", "expected_upper", "cvar_lower")


def truths_of(table):
    return {"lower": ExactChances(table, 1), "upper": ExactChances(table, -1)}


def exact(number):
    return Fraction(repr(number))


def assert_true(found, truths):
    def miss(side, bound):
        return 0 if bound is None else truths[side].miss(truths[side].sign * exact(bound))

    assert miss("lower", found.lower) + miss("upper", found.upper) <= 1 - exact(found.probability)
    for point in found.distribution:
        assert miss(point["side"], point["bound"]) <= 1 - exact(point["probability"])
    for side, truth in truths.items():
        mean = getattr(found, f"expected_{side}")
        assert mean is None or truth.sign * exact(mean) <= truth.mean()
    assert found.cvar_lower is None or exact(found.cvar_lower) <= truths["lower"].cvar(exact(found.cvar))
    if found.verdict in ("proved", "refuted") and found.probability_asked:
        side, threshold = ("lower", found.at_least) if found.at_most is None else ("upper", found.at_most)
        assert (miss(side, threshold) <= 1 - exact(found.probability_asked)) == (found.verdict == "proved")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("laws") / "proof.vbc"


@pytest.fixture(scope="module")
def originals(path):
    found = []
    for table, asked in QUESTIONS:
        result = vb.certify(problem_of(table), gap=0.5, output=path, **asked)
        found.append((truths_of(table), result, *read_archive(path)))
    return found


def verdict(path, description, arrays, **options):
    """What a valid certificate proves, or else None."""
    write_unchecked(path, description, arrays)
    try:
        checked = vb.check(path, **options)
    except vb.UnreadableCertificate:
        return None
    return checked if checked.valid else None


@pytest.mark.parametrize("number", range(len(QUESTIONS)))
def test_check_publishes_the_same_and_other_draws_stay_true(originals, path, number):
    truths, result, *stored = originals[number]
    assert_true(result, truths)
    checked, redrawn = verdict(path, *stored), verdict(path, *stored, seed=5)
    assert_true(redrawn, truths)
    assert all(
        getattr(checked, key) == getattr(result, key) for key in (*_NUMBERS, "verdict", "distribution")
    )
    is_sampled = QUESTIONS[number][1]["method"] == "tubes"
    assert (result.confidence < 1) == is_sampled
    assert any(getattr(redrawn, key) != getattr(result, key) for key in _NUMBERS) == is_sampled


def test_counted_states_publish_the_exact_numbers():
    truths = truths_of(WALK)
    result = vb.certify(problem_of(WALK), probability=0.8, mean=True, gap=1e-9)
    for side, truth in truths.items():
        assert truth.sign * getattr(result, side) == truth.quantile(Fraction(1, 10))
        assert 0 <= truth.mean() - truth.sign * exact(getattr(result, f"expected_{side}")) < 1e-8
    table = WALK | {"start": {"x": 0}, "disturbance": WALK["disturbance"] | {"w": WALK["disturbance"]["k"]}}
    cvar = vb.certify(problem_of(table), cvar=0.25, gap=1e-9).cvar_lower
    assert 0 <= ExactChances(table, 1).cvar(Fraction(1, 4)) - exact(cvar) < 1e-8


@examples(8)
@given(randoms())
def test_what_is_published_of_a_random_mdp_is_true(rng):
    truths = truths_of(table := random_mdp(rng, is_whole=rng.random() < 0.6))
    threshold = {rng.choice(["at_least", "at_most"]): round(rng.choice(sorted(truths["lower"].returns)))}
    asked = rng.choice([{"mean": True, "probability": 0.6}, {"cvar": 0.3}, {"probability": 0.5, **threshold}])
    assert_true(vb.certify(problem_of(table), gap=0.3, time_limit=0.4, **asked), truths)


def drawn(originals, rng):
    truths, _, description, arrays = rng.choice(originals)
    return truths, copy.deepcopy(description), dict(arrays)


def tamper(rng, description, arrays):
    for _ in range(rng.choice([1, 1, 2])):
        claims = description["laws"].get("claims")
        if rng.random() < 0.35 or not claims or not isinstance(claims, list):
            change_array(rng, arrays, "laws")
        else:
            # Else the long lists of tails would take nearly every change.
            claim = rng.choice(claims)
            part = rng.choice([description["laws"], claim, *[claim and claim.get("proof")] * 2])
            change_description(rng, part or description["laws"])


@examples(50)
@given(randoms())
def test_a_changed_claim_or_hint_proves_nothing_false(originals, path, rng):
    truths, description, arrays = drawn(originals, rng)
    for claim in description["laws"]["claims"]:
        claim["tails"] = rng.sample(claim["tails"], min(len(claim["tails"]), 2))
    tamper(rng, description, arrays)
    if checked := verdict(path, description, arrays):
        assert_true(checked, truths)


@examples(20)
@given(randoms())
def test_no_hints_prove_a_barely_false_claim(originals, path, rng):
    truths, description, arrays = drawn(originals, rng)
    claim, hair = rng.choice(description["laws"]["claims"]), Fraction(1, 10**40)
    truth = truths[claim["side"]]
    if claim["shortfall"]:
        claim["shortfall"][1] = str(truth.shortfall(Fraction(claim["shortfall"][0])) + hair)
    elif claim["mean"]:
        claim["mean"] = str(truth.mean() + hair)
    else:
        bound = max(Fraction(rng.choice(claim["tails"])[0]), min(truth.returns) + hair)
        claim["tails"] = [[str(bound), str(truth.miss(bound) - hair)]]
    if rng.random() < 0.5:
        change_array(rng, arrays, "laws")
    assert verdict(path, description, arrays) is None


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda laws: laws["claims"].append(laws["claims"][0] | {}), "expected an array"),
        (lambda laws: laws["claims"][0]["proof"].update(risk="1/1000"), "more risk than there is"),
        (lambda laws: laws["claims"][0]["proof"].update(band_risk="-1"), "must not be negative"),
        (lambda laws: laws["claims"][0]["proof"].update(runs=1000), "no run of this size"),
        (lambda laws: laws["claims"][0]["proof"].update(threshold="0"), "and then no threshold"),
        (lambda laws: laws["claims"][0]["proof"].update(laws=[]), "with a named law"),
        (lambda laws: laws.update(learned="bands"), "this way of learning"),
    ],
)
def test_a_malformed_sampled_claim_is_unreadable(originals, path, change, words):
    _, description, arrays = drawn(originals[1:2], Random(0))
    change(description["laws"])
    write_unchecked(path, description, arrays)
    with pytest.raises(vb.UnreadableCertificate, match=words):
        vb.check(path)


def test_a_real_state_has_no_whole_axis(originals, path):
    _, description, arrays = drawn(originals[2:3], Random(0))
    arrays["laws.claims.0.proof.states"] = arrays["laws.claims.0.proof.states"] | [0, 0, 0, 1]
    write_unchecked(path, description, arrays)
    with pytest.raises(vb.UnreadableCertificate, match="its variable is not"):
        vb.check(path)
