"""The entry points: progress, threads, arithmetic, other machines and the command."""

import ctypes
import ctypes.util
import importlib.util
import json
import pickle
import platform
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import flint
import pytest
from auditor.kit.files import File

from verified_bounds import auditor
from verified_bounds.auditor import UnsafeArithmetic, audit, control, worker


@pytest.fixture
def path(tmp_path):
    file = File({"x": (0, 1)}, "x", 2, {"x": "1 - x"})
    return file.claim("3/4", [0, -1, 0, -1, -1], [-1, 0.5]).write(tmp_path)


def test_progress_comes_from_the_calling_thread_and_can_stop_the_work():
    calls, ended = [], threading.Event()

    def work():
        try:
            time.sleep(0.3)
            control.parallel(lambda _: time.sleep(0.01), range(10**4))
        finally:
            ended.set()

    def progress(done):
        calls.append(threading.get_ident())
        if len(calls) == 4:
            raise KeyError

    with pytest.raises(KeyError):
        control.supervise(work, progress)
    assert ended.wait(5) and calls == [threading.get_ident()] * 4


def test_audits_at_once_leave_the_precision_as_it_was(path):
    flint.ctx.prec = 77
    with ThreadPoolExecutor(3) as pool:
        assert [found["lower"] for found in pool.map(audit, [path] * 6)] == [0.75] * 6
    assert flint.ctx.prec == 77


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs glibc's fenv_t")
@pytest.mark.parametrize("bits", [0x2000, 0x4000, 0x6000, 0x8000, 0x0040])
def test_other_arithmetic_is_refused(path, bits):
    spec = importlib.util.spec_from_file_location("imported_later", auditor.__file__)
    copy = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    libm, saved = ctypes.CDLL(ctypes.util.find_library("m")), (ctypes.c_uint32 * 8)()
    libm.fegetenv(saved)
    libm.fesetenv((ctypes.c_uint32 * 8)(*saved[:7], saved[7] | bits))
    try:
        with pytest.raises(UnsafeArithmetic):
            audit(path)
        spec.loader.exec_module(copy)
    finally:
        libm.fesetenv(saved)
        for name in [name for name in sys.modules if name.startswith(spec.name)]:
            del sys.modules[name]
    for entry in copy.audit, copy.worker:
        with pytest.raises(copy.UnsafeArithmetic, match="imported"):
            entry(path.with_name("missing"))


def test_jobs_run_elsewhere_and_the_start_bounds_are_kept(path):
    work, kept, jobs = worker(path), [], []

    def spread(batch):
        jobs.extend(batch)
        return [work(pickle.loads(pickle.dumps(job))) for job in batch]

    assert audit(path, spread=spread, keep=lambda *tree: kept.extend(tree)) == audit(path)
    axes, cuts, values = kept
    assert jobs and axes.tolist() == [0, -1, -1] and cuts[0] == 0.5
    assert all(0.75 <= value <= 1 for value in values[1:])


def test_a_bad_question_is_refused(path):
    for question in {"at_least": 0, "at_most": 1}, {"probability": 0}, {"at_least": "nan"}, {"at_most": 0.1}:
        with pytest.raises((ValueError, TypeError)):
            audit(path, **question)


@pytest.mark.parametrize(
    "options, status, message",
    [
        (["test.vbc"], 0, ""),
        (["test.vbc", "--at-least", "2"], 1, ""),
        (["missing.vbc"], 2, "unreadable"),
        (["test.vbc", "--time-limit", "1e-9"], 2, "--time-limit"),
        *[(["test.vbc", "--memory-limit", "0.001"], 2, "--memory-limit")] * (sys.platform == "linux"),
    ],
)
def test_the_folder_runs_alone(path, options, status, message):
    shutil.copytree(Path(auditor.__file__).parent, path.parent / "auditor")
    command = [sys.executable, "-m", "auditor", *options]
    done = subprocess.run(command, cwd=path.parent, capture_output=True, text=True, check=False)
    assert done.returncode == status and message in done.stderr
    if status == 2:
        assert not done.stdout and done.stderr.count("\n") == 1
    else:
        assert not done.stderr and json.loads(done.stdout)["valid"] == (status == 0)
