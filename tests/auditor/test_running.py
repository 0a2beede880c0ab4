"""An audit can be ended at any moment, and its workers end with it."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest
from drivers.audited import rewritten

from verified_bounds import auditor
from verified_bounds.auditor import workers
from verified_bounds.auditor.running import watched

FIXTURES = Path(__file__).parents[1] / "fixtures/version-1"
BUSY_WORKERS = """
import os
from verified_bounds.auditor.workers import forked

def spin(item):
    os.write(1, b"%d\\n" % os.getpid())
    while True:
        pass

forked(spin, [1, 2], 1.0, lambda done: None)
"""
forks = pytest.mark.skipif(sys.platform == "win32", reason="workers are forked")


class Enough(Exception):
    pass


def enough_after(calls):
    remaining = iter(range(calls))

    def progress(done):
        assert threading.current_thread() is threading.main_thread()
        if next(remaining, None) is None:
            raise Enough

    return progress


def spin(_):
    while True:
        pass


def endless(name, tmp_path):
    def lengthen(description):
        description["problem"]["horizon"] = 10**6

    return rewritten(FIXTURES / f"{name}.vbc", tmp_path / "endless.vbc", lengthen)


def auditing_threads():
    for thread in threading.enumerate():
        if thread.name == "auditor":
            thread.join(10)
    return [thread for thread in threading.enumerate() if thread.name == "auditor"]


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@forks
@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM"])
def test_busy_workers_end_with_their_parent(name):
    environment = os.environ | {"VERIFIED_BOUNDS_THREADS": "2"}
    with subprocess.Popen(
        [sys.executable, "-c", BUSY_WORKERS], stdout=subprocess.PIPE, env=environment
    ) as parent:
        left = [psutil.Process(int(parent.stdout.readline())) for _ in range(2)]
        parent.send_signal(getattr(signal, name))
    deadline = time.monotonic() + 20
    while (left := list(filter(is_running, left))) and time.monotonic() < deadline:
        time.sleep(0.02)
    for worker in left:
        worker.kill()
    assert not left


@pytest.mark.parametrize("cores", ["1", "2"])
def test_progress_can_end_work_that_never_reports(cores, monkeypatch):
    monkeypatch.setenv("VERIFIED_BOUNDS_THREADS", cores)
    before = set(multiprocessing.active_children())
    with pytest.raises(Enough):
        watched(lambda report: workers.forked(spin, [1, 2], 1.0, report), enough_after(3))
    assert not auditing_threads() and set(multiprocessing.active_children()) <= before


@pytest.mark.parametrize("name", ["tubes", "shared-cells"])
def test_progress_can_end_an_audit_of_a_million_steps(name, tmp_path):
    with pytest.raises(Enough):
        auditor.audit(endless(name, tmp_path), enough_after(3))
    assert not auditing_threads()


def test_a_watched_audit_has_the_same_verdict_and_errors(tmp_path):
    shares = []
    assert auditor.audit(FIXTURES / "cells.vbc", shares.append) == auditor.audit(FIXTURES / "cells.vbc")
    assert shares[0] == 0 and shares[-1] == 1
    with pytest.raises(auditor.Unreadable):
        auditor.audit(tmp_path / "absent.vbc", shares.append)


@forks
@pytest.mark.parametrize(
    ("job", "error"), [(lambda item: 1 / item, ZeroDivisionError), (os._exit, MemoryError)]
)
def test_a_worker_that_fails_or_dies_gives_no_result(job, error, monkeypatch):
    monkeypatch.setenv("VERIFIED_BOUNDS_THREADS", "2")
    with pytest.raises(error):
        workers.forked(job, [1, 0], 1.0, lambda done: None)


def test_the_command_gives_no_verdict_at_its_time_limit(tmp_path):
    command = [
        sys.executable,
        "-m",
        "verified_bounds.auditor",
        endless("tubes", tmp_path),
        "--time-limit",
        "0.2",
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and "--time-limit" in done.stderr and not done.stdout
