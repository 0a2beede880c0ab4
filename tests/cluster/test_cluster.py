"""Against a real Dask cluster on loopback: two worker processes, and a scheduler in this one."""

import contextlib
import os
import signal
import socket
import threading
import time
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from drivers.commands import DRIFT, LOGGED, WALK, run, written
from drivers.courses import course

import verified_bounds as vb
from verified_bounds.claims.scope import Runs
from verified_bounds.cluster import connection
from verified_bounds.cluster.tube_jobs import tube_spreader
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.proof.certificate.claim import Claim
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.tubes.propagation import TubeHints
from verified_bounds.search.trees import grid

distributed = pytest.importorskip("distributed")

SWIRL = """
horizon = {horizon}
reward = "sin(3*x) - y*y"
start = {{ x = [-1, 1], y = [-1, 1] }}
disturbance = {{ w = [-0.001, 0.001] }}
next = {{ x = "0.7*x + 0.3*sin(2*y) + w", y = "0.7*y - 0.3*x*cos(y)" }}
"""
LOWER = Runs("lower")


def local_cluster(workers):
    return distributed.LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", silence_logs=50,
        dashboard_address="127.0.0.1:0", scheduler_kwargs={"dashboard": False},
        env={"VERIFIED_BOUNDS_THREADS": "1"},
    )  # fmt: skip


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(autouse=True)
def sent(monkeypatch):
    """Makes any work worth sending, and lists the tasks that were."""
    monkeypatch.setattr(connection, "WORTH_SECONDS", 0.0)
    tasks, original = [], connection.Cluster.map

    def noting(self, task, *rest):
        tasks.append(task.__name__)
        return original(self, task, *rest)

    monkeypatch.setattr(connection.Cluster, "map", noting)
    return tasks


def swirl(folder, horizon=6):
    return vb.load(written(folder, SWIRL.format(horizon=horizon), "swirl"))


def tubes_on_a_grid(problem, side, cluster=None):
    knowledge = Knowledge(problem)
    objective = Objective.of(LOWER, knowledge)
    tube_spreader(cluster, problem)(LOWER, objective)
    start = objective.start
    hints = TubeHints(grid(start.low, start.high, start.whole, np.array([side, side])), 8, 2)
    start_bounds = hints.prove(objective)
    return start_bounds.values, Certificate(
        knowledge, (Claim(LOWER, (hints,)).established_by(objective, start_bounds),)
    )


def running(client, task):
    """The workers that are in the middle of such a task."""
    keys = client.run(lambda dask_worker: [state.key for state in dask_worker.state.executing])
    return [address for address in keys if any(task in key for key in keys[address])]


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


@contextlib.contextmanager
def meanwhile(action):
    thread = threading.Thread(target=action, daemon=True)
    thread.start()
    yield
    thread.join()


def test_a_cluster_proves_what_one_machine_does_to_the_bit(client, tmp_path, sent):
    problem = swirl(tmp_path)
    with connection.connected(client) as cluster:
        values, certificate = tubes_on_a_grid(problem, 9, cluster)
    assert sent == ["_follow"]
    own_values, own_certificate = tubes_on_a_grid(problem, 9)
    assert np.array_equal(values, own_values) and len(set(values)) > 40
    certificate.save(tmp_path / "a.vbc"), own_certificate.save(tmp_path / "b.vbc")
    assert (tmp_path / "a.vbc").read_bytes() == (tmp_path / "b.vbc").read_bytes()


def test_a_search_takes_the_same_course_on_a_cluster(client, tmp_path, sent):
    problem, options = swirl(tmp_path), {"side": "lower", "gap": 0.05}
    assert course(problem, client=client, **options) == course(problem, **options) and "_follow" in sent


def test_sampled_runs_on_a_cluster_are_those_of_one_machine(client, tmp_path, sent):
    text = SWIRL.format(horizon=6).replace("[-0.001, 0.001]", '{ law = "normal", mean = 0, sd = 0.1 }')
    problem = vb.load(written(tmp_path, text.replace("[-1, 1]", "0.5")))
    options = {"side": "lower", "probability": 0.9, "gap": 0.2, "method": "tubes"}
    shared = vb.certify(problem, client=client, output=tmp_path / "a.vbc", **options)
    assert shared.lower == vb.certify(problem, **options).lower and "_bound" in sent and shared.trusted
    sent.clear()
    assert vb.check(tmp_path / "a.vbc", client=client).lower == shared.lower and "_bound" in sent


