import runpy
from pathlib import Path

import pytest

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "calibration.py"))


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
    tally = BENCHMARK["calibrate"](BENCHMARK["ESTIMATORS"][estimator], BENCHMARK["LAWS"][law], True, 40, 4)
    assert tally.is_consistent()
