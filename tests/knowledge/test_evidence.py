import numpy as np
import pytest

import verified_bounds as vb
from verified_bounds.knowledge.knowledge import Knowledge


def learning_from(folder, seeds):
    for i, seed in enumerate(seeds):
        steps = np.random.default_rng(seed).uniform(-1, 1, 60).round(4)
        (folder / f"day{i}.csv").write_text("x,after\n" + "".join(f"0,{step}\n" for step in steps))
    return vb.Problem(
        horizon=3,
        reward="x",
        start={"x": 0},
        data={"files": [str(folder / "*.csv")], "columns": {"x": "x", "next.x": "after"}},
        noise=[{"name": "drift", "around": {"x": "x"}, "alpha": 0.9}],
    )


def test_two_logs_add_up(tmp_path):
    assert not Knowledge(learning_from(tmp_path, [1, 2])).is_sure


def test_a_copy_of_a_log_is_no_further_evidence(tmp_path):
    with pytest.raises(vb.InputError, match=r"day1\.csv is a copy of .*day0\.csv"):
        Knowledge(learning_from(tmp_path, [1, 1]))