def test_the_commands_take_a_scheduler(client, tmp_path, sent):
    problem, saved = written(tmp_path, SWIRL.format(horizon=6)), tmp_path / "a.vbc"
    other = written(tmp_path, SWIRL.format(horizon=6).replace("- y*y", "- y*y + 0.05"), "other")
    on_cluster = ("--scheduler", client.scheduler.address, "--json")
    result = run("certify", problem, "-o", saved, "--method", "tubes", "--gap", 0.05, *on_cluster).json
    assert result["stopped"] == "gap" and "_follow" in sent
    alone = run("check", saved, "--json").json
    assert alone["valid"] and alone["lower"] == result["lower"]
    for options, task in (((), "_follow"), (("--exact",), "_audit")):
        sent.clear()
        found = run("check", saved, *options, *on_cluster).json
        words = {key: found[key] for key in ("problem", "assumptions") if options}
        assert found == alone | words | {"trusted": result["trusted"]} and task in sent
    addresses = [client.scheduler.address, *sorted(client.nthreads())]
    assert [member.split()[-1] for member in result["trusted"]] == addresses and alone["trusted"] == []
    text = run("check", saved, "--exact", *on_cluster[:2]).text
    assert f"Valid, if the scheduler at {addresses[0]}" in text and all(
        address in text for address in addresses
    )
    sent.clear()
    assert run("compare", problem, other, *on_cluster).json["best_worst_case"] == str(other)
    assert "_follow" in sent


@pytest.mark.parametrize("exact", [False, True])
def test_a_false_claim_is_invalid_on_a_cluster_too(client, tmp_path, sent, exact):
    certificate = tubes_on_a_grid(swirl(tmp_path, 2), 3)[1]
    false = replace(certificate.claims[0], bound=Fraction(-1))
    replace(certificate, claims=(false,)).save(tmp_path / "a.vbc")
    assert not vb.check(tmp_path / "a.vbc", exact=exact, client=client).valid and sent


def test_cells_are_audited_here_beside_a_cluster(client, tmp_path, sent):
    result = vb.certify(swirl(tmp_path, 3), method="grid", cells=16, side="lower")
    result.save(tmp_path / "a.vbc")
    checked = vb.check(tmp_path / "a.vbc", exact=True, client=client)
    assert checked.valid and checked.lower == result.lower and not sent


def test_a_worker_killed_midway_changes_nothing(client, tmp_path):
    problem, killed = swirl(tmp_path, 200), []
    pids = client.run(os.getpid)

    def kill():
        # A batch, and not the trial that comes before it.
        wait_until(started.is_set)
        killed.append(wait_until(lambda: running(client, "follow"))[0])
        os.kill(pids[killed[0]], signal.SIGKILL)

    with connection.connected(client) as cluster:
        started, start = threading.Event(), cluster.start

        def noting(task, parcel, jobs):
            futures = start(task, parcel, jobs)
            if len(jobs[0].low) > 1:
                started.set()
            else:
                client.gather(futures)
            return futures

        cluster.start = noting
        with meanwhile(kill):
            values = tubes_on_a_grid(problem, 30, cluster)[0]
    assert np.array_equal(values, tubes_on_a_grid(problem, 30)[0]) and np.isfinite(values).all()
    wait_until(lambda: killed[0] not in client.nthreads() and len(client.nthreads()) == 2)


def test_this_machine_finishes_when_every_worker_is_gone():
    with local_cluster(1) as local, connection.connected(local.scheduler_address) as cluster:

        def leave(_):
            local.scale(0)

        with pytest.warns(UserWarning, match="lost some of its work"):
            found = cluster.map(
                lambda _, job, watch: time.sleep(600), None, [1, 2, 3], lambda job: -job, leave
            )
    assert found == [-1, -2, -3]


def test_the_time_limit_stops_the_workers_too(client, tmp_path):
    result = vb.certify(swirl(tmp_path, 3000), method="tubes", gap=0, time_limit=0.5, client=client)
    assert result.stopped == "time"
    wait_until(lambda: not running(client, "follow"))


def test_a_job_that_is_given_up_is_halted(client):
    def endless(_, job, watch):
        while True:
            watch.check()
            time.sleep(0.01)

    def give_up(_):
        if running(client, "endless"):
            raise KeyboardInterrupt

    with connection.connected(client) as cluster, pytest.raises(KeyboardInterrupt):
        cluster.map(endless, None, [1, 2, 3], abs, give_up)
    wait_until(lambda: not running(client, "endless") and not any(client.processing().values()))


