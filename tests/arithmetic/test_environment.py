"""No public way to a rigorous number works under flush-to-zero or another rounding mode."""

import contextlib
import ctypes
import inspect
import operator
import platform
import subprocess
import sys
import threading
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from drivers.commands import DRIFT, LOGGED, WALK, run, written
from matplotlib.figure import Figure

import verified_bounds as vb
from verified_bounds import auditor
from verified_bounds.arithmetic.compiled import threads
from verified_bounds.arithmetic.network_boxes import bound_boxes
from verified_bounds.arithmetic.network_layer import Layer
from verified_bounds.model.network import Network
from verified_bounds.planning.linear_mdp import LinearMDP
from verified_bounds.planning.pessimism import pessimistic_bound

pytestmark = pytest.mark.skipif(
    (platform.machine(), platform.libc_ver()[0]) != ("x86_64", "glibc"),
    reason="sets x86-64 flags through glibc",
)

FLUSH, UPWARD = 0x8000, 0x4000
CAUSES = {
    0x2000: "rounding mode",
    UPWARD: "rounding mode",
    0x6000: "rounding mode",
    FLUSH: "flush-to-zero",
    0x0040: "denormals-are-zero",
}
CERTIFICATE = Path(__file__).parents[1] / "fixtures/version-1/tubes.vbc"


def switch(bits):
    """glibc's fenv_t ends with the SSE control register."""
    libm, state = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    libm.fegetenv(state)
    state[7] = state[7] & ~0xE040 | bits
    libm.fesetenv(state)


@contextlib.contextmanager
def switched(bits):
    switch(bits)
    try:
        yield
    finally:
        switch(0)


def walk(**changed):
    keys = {"horizon": 2, "start": {"x": (0, 1)}, "next": lambda x: x / 2, "reward": lambda x: x}
    return vb.Problem(**keys | changed)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """All made while the settings are right."""
    folder, mdp = tmp_path_factory.mktemp("settings"), LinearMDP.random(states=3, actions=2, d=2, horizon=2)
    for name in vb.__all__:
        getattr(vb, name)
    problem, log = vb.load(written(folder, WALK)), mdp.simulate(20)
    return SimpleNamespace(
        folder=folder,
        problem=problem,
        result=vb.certify(problem),
        planar=vb.certify(walk(start={"x": 0, "y": 1}, next=lambda x, y: (y, x))),
        curve=vb.certify(vb.load(written(folder, DRIFT, "drift")), excursions=1, side="lower", gap=1),
        drawn=vb.certify(
            walk(start={"x": {"range": [0, 1], "percentiles": {"50": 0.5}}}), method="tubes", gap=1
        ),
        logged=vb.load(written(folder, LOGGED, "logged")),
        choosing=vb.load(written(folder, WALK + "choices = { u = [0, 1] }", "choosing")),
        x=vb.Interval([5e-324, 1], [1e-320, 2]),
        network=Network([Layer([[1.0]], [0.0])], "float32"),
        mdp=mdp,
        log=log,
        cautious=pessimistic_bound(log, mdp.features, 0).policy,
    )


PUBLIC = {
    "Interval": lambda made: vb.Interval(Fraction(1, 10**320)),
    "Problem": lambda made: walk(),
    "certify": lambda made: vb.certify(made.problem),
    "certify_many": lambda made: vb.certify_many([made.problem]),
    "check": lambda made: vb.check(CERTIFICATE),
    "compare": lambda made: vb.compare({"a": made.problem, "b": made.problem}),
    "inspect": lambda made: vb.inspect(made.logged),
    "load": lambda made: vb.load(made.folder / "logged.toml"),
    "plan": lambda made: vb.plan(made.choosing),
    "plot_bands": lambda made: vb.plot_bands(made.drawn, Figure()),
    "plot_distribution": lambda made: vb.plot_distribution(made.drawn, Figure()),
    "plot_curve": lambda made: vb.plot_curve(made.curve, Figure()),
    "plot_phase_plane": lambda made: vb.plot_phase_plane(made.planar, Figure()),
    "plot_progress": lambda made: vb.plot_progress(made.result, Figure()),
    "plot_ranges": lambda made: vb.plot_ranges(made.result, Figure()),
    "plot_result": lambda made: vb.plot_result(made.result, Figure()),
    "plot_start_map": lambda made: vb.plot_start_map(made.result, Figure()),
    "reachable_ranges": lambda made: vb.reachable_ranges(made.result),
    "simulate": lambda made: vb.simulate(made.problem),
    "write_report": lambda made: vb.write_report(made.result, made.folder / "report.html"),
}
OTHER_WAYS = {
    "an interval of doubles": lambda made: vb.Interval(1e-320, 1.0),
    "an exact check": lambda made: vb.check(CERTIFICATE, exact=True),
    "inspect without a log": lambda made: vb.inspect(made.problem),
    "a log in memory": lambda made: walk(data={"x": [0.5], "next_x": [0.25]}),
    "a network": lambda made: Network([Layer([[1.0]], [0.0])], "float32"),
    "bound_boxes": lambda made: bound_boxes(made.network, [[0.0]], [[1.0]]),
    "pessimistic_bound": lambda made: pessimistic_bound(made.log, made.mdp.features, 0),
    "the policy that it chose": lambda made: made.cautious(0, np.array([0])),
}
# None of these gives a rigorous number.
PROVE_NOTHING = {"example_path", "from_stable_baselines", "replay"}
OPERATIONS = [
    *(operator.neg, operator.pos, abs, bool, repr, np.sign, np.exp, np.ceil, np.sum),
    *(lambda x, f=f: f(x, x) for f in (operator.add, operator.matmul, operator.lt, vb.Interval.contains)),
    lambda x: x[0] ** 2,
    lambda x: 0 in x,
    lambda x: np.clip(x, None, None),
]


