"""An audit can be ended at any moment."""

import subprocess
import sys
import threading
from pathlib import Path

import pytest
from drivers.audited import migrated, rewritten

from verified_bounds import auditor

FIXTURES = Path(__file__).parents[1] / "fixtures/version-1"


class Enough(Exception):
    pass


def enough_after(calls):
    remaining = iter(range(calls))

    def progress(done):
        assert threading.current_thread() is threading.main_thread()
        if next(remaining, None) is None:
            raise Enough

    return progress


def endless(name, tmp_path):
    def lengthen(description):
        description["problem"]["horizon"] = 10**6

    return rewritten(migrated(FIXTURES / f"{name}.vbc"), tmp_path / "endless.vbc", lengthen)


def auditing_threads():
    for thread in threading.enumerate():
        if thread.name == "auditor":
            thread.join(10)
    return [thread for thread in threading.enumerate() if thread.name == "auditor"]


@pytest.mark.parametrize("name", ["tubes", "cells"])
def test_progress_can_end_an_audit_of_a_million_steps(name, tmp_path):
    with pytest.raises(Enough):
        auditor.audit(endless(name, tmp_path), enough_after(3))
    assert not auditing_threads()


def test_a_watched_audit_has_the_same_verdict_and_errors(tmp_path):
    shares = []
    assert auditor.audit(migrated(FIXTURES / "cells.vbc"), shares.append) == auditor.audit(
        migrated(FIXTURES / "cells.vbc")
    )
    assert len(shares) > 1 and shares == sorted(shares) and shares[-1] == 1
    with pytest.raises(auditor.Unreadable):
        auditor.audit(tmp_path / "absent.vbc", shares.append)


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
