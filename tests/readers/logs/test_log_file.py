import hashlib
from fractions import Fraction

import pytest
from cases.logged import csv_log, exact_values, read_log

from verified_bounds.api.stating import load
from verified_bounds.errors import InputError

TEXT = "x,u\n1,10\n2,20\n3,30\n4,40\n"


def pairs(log):
    return list(zip(exact_values(log, "x"), exact_values(log, "next.x"), strict=True))


def test_the_next_state_is_the_next_row_of_the_same_file(tmp_path):
    (tmp_path / "b.csv").write_text("u,x\n0,7\n0,8\n")
    (tmp_path / "a.csv").write_text(TEXT)
    log = read_log({"files": ["*.csv", "./a.csv"], "columns": {"x": "x"}}, tmp_path, ["x"], ["u"])
    assert pairs(log) == [(1, 2), (2, 3), (3, 4), (7, 8)]
    assert (log.episode.tolist(), log.where(3)) == ([0, 0, 0, 1], "b.csv, row 2")
    assert log.inputs[0].sha256 == hashlib.sha256(TEXT.encode()).hexdigest()


def test_interleaved_episodes_are_paired_apart(tmp_path):
    log = csv_log(tmp_path, "who,x,u\nz,1,0\na,10,0\nz,2,0\nlone,5,0\na,11,0\nz,3,0\n", episode="who")
    assert pairs(log) == [(1, 2), (2, 3), (10, 11)]
    assert log.row.tolist() == [2, 4, 3]


def test_a_count_that_starts_again_is_refused_unless_that_step_is_excluded(tmp_path):
    text = "step,x,u\n0,1,0\n1,2,0\n0,50,0\n1,51,0\n"
    with pytest.raises(InputError, match="row 4: column `step` goes back"):
        csv_log(tmp_path, text)
    assert pairs(csv_log(tmp_path, text, exclude=[{"when": "step == 1", "why": "ends"}])) == [
        (1, 2),
        (50, 51),
    ]


def test_next_columns_use_every_row(tmp_path):
    assert pairs(csv_log(tmp_path, TEXT, {"x": "x", "next": {"x": "u"}})) == [
        (1, 10),
        (2, 20),
        (3, 30),
        (4, 40),
    ]


@pytest.mark.parametrize(
    ("offset", "states", "actions"), [(1, [1, 2, 3], [20, 30, 40]), (-1, [2, 3], [10, 20])]
)
def test_offsets(tmp_path, offset, states, actions):
    log = csv_log(tmp_path, TEXT, {"x": "x", "u": {"column": "u", "offset": offset}})
    assert (exact_values(log, "x"), exact_values(log, "u")) == (states, actions)


def test_rows_are_paired_before_they_are_excluded(tmp_path):
    log = csv_log(tmp_path, TEXT, exclude=[{"when": "x == 2", "why": "a test"}])
    assert pairs(log) == [(1, 2), (3, 4)]
    assert (log.inputs[0].used, log.inputs[0].excluded, log.exclusions[0].count) == (2, 1, 1)


@pytest.mark.parametrize(
    ("when", "kept"), [("x > 0.3", [2, 3]), ("x == 0.1 + 0.2", [2, 4]), ("next.x == 1", [2, 3])]
)
def test_exclusions_are_decided_exactly(tmp_path, when, kept):
    text = "x,u\n0.29999999999999999999,0\n0.3,0\n0.30000000000000000001,0\n1,0\n"
    assert csv_log(tmp_path, text, exclude=[{"when": when, "why": "a test"}]).row.tolist() == kept


def test_only_cells_that_are_used_must_be_readable(tmp_path):
    text = "k,x,u\n0,1,n/a\n1,2,0\n2,3,\n"
    assert pairs(csv_log(tmp_path, text, exclude=[{"when": "k == 0", "why": "warming up"}])) == [(2, 3)]
    with pytest.raises(InputError, match=r"log.csv, row 2: column `u` holds `n/a`"):
        csv_log(tmp_path, text)


def test_computed_columns_are_exact_if_decimal_and_else_enclosed(tmp_path):
    log = csv_log(tmp_path, TEXT, {"x": {"formula": "X/10"}, "u": {"formula": "sqrt(u)"}})
    assert exact_values(log, "next.x") == [Fraction(2, 10), Fraction(3, 10), Fraction(4, 10)]
    low, high = (end[0] for end in log.columns["u"])
    assert Fraction(low) ** 2 < 10 < Fraction(high) ** 2
    assert high - low < 1e-15
    assert log.exact("u", 0) is None


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"episodes": "x"}, "did you mean `episode`"),
        ({"columns": {"xx": "x"}}, "did you mean `x`"),
        ({"columns": {"x": "uu"}}, "log.csv has no column `uu`; did you mean `u`"),
        ({"columns": {"x": 3}}, "a column's name in quotes"),
        ({"columns": {"x": {"column": "x", "offset": True}}}, "a whole number of rows"),
        ({"columns": {"x": {"column": "x", "formula": "x"}}}, "either"),
        ({"columns": {"x": {"formula": "1/(x - 3)"}}}, "row 4: .*division by zero"),
        ({"columns": {"x": {"column": "x", "offset": 9}}}, "no transition is left"),
        ({"exclude": [{"when": "x > 1"}]}, "why is missing"),
        ({"exclude": [{"when": "y > 1", "why": "a test"}]}, "`y`"),
        ({"exclude": [{"when": "x > 0", "why": "a test"}]}, "3 lost to `x > 0`"),
        ({"files": ["lgo.csv"]}, "did you mean `log.csv`"),
        ({"files": ["."]}, "not a file"),
        ({"files": [3]}, "give a path"),
        ({"files": []}, "at least one file"),
    ],
)
def test_mistakes_are_named(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        csv_log(tmp_path, TEXT, **keys)


def test_some_next_columns_without_the_others_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"not `next\.y`"):
        read_log(
            {"files": "a", "columns": {"x": "a", "y": "b", "next": {"x": "c"}}}, tmp_path, ["x", "y"], []
        )


def test_real_logs(shared):
    heater = load(shared / "problems/tclab.toml").log
    assert (len(heater.inputs), len(heater), heater.row.max()) == (6, 5399, 901)
    reservoir = load(shared / "problems/folsom.toml").log
    assert (len(reservoir), reservoir.exclusions[0].count) == (60 * 91, 91)
    assert reservoir.exact("release", 0) == Fraction("10.0760330409")


def test_a_forgotten_episode_column_is_not_paired_across(tmp_path):
    text = "Episode,x,u\n1,1,0\n1,2,0\n2,50,0\n2,51,0\n"
    with pytest.raises(InputError, match=r'row 4: a new episode .* `episode = "episode"`'):
        csv_log(tmp_path, text)
    assert len(csv_log(tmp_path, text, episode="episode")) == 2
