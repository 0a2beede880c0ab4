import json
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases.logged import exact_values, read_log

from verified_bounds.errors import InputError
from verified_bounds.readers.logs.sheets.sheet_frame import frame_sheet

COLUMNS = {"x": [0.1, 0.2, 0.3], "u": [1, 2, 3], "run": ["a", "a", "b"]}


def frame_log(frame, columns=None, **keys):
    return read_log(
        {"files": frame, "columns": columns or {"x": "x", "u": "u"}, **keys}, Path(), ["x"], ["u"]
    )


@pytest.mark.parametrize("kind", [dict, pl.DataFrame, pl.LazyFrame, pd.DataFrame])
def test_a_python_float_is_that_exact_double(kind):
    log = frame_log(kind(COLUMNS), episode="run")
    assert [exact_values(log, name) for name in ("x", "u", "next.x")] == [
        [Fraction(0.1)],
        [1],
        [Fraction(0.2)],
    ]
    assert log.inputs == frame_log(COLUMNS, episode="run").inputs


def test_vectors_single_precision_and_decimals():
    frame = {"v": np.float32([[0, 0.1], [0, 0.2]]), "u": [Decimal("0.1"), None]}
    log = frame_log(frame, {"x": "v_1", "u": "u"})
    assert (log.exact("x", 0), log.exact("u", 0)) == (Fraction(float(np.float32(0.1))), Fraction(1, 10))


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_a_named_index_gives_the_time(zone):
    index = pd.date_range("2024-05-01 06:00", periods=3, freq="h", tz=zone, name="t")
    log = frame_log(pd.DataFrame(COLUMNS, index=index), time={"column": "t", "every": "1h"})
    assert exact_values(log, "hour") == [6, 7]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ({"x": [1.0, np.nan], "u": [0, 0]}, "row 1: column `x`"),
        ({"x": np.ma.array([1, 2], mask=[0, 1]), "u": [0, 0]}, "row 1: column `x` is empty"),
        ({"x": [1, 2], "u": [0]}, "one length"),
        ({"x": [1j, 2j], "u": [0, 0]}, "complex"),
        (np.zeros((2, 2)), "mapping of arrays"),
    ],
)
def test_mistakes_are_named(frame, message):
    with pytest.raises(InputError, match=message):
        frame_log(frame)


def test_a_minari_episode_keeps_its_last_step_however_it_ended(tmp_path):
    minari = pytest.importorskip("minari")
    from gymnasium.spaces import Box, Discrete
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    storage = MinariStorage.new(tmp_path / "data", Box(0, 9, (1,)), Discrete(2))
    storage.update_metadata({"dataset_id": "walk-v0", "minari_version": minari.__version__})
    storage.update_episodes(
        EpisodeBuffer(
            observations=np.float32([[start], [start + 1], [start + 2]]),
            actions=np.array([0, 1]),
            rewards=[0.0, 0.0],
            terminations=[False, ended],
            truncations=[False, not ended],
        )
        for start, ended in ((0, True), (5, False))
    )
    columns = {"x": "observation_0", "u": "action"}
    for source in (tmp_path, minari.MinariDataset(storage)):
        assert exact_values(frame_log(source, columns), "next.x") == [1, 2, 6, 7]
    ongoing = frame_log(tmp_path, columns, exclude=[{"when": "terminated", "why": "no next state"}])
    assert exact_values(ongoing, "next.x") == [1, 6, 7]

    metadata = tmp_path / "data/metadata.json"
    stated = json.loads(metadata.read_text())
    del stated["action_space"]
    metadata.write_text(json.dumps(stated))
    with pytest.raises(InputError, match="action spaces"):
        frame_log(tmp_path, columns)


def test_a_superscript_is_not_read_as_a_digit():
    with pytest.raises(InputError, match="10³"):
        frame_sheet({"x": ["10³"]}, "frame").numbers("x", np.arange(1))
