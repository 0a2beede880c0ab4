import json

import numpy as np
import pytest
from cases.logged import csv_log, exact_values

from verified_bounds.errors import UnreadableCertificate
from verified_bounds.model.fields import Fields
from verified_bounds.model.logs.log import Log

TEXT = "run,x,u\na,0.1,1\na,0.2,2\na,0.3,3\na,0.4,1\nb,0.12345678901234567890123,1\nb,2,1\nb,3,1\n"


@pytest.fixture
def log(tmp_path):
    columns = {"x": "x", "u": {"formula": "u/3"}}
    return csv_log(tmp_path, TEXT, columns, episode="run", exclude=[{"when": "u == 2", "why": "stuck"}])


def test_an_exclusion_marks_its_episode_as_broken(log):
    assert (log.episode.tolist(), log.position.tolist()) == ([0, 0, 1, 1], [0, 2, 0, 1])
    assert log.intact.tolist() == [False, False, True, True]
    whole = log.without(~log.intact, "its episode is broken", "episodes are the unit")
    assert [whole.where(index) for index in range(len(whole))] == ["log.csv, row 6", "log.csv, row 7"]
    assert (whole.inputs[0].used, whole.inputs[0].excluded) == (2, 3)
    assert [entry.count for entry in whole.exclusions] == [1, 2]


def test_a_log_survives_being_stored(log):
    description, arrays = log.to_data()
    copy = Log.from_data(Fields(json.loads(json.dumps(description)), arrays))
    assert (copy.inputs, copy.exclusions, copy.where(3)) == (log.inputs, log.exclusions, log.where(3))
    for name in ("x", "u", "next.x"):
        assert exact_values(copy, name) == exact_values(log, name)
        assert np.array_equal(copy.columns[name], log.columns[name])


@pytest.mark.parametrize(
    "damage",
    [
        lambda d, a: d.pop("inputs"),
        lambda d, a: d.update(columns=["x", "x", "next.x"]),
        lambda d, a: d.update(columns=[[], "u", "next.x"]),
        lambda d, a: d["inputs"][0].update(used=5),
        lambda d, a: d["inputs"][0].update(excluded=True),
        lambda d, a: d["inputs"][0].update(sha256="0"),
        lambda d, a: d["exclusions"].clear(),
        lambda d, a: a.pop("0.tens"),
        lambda d, a: a.update(spare=np.zeros(4)),
        lambda d, a: a.update({"0.tens": np.full(4, 30_000, np.int16)}),
        lambda d, a: a.update({"0.digits": np.full((4, 1), -(2**63))}),
        lambda d, a: a.update({"0.digits": np.tile([1, -1], (4, 1))}),
        lambda d, a: a.update({"0.digits": np.zeros((4, 1))}),
        lambda d, a: a.update({"1.low": np.full(4, np.nan)}),
        lambda d, a: a.update(episode=np.array([0, 1, 0, 1])),
        lambda d, a: a.update(position=np.zeros(4, np.int64)),
        lambda d, a: a.update(intact=np.ones(4, np.bool_)),
    ],
)
def test_a_damaged_log_is_unreadable(log, damage):
    description, arrays = log.to_data()
    damage(description, arrays)
    with pytest.raises(UnreadableCertificate):
        Log.from_data(Fields(description, arrays))
