"""The search steers by counted work, so nothing but a limit may change its course."""

import itertools
import time

import numpy as np
import pytest
from drivers.commands import DRIFT, WALK, written
from drivers.courses import course

import verified_bounds as vb
from verified_bounds.api import saving
from verified_bounds.arithmetic.compiled.meter import Meter
from verified_bounds.arithmetic.compiled.threads import in_parallel
from verified_bounds.claims.scope import Runs
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.proof.objective import Objective
from verified_bounds.search.budget import Budget
from verified_bounds.search.scheduler.claim_search import ClaimSearch
from verified_bounds.search.strategy import Proof
from verified_bounds.search.tubes.tube_search import TubeSearch

SWITCHING = """
horizon = 6
reward = "sin(3*x) - y*y"
start = { x = [-1, 1], y = [-1, 1] }
disturbance = { w = [-0.05, 0.05] }
next = { x = "0.7*x + (0.2 if y > 0 else -0.1) + w", y = "0.7*y - 0.3*x*cos(y)" }
"""

LONG = """
horizon = 400
reward = "-1"
terminal = "x > 3"
start = { x = [-1, 1], y = [-1, 1] }
disturbance = { w = [-0.002, 0.002] }
next = { x = "x + 0.03 + 0.02*sin(3*x + y) + w", y = "0.9*y + (0.1 if sin(5*x) > 0 else -0.1)" }
"""

DISC = """
horizon = 3
reward = "-x*x - x*y"
start = { x = [-1, 1], y = [-1, 1] }
assume = ["x*x + y*y <= 1"]
next = { x = "0.9*x + 0.2*sin(y)", y = "0.8*y" }
"""

STOCK = """
horizon = 8
reward = "-abs(x - 3)"
integer = ["x", "w"]
start = { x = [0, 5] }
disturbance = { w = [0, 3] }
next = { x = "x - w + (4 if x < 2 else 0)" }
"""

# Only exact numbers can tell which way its one run goes.
TIE = """
horizon = 40
reward = "1 if x + 0.2 < 0.3 else -x"
start = { x = 0.1 }
next = { x = "x" }
"""

CASES = {
    "cells and tubes": (SWITCHING, {"gap": 0.05}),
    "shared cells": (LONG, {"side": "lower", "method": "cells", "gap": 0.9}),
    "a share under assume": (DISC, {"at_least": -2.5, "gap": 0.5}),
    "quadratic values": (SWITCHING, {"side": "lower", "method": "quadratic", "gap": 0.1}),
    "counted states": (STOCK, {"side": "lower", "method": "states"}),
    "asides": (DRIFT, {"side": "lower"}),
    "rungs": (DRIFT, {"at_least": -80, "probability": 0.99}),
    "a tie": (TIE, {"side": "lower"}),
}


def jumping_clock():
    """It mostly stands still, and now and then leaps by seconds."""
    return iter(np.cumsum(5.0 * (np.random.default_rng(0).random(10**5) < 0.3)).tolist()).__next__


@pytest.mark.parametrize("case", CASES)
def test_neither_threads_nor_real_time_nor_saving_change_the_course(case, tmp_path, monkeypatch):
    text, options = CASES[case]
    problem = vb.load(written(tmp_path, text))
    monkeypatch.setenv("VERIFIED_BOUNDS_THREADS", "1")
    plain = course(problem, **options)
    assert plain["stopped"] in ("gap", "settled", "stalled") and plain["work"] > 0

    monkeypatch.setenv("VERIFIED_BOUNDS_THREADS", "3")
    monkeypatch.setattr(time, "perf_counter", jumping_clock())
    monkeypatch.setattr(saving.Checkpoints, "save_if_due", lambda _, certificate: certificate())
    assert course(problem, time_limit=1e9, **options) == plain


def test_a_share_that_the_time_limit_cuts_short_says_so(tmp_path, monkeypatch):
    problem, options = vb.load(written(tmp_path, DISC)), CASES["a share under assume"][1]
    whole = vb.certify(problem, **options)
    # The time runs out once the search has ended.
    monkeypatch.setattr(Budget, "elapsed", lambda budget: next(late) if budget._finished.is_set() else 0.0)
    late = itertools.count(0.0, 1000.0)
    cut = vb.certify(problem, **options)
    assert (whole.stopped, cut.stopped) == ("settled", "time") and cut.share < whole.share


def test_a_strategy_that_counts_nothing_does_not_starve_the_others(tmp_path):
    budget = Budget(60)
    objective = Objective.of(Runs("lower"), Knowledge(vb.load(written(tmp_path, WALK))), budget.watch)

    class Idle:
        def __init__(self, seconds, proof):
            self.seconds, self.proof, self.turns = seconds, proof, 0

        def advance(self, aim):
            self.turns += 1
            objective.watch.charge(self.seconds)
            return self.proof

    def strategies(objective, finder):
        hints = TubeSearch(objective, finder).hints
        flat = hints.prove(objective).flat(objective.start, -100.0)
        return [(Idle(seconds, Proof(hints, flat)), 1.0) for seconds in (0.0, 0.2)]

    search = ClaimSearch(Runs("lower"), objective, strategies, budget, 0.01)
    with np.errstate(all="ignore"):
        for _ in range(25):
            search.advance()
    silent, honest = (entry.strategy.turns for entry in search.entries)
    assert silent >= 5 and honest >= 5


def test_a_meter_adds_up_its_threads_and_can_leave_work_out(monkeypatch):
    monkeypatch.setenv("VERIFIED_BOUNDS_THREADS", "3")
    meter = Meter()

    def job(nanoseconds):
        meter.counter()[0] += nanoseconds
        meter.charge(0.1)

    in_parallel(job, range(100))
    with meter.uncounted():
        in_parallel(job, range(7))
    assert meter.nanoseconds == 10**10 + 4950
