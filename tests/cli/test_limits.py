"""The command at its limits, in processes with a cap on memory and time. benchmarks/limits.py has the timings."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from cases.bombs import MEGABYTE, add_zip_bomb, certificate_bomb, gzip_bomb, sparse
from drivers.commands import LOGGED, WALK, Ran, run, written

import verified_bounds as vb
from verified_bounds.api import certify
from verified_bounds.search import budget

resource = pytest.importorskip("resource")

WAVE = """
horizon = 30
reward = "sin(x)"
start = { x = [-1, 1], y = [-1, 1] }
disturbance = { w = [-0.01, 0.01] }
next = { x = "0.6*x + 0.7*sin(2*y) + w*cos(x)", y = "0.6*y + 0.7*sin(2*x)" }
"""
CAPPED = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1500 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (200, 200))
from drivers.commands import run
for words in json.loads(sys.argv[1]):
    print(json.dumps(run(*words)), flush=True)
"""


def python(code, *arguments, **options):
    """Few threads, since each takes a share of a capped address space."""
    settings = dict.fromkeys(("VERIFIED_BOUNDS_THREADS", "POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"), "2")
    path = os.pathsep.join([str(Path(__file__).parents[1]), str(Path(vb.__file__).parents[1])])
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, arguments)], stdout=subprocess.PIPE, text=True,
        env=os.environ | settings | {"PYTHONPATH": path}, **options,
    )  # fmt: skip


def reward(formula):
    return WALK.replace('"-x"', f'"{formula}"')


def log(name):
    return LOGGED.replace("log.csv", name)


# For each: the problem, or else the certificate's name, and what the refusal must say.
PAST_A_LIMIT = {
    "horizon": (WALK.replace("= 3", "= 1000001"), "1,000,000"),
    "vast horizon": (WALK.replace("= 3", "= " + "9" * 5000), "limit"),
    "variables": (WALK + "[parameter]\n" + "".join(f"p{i} = [0, 1]\n" for i in range(1000)), "1,000"),
    "file": (WALK + "#" * 16 * MEGABYTE, "16 MB"),
    "brackets": (reward("(" * 100_000 + "x" + ")" * 100_000), "200"),
    "calls": (reward("sin(" * 201 + "x" + ")" * 201), "200"),
    "signs": (reward("-" * 100_000 + "x"), "200"),
    "arrays": (WALK + "title = " + "[" * 100_000 + "]" * 100_000, "200"),
    "exponent": (reward("x*1e401"), "400"),
    "vast exponent": (WALK.replace("0.1", "1e-999999999"), "400"),
    "exponent in a log": (log("exponent.csv"), "400"),
    "rows in gzip": (log("rows.csv.gz"), "50 million"),
    "line in gzip": (log("line.csv.gz"), "4 MB in one line"),
    "rows in parquet": (log("rows.parquet"), "50 million"),
    "bytes": (log("sparse.csv"), "8 GB"),
    "bytes in xlsx": (log("bomb.xlsx"), "8 GB"),
    "cells in xlsx": (log("corner.xlsx"), "limit"),
    "onnx": (WALK + 'networks.net = { file = "sparse.onnx", inputs = ["x"] }', "500 MB"),
    "description": ("description.vbc", "limit"),
    "array past its shape": ("shape.vbc", "size"),
    "arrays in all": ("total.vbc", "limit"),
}


