import numpy as np
import pytest
from cases.logged_problems import problem_of
from cases.random_hints import objective_of
from drivers.certified import certified

from verified_bounds.proof.tubes.propagation import plain_tube
from verified_bounds.search.legs.blocks import blocks_of
from verified_bounds.search.legs.cut_search import CutSearch
from verified_bounds.search.legs.frames import coordinates, fitted_shears
from verified_bounds.search.runs.worst_run import RunFinder
from verified_bounds.search.strategy import Aim

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# A stiffening spring under gusts. Its position is read by two lags, which hardly push back.
SPRING = """
horizon = 40
reward = "-(x**2 + v**2)"
start = { lag = 0, x = [0.8, 1], v = [-0.1, 0.1], slow = 0 }
disturbance.w = [-0.4, 0.4]

[next]
x = "x + 0.2*next.v"
v = "v + 0.2*(w - 0.5*v - x - CURVE + 0.01*slow)"
lag = "0.5*lag + 0.5*x"
slow = "0.5*slow + 0.5*lag"
"""


def spring(curve="x**3", more=""):
    return problem_of(more + SPRING.replace("CURVE", curve))


def searched(problem, rounds):
    objective = objective_of(problem)
    finder = RunFinder(objective)
    finder.sample()
    search = CutSearch(objective, finder)
    return finder, [search.advance(Aim(1.01 * finder.best.total, True, None)) for _ in range(rounds)]


def test_it_bounds_a_problem_on_which_a_tube_from_a_single_start_blows_up():
    finder, proofs = searched(spring(), 5)
    objective, proof = finder.objective, proofs[-1]
    finder.sample(2000)
    finder.polish()
    worst, start = finder.best.total, finder.best.start[np.newaxis]
    assert all(found.start_bounds.bound <= worst for found in proofs)
    assert plain_tube(64, 8).follow(objective, start, start).lowest[0] < 100 * worst
    assert proof.start_bounds.bound > 1.3 * worst
    assert proof.hints.prove(objective).bound == proof.start_bounds.bound
    resumed = CutSearch(objective, finder)
    assert resumed.resume(proof.hints).start_bounds.bound == proof.start_bounds.bound
    assert resumed.advance(Aim(worst, True, None)).start_bounds.bound <= worst


def test_it_leaves_a_linear_plant_to_the_others():
    assert searched(spring("x"), 1)[1] == [None]


def test_its_bounds_do_not_depend_on_the_threads(monkeypatch):
    bounds = []
    for threads in ("1", "3"):
        monkeypatch.setenv("VERIFIED_BOUNDS_THREADS", threads)
        bounds.append([proof.start_bounds.bound for proof in searched(spring(), 4)[1]])
    assert bounds[0] == bounds[1] and np.isfinite(bounds[0][-1])


def test_certify_proves_a_least_reward_by_it():
    result = certified(spring(more='return = "min"'), at_least=-9, method="tubes", time_limit=120)
    assert (result.verdict, result.method) == ("proved", ["cut tubes"])


def test_a_frame_whitens_the_runs_and_keeps_drivers_and_parameters_apart():
    objective = objective_of(spring("k*x", "parameter.k = [0.5, 1]"))
    finder, names = RunFinder(objective), [state.name for state in objective.system.states]
    starts = finder.random_starts(400)
    trace = finder.simulator.run(starts, finder.random_noise(400), trace=True).trace
    stations = np.arange(0, 40, 4)
    visits = np.concatenate([starts[:, np.newaxis], trace[..., :5]], axis=1)[:, stations]
    blocks = blocks_of(finder, stations, visits)
    assert [[names[i] for i in block] for block in blocks] == [["k"], ["x", "v"], ["lag"], ["slow"]]
    shear = fitted_shears(objective, visits, blocks)[5].astype(float)
    assert np.abs(np.corrcoef(visits[:, 5].T) - np.eye(5)).max() > 0.8
    assert np.abs(np.corrcoef(coordinates(visits[:, 5], shear).T) - np.eye(5)).max() < 0.3
    assert not shear[names.index("k")].any()
    # Moving the last lag alone moves one coordinate alone.
    moved = coordinates(np.eye(5)[[names.index("slow")]], shear)
    assert np.count_nonzero(np.abs(moved) > 1e-4 * np.abs(moved).max()) == 1
