"""The hint `traced`: signed errors for the neurons of a deep, wide network that may cross a kink."""

import numpy as np
import pytest
from drivers.audited import description_of, rewritten

import verified_bounds as vb
from verified_bounds.errors import UnreadableCertificate
from verified_bounds.step.hints import MOST_TRACED

# The third layer subtracts two copies of one bent value, so the output is 2.5 throughout.
LAYERS = [
    (np.ones((1, 1)), np.zeros(1), "relu"),
    (np.ones((2, 1)), np.full(2, 5.0), "relu"),
    (np.tile([1.0, -1.0], (20, 1)), np.full(20, 0.125), "relu"),
    (np.ones((1, 20)), np.zeros(1)),
]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    problem = vb.Problem(
        horizon=1,
        start={"x": 0},
        disturbance={"w": (-1, 1)},
        networks={"net": {"layers": LAYERS, "inputs": ["x + w"]}},
        next={"x": "x"},
        reward="net[0]",
    )
    result = vb.certify(problem, side="lower", method="tubes")
    assert 2.5 - 1e-8 < result.lower <= 2.5
    result.save(path := tmp_path_factory.mktemp("traced") / "proof.vbc")
    return path


def with_step(saved, tmp_path, change):
    rewritten(saved, tmp_path / "changed.vbc", lambda description: change(description["claims"][0]["step"]))
    return vb.check(tmp_path / "changed.vbc")


def test_a_search_stores_it_and_a_certificate_without_it_traces_nothing(saved, tmp_path):
    assert description_of(saved)["claims"][0]["step"]["traced"] == MOST_TRACED
    assert vb.check(saved).valid
    assert not with_step(saved, tmp_path, lambda step: step.pop("traced")).valid


@pytest.mark.parametrize("value", [-1, MOST_TRACED + 1, 10**30, 2.5, None, True, "3", [3]])
def test_a_hostile_value_is_refused(saved, tmp_path, value):
    with pytest.raises(UnreadableCertificate, match="traced"):
        with_step(saved, tmp_path, lambda step: step.update(traced=value))
