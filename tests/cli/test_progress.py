import io
import math

import pytest

from verified_bounds.cli import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_there_is_no_bar_off_a_terminal():
    with progress.search_progress(60) as search, progress.audit_progress() as audit:
        assert search is audit is None


@pytest.mark.parametrize("limit", [60, math.inf])
def test_a_bar_shows_the_bounds_and_is_wiped(monkeypatch, limit):
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    monkeypatch.setattr(progress, "_DELAY", 0)
    monkeypatch.setattr(progress, "_REDRAW", 0)
    with progress.search_progress(limit) as update:
        update(1.0, {"lower": -2.5000001, "upper": math.inf})
    assert "lower -2.50001, upper inf" in terminal.getvalue()
    assert not terminal.getvalue().rstrip("\r").split("\r")[-1].strip()
