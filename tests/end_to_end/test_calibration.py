import runpy
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
BENCHMARK = runpy.run_path(str(BENCHMARKS / "calibration.py"))


@pytest.mark.parametrize(
    ("estimator", "law"),
    [
        ("steps", "heavy tails"),
        ("pasted", "normal"),
        ("cut", "skew"),
        ("regimes", "skew"),
        ("by", "ties"),
        ("episodes", "heavy tails"),
        ("soft expert", "ties"),
        ("lipschitz", "skew"),
        ("features", "normal"),
    ],
)
def test_promises_hold_on_logs_made_under_feedback(estimator, law):
    tally = BENCHMARK["calibrate"](BENCHMARK["ESTIMATORS"][estimator], BENCHMARK["LAWS"][law], True, 25, 4)
    assert tally.is_consistent()


@pytest.mark.parametrize(
    ("estimator", "law", "logs"),
    [
        ("expert", "ties", 2),
        ("by", "skew", 2),
        ("residuals", "heavy tails", 2),
        ("linear mean", "ties", 2),
        ("episodes", "heavy tails", 12),
        ("shared shocks", "skew", 12),
    ],
)
def test_bounds_about_laws_keep_their_confidence(monkeypatch, estimator, law, logs):
    monkeypatch.syspath_prepend(BENCHMARKS)
    own = runpy.run_path(str(BENCHMARKS / "calibration_laws.py"))
    tally = own["calibrate"](own["ESTIMATORS"][estimator], own["LAWS"][law], logs, 0, "tubes", 50_000)
    assert tally.refused == 0 and tally.failed <= logs // 4
