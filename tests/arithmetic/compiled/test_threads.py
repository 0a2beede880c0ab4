import os
import subprocess
import sys
import threading

import pytest

from verified_bounds.arithmetic.compiled import threads
from verified_bounds.arithmetic.compiled.threads import in_parallel, thread_count
from verified_bounds.errors import InputError


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("VERIFIED_BOUNDS_THREADS", "3")


def test_results_keep_their_order_even_when_nested():
    assert in_parallel(lambda n: in_parallel(str, range(n)), range(30)) == [
        [str(i) for i in range(n)] for n in range(30)
    ]


def test_jobs_run_together_and_each_thread_is_probed(monkeypatch):
    probed, meeting = set(), threading.Barrier(3, timeout=20)
    monkeypatch.setattr(threads, "require_safe_arithmetic", lambda: probed.add(threading.get_ident()))
    workers = {
        worker for _, worker in in_parallel(lambda _: (meeting.wait(), threading.get_ident()), range(3))
    }
    assert len(workers) == 3 and workers == probed


def test_one_thread_means_the_callers(monkeypatch):
    monkeypatch.setenv("VERIFIED_BOUNDS_THREADS", "1")
    assert set(in_parallel(lambda _: threading.get_ident(), range(9))) == {threading.get_ident()}


def test_a_failure_in_another_thread_reaches_the_caller():
    caller, meeting = threading.get_ident(), threading.Barrier(2, timeout=20)

    def job(_):
        meeting.wait()
        if threading.get_ident() != caller:
            raise InputError("refused")

    with pytest.raises(InputError, match="refused"):
        in_parallel(job, range(2))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gets_threads_of_its_own():
    script = """
import os, threading
from verified_bounds.arithmetic.compiled.threads import in_parallel
meet = lambda: sorted(in_parallel(threading.Barrier.wait, [threading.Barrier(3, timeout=20)] * 3))
meet()
if os.fork():
    os.wait()
else:
    print(meet())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[0, 1, 2]"


@pytest.mark.parametrize("setting", ["0", "-1", "many", "1.5", "99999"])
def test_a_bad_thread_count_is_refused(monkeypatch, setting):
    monkeypatch.setenv("VERIFIED_BOUNDS_THREADS", setting)
    with pytest.raises(InputError, match="VERIFIED_BOUNDS_THREADS"):
        thread_count()
