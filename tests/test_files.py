"""What is written is no more widely readable than what it tells of, and tells no more than it must."""

import os
import zipfile

import numpy as np
import pytest
from drivers.audited import description_of

import verified_bounds as vb

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")

PROBLEM = """
horizon = 2
reward = "-abs(x) - t.price[step]"
start.x = 0
expert = [{ name = "slow", next.x = ["x - 9", "x + 9"] }]
tables.t.file = "table.csv"

[data]
files = ["logs/log.csv"]
columns = { x = "x" }
time = { column = "time", every = "1 h" }
exclude = [{ when = "weekday == 6 or patient == 2", why = "withdrew" }]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    before = os.umask(0o022)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs").mkdir()
    rows = "".join(f"2024-03-01T{k:02}:00,{1 + k // 12},{k % 3 if k < 13 else 7654321}\n" for k in range(20))
    (tmp_path / "logs/log.csv").write_text("time,patient,x\n" + rows)
    (tmp_path / "table.csv").write_text("price\n1\n2\n")
    (tmp_path / "p.toml").write_text(PROBLEM)
    yield tmp_path
    os.umask(before)


def mode(path):
    return os.stat(path).st_mode & 0o777


def test_public_sources_give_an_ordinary_file():
    vb.certify(vb.load("p.toml"), output="p.vbc")
    assert mode("p.vbc") == 0o644


@pytest.mark.parametrize(
    ("source", "closed", "expected"),
    [
        ("logs/log.csv", 0o600, 0o600),
        ("logs/log.csv", 0o640, 0o640),
        ("logs", 0o700, 0o600),
        ("table.csv", 0o600, 0o600),
        ("p.toml", 0o600, 0o600),
    ],
)
def test_a_private_source_closes_the_certificate_even_an_earlier_one(source, closed, expected):
    vb.certify(vb.load("p.toml"), output="earlier.vbc")
    os.chmod(source, closed)
    vb.certify(vb.load("p.toml")).save("p.vbc")
    vb.certify(vb.load("p.toml"), resume="earlier.vbc", output="earlier.vbc")
    assert mode("p.vbc") == mode("earlier.vbc") == expected


def test_so_it_does_the_report_and_a_saved_problem():
    os.chmod("table.csv", 0o600)
    problem = vb.load("p.toml")
    vb.write_report(vb.certify(problem), "p.html")
    problem.save("copy.toml")
    assert mode("p.html") == mode("copy.toml") == 0o600


def test_a_log_from_memory_is_private():
    data = {"x": np.arange(5) / 4}
    problem = vb.Problem(horizon=2, reward="x", start={"x": 0}, next={"x": ["x", "x + 1"]}, data=data)
    vb.certify(problem).save("p.vbc")
    problem.save("copy.toml")
    assert mode("p.vbc") == mode("copy.log.parquet") == 0o600


def test_a_certificate_holds_no_times_and_no_excluded_rows():
    vb.certify(vb.load("p.toml"), output="p.vbc")
    assert description_of("p.vbc")["problem"]["log"]["columns"] == ["x", "next.x"]
    with zipfile.ZipFile("p.vbc") as archive:
        assert not any(np.int64(7654321).tobytes() in archive.read(name) for name in archive.namelist())