def write_oversized(folder):
    (folder / "exponent.csv").write_text("x\n0\n1e-999999999\n0\n")
    gzip_bomb(folder / "rows.csv.gz", b"0\n", 4000)
    gzip_bomb(folder / "line.csv.gz", b" ", 4000)
    pl.select(x=pl.repeat(False, 50_000_001)).write_parquet(folder / "rows.parquet")
    sparse(folder / "sparse.csv", 9 * 2**30)
    sparse(folder / "sparse.onnx", 501 * 10**6)
    add_zip_bomb(folder / "bomb.xlsx", "xl/sharedStrings.xml", 9000)
    with xlsxwriter.Workbook(folder / "corner.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["x", 0, 0.5])
        sheet.write("XFD9000", 1)
        sheet.write("A1048576", 1)
    add_zip_bomb(folder / "description.vbc", "certificate.json", 2000)
    certificate_bomb(folder / "shape.vbc", [10], 2000)
    certificate_bomb(folder / "total.vbc", [2000 * MEGABYTE] * 5, 2000)


@pytest.fixture(scope="module")
def oversized(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oversized")
    write_oversized(folder)
    return folder


@pytest.fixture(scope="module")
def refusals(oversized):
    commands = [
        ["check", text] if text.endswith(".vbc") else ["certify", written(oversized, text, name).name]
        for name, (text, _) in PAST_A_LIMIT.items()
    ]
    with python(CAPPED, json.dumps(commands), cwd=oversized) as process:
        return dict(zip(PAST_A_LIMIT, (Ran(*json.loads(line)) for line in process.stdout), strict=False))


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_each_limit_is_refused_by_name_within_the_caps(refusals, name):
    ran = refusals[name]
    assert ran.is_refusal(PAST_A_LIMIT[name][1]) and len(ran.err) < 500, ran.err[-500:]


def test_the_auditor_refuses_bombs_without_unpacking_them(oversized):
    from verified_bounds import auditor

    # Their checksums are wrong, so unpacking one would give another message.
    for name, words in (
        ("description", "more than"),
        ("shape", "does not fit|more than"),
        ("total", "more than"),
    ):
        with pytest.raises(auditor.Unreadable, match=words):
            auditor.audit(oversized / f"{name}.vbc")


def test_a_huge_grid_stays_within_the_memory_limit(tmp_path):
    code = """
import sys, verified_bounds as vb
problem = vb.load(sys.argv[1])
vb.certify(problem, method="grid", cells=16, side="lower")
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
limit = peak() + 1e8
result = vb.certify(problem, method="grid", cells=10**7, side="lower", gap=0, memory_limit=limit / 1e9)
print(result.stopped, result.lower is not None, peak() <= limit)
"""
    if sys.platform != "linux":
        pytest.skip("reads the peak size from /proc")
    with python(code, written(tmp_path, WAVE)) as process:
        assert process.stdout.read().split() == ["memory", "True", "True"]


def test_the_default_memory_limit_counts_only_what_is_added(tmp_path, monkeypatch):
    problem = vb.load(written(tmp_path, WALK))
    vb.certify(problem)
    host = np.ones(10**8, np.uint8)
    monkeypatch.setattr(budget, "_DEFAULT_BYTES", host.nbytes / 2)
    assert vb.certify(problem).stopped == "gap"
    assert vb.certify(problem, memory_limit=host.nbytes / 2e9).stopped == "memory"


def test_memory_that_the_system_refuses_leaves_the_best_bound(tmp_path):
    def ask_too_much(*_):
        np.empty(2**60, np.uint8)

    result = vb.certify(vb.load(written(tmp_path, WAVE)), progress=ask_too_much)
    assert result.stopped == "memory" and result.lower <= result.worst["return"]


def test_a_run_too_long_to_list_is_cut_short_with_a_note(tmp_path, monkeypatch):
    problem = vb.load(written(tmp_path, WALK.replace("= 3", "= 1000")))
    whole = vb.certify(problem)
    monkeypatch.setattr(certify, "_SHOWING_BYTES", 1e7)
    cut = vb.certify(problem)
    steps = len(cut.worst["rewards"])
    assert (
        cut.worst["return"] == whole.worst["return"] and cut.worst["states"] == whole.worst["states"][:steps]
    )
    assert steps < len(whole.worst["rewards"]) and f"first {steps} steps" in cut.notes[-1] and not whole.notes


def test_hundreds_of_states_are_no_fault(tmp_path):
    states = "".join(f'start.x{i} = 1\nnext.x{i} = "x{i}"\n' for i in range(700))
    problem = vb.load(written(tmp_path, 'horizon = 1\nreward = "x0"\n' + states))
    assert vb.certify(problem, side="lower", method="cells").lower == 1


def test_ctrl_c_saves_the_best_bound(tmp_path):
    code = """
import sys
from verified_bounds.cli import main
from verified_bounds.api import certify
search = certify.certify
certify.certify = lambda *given, **options: search(*given, **options | {"progress": lambda *_: print(flush=True)})
sys.exit(main(sys.argv[1:]))
"""
    saved = tmp_path / "a.vbc"
    with python(code, "certify", written(tmp_path, WAVE), "-o", saved, "--gap", 0, "--json") as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        result = json.loads(process.stdout.read())
    assert (process.returncode, result["stopped"]) == (0, "interrupted")
    assert vb.check(saved).lower == result["lower"] <= result["worst"]["return"]


def test_a_full_disk_leaves_the_earlier_certificate_whole(tmp_path):
    problem, saved = written(tmp_path, WALK), tmp_path / "a.vbc"
    assert run("certify", problem, "-o", saved).status == 0
    before, listing, usual = (
        saved.read_bytes(),
        set(tmp_path.iterdir()),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, usual[1]))
    try:
        ran = run("certify", problem, "-o", saved)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert ran.is_refusal("cannot write", "Free some space")
    assert saved.read_bytes() == before and set(tmp_path.iterdir()) == listing


def test_a_kill_during_a_write_leaves_the_earlier_file_whole(tmp_path):
    code = """
import sys, time
from verified_bounds.files import replacing
with replacing(sys.argv[1]) as file:
    file.write(b"new" * 10**5)
    print(flush=True)
    time.sleep(600)
"""
    (saved := tmp_path / "a.vbc").write_bytes(b"old")
    with python(code, saved) as process:
        process.stdout.readline()
        process.kill()
    assert saved.read_bytes() == b"old"


def test_a_private_certificate_stays_private_when_replaced(tmp_path):
    (saved := tmp_path / "a.vbc").touch(0o600)
    assert run("certify", written(tmp_path, WALK), "-o", saved).status == 0
    assert saved.stat().st_mode & 0o777 == 0o600 and vb.check(saved).valid
