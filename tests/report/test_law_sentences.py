from fractions import Fraction

import pytest
from drivers.commands import COINS, certified, run, written
from hypothesis import given
from hypothesis import strategies as st

from verified_bounds.claims.question import Question
from verified_bounds.proof.certificate.claim import shown, shown_chance
from verified_bounds.proof.certificate.published import Checked
from verified_bounds.report import outcome, sentences
from verified_bounds.report.summary import checked_text

SAMPLED = shown(1 - Fraction(1, 2**30))
LOG = [{"file": "log.csv", "used": 9, "excluded": 0, "sha256": "0"}]
QUANTILE = {"lower": -3.0, "probability": 0.95, "probability_asked": 0.95, "sure_lower": -9.0}
SURE = {"lower": -9.0, "sure_lower": -9.0, "probability": 1.0}
LIKELY = "a run returns at least -3, with probability at least 0.95"


def said(**keys):
    text = checked_text(Checked(valid=True, **{"confidence": 1.0} | keys), [])
    return " ".join(text.split()).partition("under these assumptions, ")[2]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (QUANTILE, f"{LIKELY}. Sure bound every run returns at least -9,"),
        (QUANTILE | {"confidence": SAMPLED}, f"{LIKELY}, at confidence 1 - 9.4e-10 in the sampling."),
        (QUANTILE | {"confidence": SAMPLED, "inputs": LOG}, f"{LIKELY}, at confidence 1 - 9.4e-10."),
        (QUANTILE | {"confidence": 0.99, "inputs": LOG}, f"{LIKELY}, at confidence 0.99 in the data."),
        (QUANTILE | {"probability": 1.0}, "a run returns at least -3, with probability 1. Sure bound"),
        (SURE | {"probability_asked": 0.95, "confidence": 0.99}, "every run returns at least -9."),
        (
            QUANTILE | {"probability": 1 - 2e-13},
            "a run returns at least -3, with probability at least 1 - 2e-13.",
        ),
        (
            SURE | {"expected_lower": -1.0000001, "question": Question(mean=True), "confidence": 0.99},
            "the mean return is at least -1.00001, at confidence 0.99 in the data. Sure bound every run",
        ),
        (
            SURE | {"cvar": 1 / 3, "cvar_lower": -4.0},
            "the mean of the lowest 33.3334% of returns is at least -4. Sure bound",
        ),
        (
            {"probability": 0.0, "distribution": [{"side": "upper", "bound": 2.0, "probability": 0.6}]},
            "a run returns at most 2, with probability at least 0.6.",
        ),
    ],
)
def test_the_published_keys_alone_say_what_was_proved(keys, words):
    assert said(**keys).startswith(words)


def test_a_mean_beside_a_sure_bound_names_its_confidence():
    text = said(**SURE, probability_asked=0.95, confidence=0.99, expected_lower=-1.0, expected_upper=2.0)
    assert text.endswith("Mean return between -1 and 2, at confidence 0.99 in the data")


def test_a_refutation_from_samples_names_its_confidence():
    question = Question("lower", Fraction(5), Fraction(9, 10))
    found = Checked(
        valid=True, verdict="refuted", probability_asked=0.9, confidence=SAMPLED, question=question
    )
    assert sentences.answer(found).startswith(
        "Refuted, at confidence 1 - 9.4e-10 in the sampling: it is false"
    )


@given(st.fractions(Fraction(1, 10), 1), st.integers(0, 16))
def test_a_printed_probability_errs_on_the_safe_side(miss, power):
    def read(text):
        return 1 - Fraction(text[4:]) if text.startswith("1 - ") else Fraction(text)

    chance = 1 - miss / 10**power
    assert (
        read(sentences.odds(shown_chance(chance))) <= chance <= read(sentences.odds(chance, is_denied=True))
    )
    assert 1 - read(sentences.odds(chance)) <= (1 - chance) * Fraction(102, 100)


# Of ten fair coins, at most 1 is heads with probability 11/1024, and at most 2 with 56/1024.
@pytest.mark.parametrize(
    ("options", "headline", "labels"),
    [
        ({}, "Proved: a run returns between 2 and 8, with probability at least 0.9785", "Sure Mean"),
        ({"probability": 0.9, "side": "upper"}, "Proved: a run returns at most 7, with", "Sure Mean"),
        ({"mean": True}, "Proved: the mean return is between ", "Sure"),
        ({"cvar": 0.5}, "Proved: the mean of the lowest 50% of returns is at least 3.76", "Sure Mean"),
        ({"cvar": 0.5, "probability": 0.9}, "Proved: a run returns between 2 and 8,", "Sure Mean CVaR"),
        ({"at_least": 2, "probability": 0.9}, "Proved: a run returns at least 2, with", "Sure Mean"),
        (
            {"at_least": 5, "probability": 0.9},
            "Refuted: it is false that a run returns at least 5 with probability at least 0.9. Proved only: a run "
            "returns at least 5, with probability at least 0.623",
            "Sure Mean",
        ),
    ],
)
def test_certify_says_what_was_asked_and_no_gap(tmp_path, options, headline, labels):
    result = certified(tmp_path, COINS, **options)
    assert outcome.headline(outcome.as_stated(result)).startswith(headline)
    assert " ".join(label.split()[0] for label, _ in outcome.result_facts(result)).startswith(labels)
    for view in (" ".join(str(result).split()), result._repr_html_()):
        assert headline in view and "gap" not in view and "confidence" not in view


def test_check_repeats_the_claim_and_answers_another_question(tmp_path):
    certificate = tmp_path / "coins.vbc"
    claim = "a run returns between 2 and 8, with probability at least 0.9785"
    assert claim in run("certify", written(tmp_path, COINS), "-o", certificate).text
    assert claim in run("check", certificate).text
    assert (
        "assumptions, every run returns between 0 and 10." in run("check", certificate, "--at-least", 0).text
    )


def test_without_a_bound_the_headline_says_what_each_side_needed(tmp_path):
    text = 'horizon = 1\nreward = "x"\nstart.x = { percentiles = { 20 = -1, 80 = 1 } }\nnext.x = "x"'
    result = certified(tmp_path, text, method="tubes", time_limit=1)
    assert outcome.headline(result).startswith(
        "No finite bound was proved with probability 0.975, which each of two sides needs for 0.95."
    )
    assert ("Mean return", "no bound was proved") in outcome.result_facts(result)


def test_a_sampled_quantile_succeeds_without_a_mean_and_is_not_blamed_on_data(tmp_path):
    text = 'horizon = 1\nreward = "x"\nstart.x = { law = "student_t", df = 1 }\nnext.x = "x"'
    certificate, options = tmp_path / "a.vbc", ["--side", "lower", "--method", "tubes", "--gap", 0.5]
    ran = run("certify", written(tmp_path, text), "-o", certificate, *options)
    assert ran.status == 0 and "in the sampling" in ran.text and "Mean return no bound was proved" in ran.text
    for asked, reason in [(0, "at confidence 0.99999999906."), (1e9, "none of its lower bounds meets")]:
        assert reason in run("check", certificate, "--at-least", asked, "--probability", 0.9).text