@pytest.mark.parametrize("spread", [False, True])
def test_a_sweep_gives_each_problem_its_own_result(client, tmp_path, spread):
    walk, drift, logged = (vb.load(written(tmp_path, text)) for text in (WALK, DRIFT, LOGGED))
    items = [walk, (drift, {"excursions": 1}), (logged, {"side": "upper"}), (walk, {"at_least": -2})]
    results = vb.certify_many(items, client=client if spread else None, side="lower")
    for result, item in zip(results, items, strict=True):
        problem, options = item if isinstance(item, tuple) else (item, {})
        alone = vb.certify(problem, **{"side": "lower", **options})
        for key in ("lower", "upper", "probability"):
            expected = getattr(alone, key)
            assert getattr(result, key) == (expected and pytest.approx(expected, rel=0.01))
        result.save(tmp_path / "a.vbc")
        assert vb.check(tmp_path / "a.vbc", problem).lower == result.lower and "bound" in str(result)
    assert results[3].verdict == "refuted"


def test_ctrl_c_brings_back_a_whole_sweep(client, tmp_path):
    def press():
        wait_until(lambda: len(running(client, "certify_stored")) == 2)
        os.kill(os.getpid(), signal.SIGINT)

    with meanwhile(press):
        results = vb.certify_many([swirl(tmp_path, 300)] * 3, client=client, gap=0, time_limit=600)
    assert [result.stopped for result in results] == ["interrupted"] * 3


def test_ctrl_c_ends_a_sweep_on_one_machine(tmp_path):
    press = {"progress": lambda *_: signal.raise_signal(signal.SIGINT)}
    problem = swirl(tmp_path, 300)
    first, second = vb.certify_many([(problem, press), problem], gap=0, time_limit=600, side="lower")
    assert (first.stopped, second.stopped) == ("interrupted", "interrupted") and first.lower is not None


def test_a_sweep_names_the_item_that_is_wrong(client, tmp_path):
    walk = vb.load(written(tmp_path, WALK))
    for items, words in (
        ([walk, (walk, {"gap": -1})], r"item 2 \(walk\): --gap"),
        ([(walk, {"gaps": 1})], "unknown option 'gaps'"),
        ([(walk, {"resume": "a.vbc"})], "cannot go to a worker"),
        (["walk.toml"], "item 1 is neither"),
        (walk, "takes a list"),
    ):
        with pytest.raises(vb.InputError, match=words):
            vb.certify_many(items, client=client)
    assert vb.certify_many([], client=client) == []


def test_workers_of_another_version_are_refused(client, tmp_path, monkeypatch):
    with connection.connected(client) as cluster:
        monkeypatch.setattr(connection, "release", lambda: "older")
        with pytest.raises(vb.InputError, match="another version"):
            tubes_on_a_grid(swirl(tmp_path), 4, cluster)
    with pytest.raises(vb.InputError, match=r"worker at .* another version"):
        vb.certify(swirl(tmp_path), client=client)


def test_a_worker_that_rounds_otherwise_is_refused(client, tmp_path):
    def round_towards(mode):
        import ctypes
        import ctypes.util

        return ctypes.CDLL(ctypes.util.find_library("m")).fesetround(mode)

    workers = list(client.nthreads())
    towards_zero = 0xC00 if os.uname().machine == "x86_64" else 0xC00000

    def in_task_threads(mode):
        client.gather([client.submit(round_towards, mode, workers=[w], pure=False) for w in workers])

    in_task_threads(towards_zero)
    try:
        with pytest.raises(vb.UnsafeArithmetic, match=r"worker at .* rounding mode"):
            vb.certify_many([swirl(tmp_path)], client=client)
    finally:
        in_task_threads(0)


def test_a_missing_scheduler_is_bad_input(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "_CONNECT_SECONDS", 0.2)
    problem = written(tmp_path, WALK)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        ran = run("certify", problem, "-o", tmp_path / "a.vbc", "--scheduler", address)
    assert ran.is_refusal("no Dask scheduler answers", address)
    with local_cluster(0) as empty, pytest.raises(vb.InputError, match="no workers"):
        vb.certify(vb.load(problem), client=empty.scheduler_address)
    with pytest.raises(vb.InputError, match="expected an open Dask client"):
        vb.certify(vb.load(problem), client=8786)