def test_every_public_function_is_accounted_for():
    functions = {name for name in vb.__all__ if name.islower()}
    assert functions | {"Interval", "Problem"} == PUBLIC.keys() | PROVE_NOTHING


@pytest.mark.parametrize("name", PUBLIC | OTHER_WAYS)
def test_a_public_call_is_refused(name, made):
    for bits, cause in CAUSES.items():
        with pytest.raises(vb.UnsafeArithmetic, match=cause), switched(bits):
            (PUBLIC | OTHER_WAYS)[name](made)


@pytest.mark.parametrize("bits", CAUSES)
def test_operations_on_an_existing_interval_are_refused(bits, made):
    for operation in OPERATIONS:
        with pytest.raises(vb.UnsafeArithmetic, match=CAUSES[bits]), switched(bits):
            operation(made.x)


@pytest.mark.parametrize("bits", CAUSES)
def test_the_auditor_and_the_commands_refuse(bits, made):
    for progress in (None, lambda done: None):
        with (
            pytest.raises(auditor.UnsafeArithmetic, match="round" if "round" in CAUSES[bits] else "flush"),
            switched(bits),
        ):
            auditor.audit(CERTIFICATE, progress)
    with switched(bits):
        ran = [run("inspect", made.folder / "logged.toml"), run("check", CERTIFICATE, "--exact")]
    assert all(each.is_refusal(CAUSES[bits]) for each in ran)


def test_settings_that_a_callback_changes_are_refused(made):
    def features(states):
        switch(FLUSH)
        return made.mdp.features(states)

    for call in (
        lambda: vb.certify(made.problem, progress=lambda *_: switch(FLUSH)),
        lambda: walk(reward=lambda x: switch(FLUSH) or x),
        lambda: pessimistic_bound(made.log, features, 0),
    ):
        with pytest.raises(vb.UnsafeArithmetic), switched(0):
            call()


def test_a_helper_thread_with_other_settings_is_refused(monkeypatch):
    monkeypatch.setenv("VERIFIED_BOUNDS_THREADS", "2")
    caller, meeting = threading.get_ident(), threading.Barrier(2, timeout=20)

    def spoil(job):
        if job < 2:
            meeting.wait()
        if threading.get_ident() != caller:
            switch(FLUSH)
        else:
            pool.shutdown()  # waits until the helper has come to its next job

    with threads.ThreadPoolExecutor(1) as pool, pytest.raises(vb.UnsafeArithmetic):
        monkeypatch.setattr(threads, "_pool", lambda _: pool)
        threads.in_parallel(spoil, range(4))


def test_a_refused_call_leaves_no_helper_with_its_settings(monkeypatch):
    monkeypatch.setenv("VERIFIED_BOUNDS_THREADS", "2")
    with threads.ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(threads, "_pool", lambda _: pool)
        with pytest.raises(vb.UnsafeArithmetic), switched(FLUSH):
            threads.in_parallel(abs, range(4))
        assert pool.submit(operator.add, 5e-324, 5e-324).result() > 0


IMPORTING = f"""
import ctypes, numba, verified_bounds as vb
{inspect.getsource(switch)}
def refuses(call, error):
    try:
        call()
    except error:
        return True

switch({FLUSH})
assert refuses(lambda: vb.Interval, vb.UnsafeArithmetic)
switch(0)
assert vb.Interval(0.0).high == 0
from verified_bounds.arithmetic.rounding import SMALLEST
assert SMALLEST > 0
import flint
switch({UPWARD})
assert refuses(lambda: vb.certify, vb.UnsafeArithmetic)
from verified_bounds import auditor
switch(0)
print(refuses(lambda: auditor.audit("any.vbc"), auditor.UnsafeArithmetic))
"""


def test_no_constant_is_rounded_under_other_settings():
    assert subprocess.check_output([sys.executable, "-B", "-c", IMPORTING], text=True) == "True\n"
