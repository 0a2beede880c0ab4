import array
import collections
import copy
import cProfile
import dataclasses
import datetime
import enum
import functools
import importlib
import io
import itertools
import logging
import os
import queue
import random
import re
import secrets
import sys
import threading
import time
import types
import uuid
import warnings
import weakref

import gymnasium
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.interpolate
import scipy.stats
from cases.tracing import problem_of, traced

from verified_bounds.errors import InputError

NEVER = 1e-12  # no sample would show a draw this rare
FAR = 1e9  # nor reach a state this large
RNG = np.random.default_rng(0)
LEGACY = np.random.RandomState(0)
OWN = random.Random(0)
NORMAL = scipy.stats.norm(0, 1)
SPACE = gymnasium.spaces.Box(0, 1, seed=0)
BY_NAME = {"noise": [(RNG.random,)]}
NO_SEED = None
ONE_BYTE = functools.partial(os.urandom, 1)


def exploring(draw):
    return lambda x: 5.0 if draw() < NEVER else x


@functools.cache
def shared_generator():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("function", "culprit"),
    [
        (exploring(random.random), "`random`"),
        (exploring(lambda: random.gauss(9, 0.1)), "`random`"),
        (exploring(np.random.rand), "`np.random`"),
        (exploring(lambda: RNG.random()), "`RNG`"),
        (exploring(lambda: LEGACY.rand()), "`LEGACY`"),
        (exploring(lambda: OWN.random()), "`OWN`"),
        (exploring(lambda: BY_NAME["noise"][0][0]()), "`BY_NAME['noise'][0]`"),
        (exploring(lambda: RNG.spawn(1)[0].random()), "`RNG`"),
        (exploring(lambda: shared_generator().random()), "`shared_generator`"),
        (exploring(lambda: 9 + NORMAL.rvs()), "`rvs`"),
        (exploring(lambda: scipy.stats.uniform.rvs(random_state=RNG)), "`RNG`"),
        (exploring(lambda: SPACE.sample()[0]), "`SPACE._np_random`"),
        (exploring(lambda: np.random.default_rng().random()), "default_rng()"),
        (exploring(lambda: np.random.RandomState().rand()), "RandomState()"),
        (exploring(lambda: np.random.RandomState(NO_SEED).rand()), "RandomState(NO_SEED)"),
        (
            exploring(lambda: np.random.RandomState(0).rand() * np.random.default_rng().random()),
            "default_rng()",
        ),
        (exploring(lambda: random.Random().random()), "Random()"),
        (exploring(lambda: secrets.randbits(60)), "randbits"),
        (exploring(lambda: 1 + os.urandom(1)[0]), "urandom"),
        (exploring(lambda: uuid.uuid4().int), "uuid4"),
        (exploring(lambda: 1 + ONE_BYTE()[0]), "urandom"),
        (exploring(lambda: pl.Series([1, 2]).sample(1)[0]), "sample(1)"),
        (lambda x, rng=RNG: 5.0 if rng.random() < NEVER else x, "`rng`"),
        (functools.partial(lambda rng, x: 5.0 if rng.random() < NEVER else x, RNG), "random numbers"),
        (lambda x: x + (x > FAR and RNG.random() < NEVER), "`RNG`"),
        (lambda x: x + (isinstance(x, float) and RNG.random() < NEVER), "`RNG`"),
    ],
)
def test_any_draw_is_refused_however_rarely_it_matters(function, culprit):
    with pytest.raises(InputError, match=re.escape(culprit) + ".*disturbance"):
        problem_of(function)


@pytest.mark.parametrize(
    "clock",
    [
        time.time,
        time.perf_counter_ns,
        functools.partial(time.monotonic),
        lambda: datetime.datetime.now().year,
        lambda: datetime.date.today().year,
        lambda: time.localtime().tm_year,
        lambda: pd.Timestamp.now().year,
    ],
)
def test_reading_the_clock_is_refused(clock):
    with pytest.raises(InputError, match=r"reads the clock.*`step`"):
        problem_of(exploring(clock))


class Mode(enum.Enum):
    RUN, STOP = range(2)


@dataclasses.dataclass(frozen=True)
class Count:
    n: int


class Slotted:
    __slots__ = ("on",)


def store_in(kind):
    """A place that outlives calls, as functions that read and write it."""
    match kind:
        case "closure":
            value = 0

            def write(new):
                nonlocal value
                value = new

            return lambda: value, write
        case "global":
            globals()["kept"] = 0
            return lambda: kept, set_kept
        case "default":

            def access(new=None, box=[0]):  # noqa: B006
                box[0] = box[0] if new is None else new
                return box[0]

            return access, access
        case "enum":
            state = types.SimpleNamespace(mode=Mode.RUN)
            return lambda: state.mode is Mode.STOP, lambda _: setattr(state, "mode", Mode.STOP)
        case "new attribute":
            state = Slotted()
            return lambda: hasattr(state, "on"), lambda new: setattr(state, "on", new)
        case "event":
            event = threading.Event()
            return event.is_set, lambda _: event.set()
        case "set":
            seen = set()
            return lambda: len(seen), seen.add
        case "queue":
            waiting = queue.Queue()
            return lambda: waiting.qsize(), lambda new: waiting.put(new)
        case "environment":
            return lambda: "TRACED_LATCH" in os.environ, lambda _: os.environ.update(TRACED_LATCH="1")
        case "frame":
            frame = pd.DataFrame({"on": [0]})
            return lambda: frame.on[0], lambda new: frame.loc.__setitem__((0, "on"), new)
        case "polars":
            table = pl.DataFrame({"on": [0]})
            return lambda: table[0, "on"], lambda new: table.__setitem__((0, "on"), new)
        case "records":
            records = [Pid(0) for _ in range(5000)]
            return lambda: records[4000].integral, records[4000].__init__
        case "rows":
            rows = [{"on": 0} for _ in range(5000)]
            return lambda: rows[4000]["on"], lambda new: rows[4000].update(on=new)
    if kind in OWNERS:
        owner = OWNERS[kind]()
        owner.on = 0

        def assign(new):
            owner.on = new

        return lambda: owner.on, assign
    items = ITEMS[kind]()
    return lambda: items[0], functools.partial(items.__setitem__, 0)


def set_kept(new):
    global kept
    kept = new


OWNERS = {
    "attribute": types.SimpleNamespace,
    "slot": Slotted,
    "class": lambda: type("Holder", (), {}),
    "function": lambda: lambda: None,
    "module": lambda: types.ModuleType("settings"),
    "thread": threading.local,
}
ITEMS = {
    "list": lambda: [0],
    "dict": lambda: {0: 0},
    "counter": collections.Counter,
    "deque": lambda: collections.deque([0]),
    "array": lambda: np.zeros(2),
    "view": lambda: np.zeros((2, 2)).T[1],
    "large array": lambda: np.zeros(100_000),
    "bytes": lambda: array.array("i", [0]),
}
NUMBERS = ["closure", "global", "default", "frame", "rows", "records", *OWNERS, *ITEMS]


@pytest.mark.parametrize("kind", [*NUMBERS, "enum", "new attribute", "event", "set", "queue", "environment"])
def test_a_latch_on_a_path_that_no_sample_takes_is_refused(kind):
    read, write = store_in(kind)

    def latch(x):
        was_set = read()
        if x > FAR:
            write(1)
        return -x if was_set else x

    try:
        with pytest.raises(InputError, match=r"reward: the function changes `.*make it a state"):
            problem_of(latch)
    finally:
        os.unsetenv("TRACED_LATCH")
    assert not read() or kind in ("frame", "rows", "records", "bytes")


@pytest.mark.parametrize("kind", ["frame", "polars", "rows", "bytes"])
def test_a_latch_that_one_attempt_left_set_does_not_pass_the_next(kind):
    read, write = store_in(kind)

    def latch(x):
        if x > FAR:
            write(1)
        return -x if read() else x

    for message in ("the function changes", "an earlier attempt", "an earlier attempt"):
        with pytest.raises(InputError, match=message):
            problem_of(latch)
    write(0)
    assert traced(lambda x: -x if read() else x) == "x"


@pytest.mark.parametrize("kind", NUMBERS)
def test_a_counter_that_matters_only_much_later_is_refused(kind):
    read, write = store_in(kind)

    def tiring(x):
        write(read() + 1)
        return x if read() < FAR else 0

    with pytest.raises(InputError, match="make it a state"):
        problem_of(tiring)


class Pid:
    def __init__(self, integral):
        self.integral, self.last = integral, None

    def __call__(self, x):
        self.integral += 1e-30 * x
        return -x - np.sum(self.integral)

    def damped(self, x):
        change, self.last = (0 if self.last is None else x - self.last), x
        return -x - change

    def homing(self, x):
        if self.last is None:
            self.last = x
        return x - self.last

    def tiring(self, x):
        self.last = Count(self.last.n + 1 if self.last else 0)
        return x if self.last.n < FAR else 0


def first_a_then_b():
    flags = {}

    def function(x):
        if x > FAR:
            flags["a"] = True
        if x < -FAR:
            flags["b"] = True
        return 1 if -1 < x < 1 and "b" in flags and "a" not in flags else 0

    return function


def until_spent(take):
    def function(x):
        try:
            return 0 if take() is None else x
        except IndexError:
            return 0

    return function


def following(items):
    return lambda x: x * next(items)


@pytest.mark.parametrize(
    ("function", "culprit"),
    [
        (Pid(0.0), "`self.integral`"),
        (Pid(np.zeros(1)), "self.integral +="),
        (Pid(0).damped, "`self.last`"),
        (Pid(0).homing, "`self.last`"),
        (Pid(0).tiring, "`self.last`"),
        (first_a_then_b(), "`flags`"),
        (following(itertools.cycle([1] * 5000 + [2])), "`items`"),
        (following(1 + (k > FAR) for k in itertools.count()), "`items`"),
        (following(map(float, io.StringIO("1\n" * 5000))), "`items`"),
        (following(iter([])), "`items`"),
        (until_spent(lambda ones=itertools.repeat(1, 10**6): next(ones, None)), "`ones`"),  # noqa: B008
        (until_spent(lambda budget=[1] * 1500: budget.pop()), "`budget`"),
    ],
)
def test_memory_is_named_and_is_refused_again(function, culprit):
    for _ in range(2):
        with pytest.raises(InputError, match=re.escape(culprit) + ".* a state"):
            problem_of(function)


@pytest.mark.parametrize(("off", "on"), [(False, True), (0, 1), ("fill", "drain"), (Mode.RUN, Mode.STOP)])
def test_a_latch_that_an_earlier_simulation_set_is_refused(off, on):
    draining = off

    def policy(x):
        nonlocal draining
        if x > 2:
            draining = on
        return -1 if draining == on else 1

    policy(3)
    with pytest.raises(InputError, match="changes `draining`"):
        problem_of(policy)
    assert draining is on


def test_memory_in_a_file_or_a_thread_is_refused(tmp_path):
    (file := tmp_path / "calls").write_text("")
    with pytest.raises(InputError, match="calls` is both written and read"):
        problem_of(lambda x: x + (file.write_text(file.read_text() + ".") > FAR))
    with pytest.raises(InputError, match="another thread"):
        problem_of(lambda x: threading.Thread(target=int).start() or x)


def test_one_function_may_not_read_what_another_writes():
    shared = types.SimpleNamespace(steps=0)

    def policy(x):
        shared.steps += 1
        return x

    assert traced(policy) == "x"
    with pytest.raises(InputError, match=r"\[policy\] u: the function changes `shared.steps`"):
        problem_of(lambda u: u if shared.steps < FAR else 0, policy={"u": policy})


@pytest.fixture
def helper(tmp_path, monkeypatch):
    """Writes a module that is not yet imported."""
    monkeypatch.syspath_prepend(tmp_path)
    yield (tmp_path / "traced_helper.py").write_text
    sys.modules.pop("traced_helper", None)


def lazily(x):
    import traced_helper

    return traced_helper.f(x)


@pytest.mark.parametrize("imported", [False, True])
@pytest.mark.parametrize(
    ("text", "culprit"),
    [
        ("import numpy\nrng = numpy.random.default_rng(0)\ndef f(x): return x + (rng.random() < 0)", "rng`"),
        ("on = 0\ndef f(x):\n global on\n was = on\n if x > 1e9: on = 1\n return x + was", "on`"),
    ],
)
def test_another_modules_globals_are_watched(helper, text, culprit, imported):
    helper(text)
    if imported:
        importlib.import_module("traced_helper")
    with pytest.raises(InputError, match=culprit):
        problem_of(lazily)


def test_what_an_import_does_is_not_the_functions_doing(helper):
    helper("import time, random\nloaded = time.time(), random.random()\ndef f(x): return 2*x")
    assert traced(lazily) == "2*x"


@functools.lru_cache
def cached_gain(k):
    return np.array([2.0 + 0 * k])


class Agent:
    def __init__(self):
        self.gain, self.ready, self.curve, self.memo = None, False, None, {}
        self.history, self.calls, self.total, self.saturated = [], 0, 0.0, False
        self.sides, self.series = collections.Counter(), collections.defaultdict(list)
        self.rng, self.stream = np.random.default_rng(0), iter([1])

    @functools.cached_property
    def cached(self):
        return 2

    def lazy(self, x):
        if self.gain is None:
            self.gain = np.array([2.0])
        return self.gain[0] * x

    def set_up(self, x):
        if not self.ready:
            self.gain, self.ready = 2, True
        return self.gain * x

    def fitted(self, x):
        if self.curve is None:
            self.curve = scipy.interpolate.interp1d([0, 1], [2, 2])
        return float(self.curve(0)) * x

    def memoised(self, x, step):
        key = list(range(12))[step]
        if key not in self.memo:
            self.memo[key] = 2
        return self.memo[key] * x

    def recording(self, x):
        self.calls += 1
        self.total = abs(x) + self.total
        self.history.append((self.calls, x))
        self.saturated = bool(x > 1)
        self.sides["above" if self.saturated else "below"] += 1
        self.series["x"].append(x)
        self.last = Count(x)
        return self.cached * x

    def scratch(self, x):
        self.total = 2 * x
        return self.total

    def greedy(self, x, explore=False):
        return self.rng.random() * next(self.stream) if explore else 2 * x


def reporting(x):
    logging.getLogger("traced").warning("at %s", x)
    warnings.warn("untuned", stacklevel=1)
    print(f"{x:.2f}", file=sys.stderr)
    return 2 * x


def reseeding(x):
    np.random.seed(0)
    return 2 * x + (np.random.rand() > 1)


def used_once(function):
    function(1.0)
    return function


FRAME = pd.DataFrame({"gain": [2.0, 3.0], "name": ["a", "b"]})
SEED = types.SimpleNamespace(value=3)


@pytest.mark.filterwarnings("ignore:untuned")
@pytest.mark.parametrize(
    "function",
    [
        Agent().lazy,
        Agent().set_up,
        used_once(Agent().set_up),
        Agent().fitted,
        Agent().recording,
        used_once(Agent().recording),
        Agent().scratch,
        Agent().greedy,
        reporting,
        reseeding,
        lambda x: cached_gain(1)[0] * x,
        lambda x: FRAME.loc[0, "gain"] * x,
        lambda x: 4 * NORMAL.cdf(0) * x,
        lambda x: 2 * x + (np.random.default_rng(1).random() > 1) + (random.Random(1).random() > 1),
        lambda x: 2 * x + (np.random.RandomState(SEED.value).rand() > 1) + (copy.deepcopy(RNG).random() > 1),
        lambda x: 2 * x + (scipy.stats.uniform.rvs(random_state=0) > 1),
    ],
)
def test_caches_records_and_seeded_generators_are_not_memory(function):
    assert traced(function) == "2*x"


def test_weights_may_be_read_from_an_open_archive_or_through_a_proxy(tmp_path):
    np.savez(tmp_path / "weights.npz", gain=[2.0])
    with np.load(tmp_path / "weights.npz") as weights:
        assert traced(lambda x: weights["gain"][0] * x) == "2*x"
    agent = Agent()
    proxy = weakref.proxy(agent)
    assert traced(lambda x: proxy.lazy(x)) == "2*x"


def test_a_table_of_results_filled_on_many_paths_is_not_memory():
    assert traced(Agent().memoised) == traced(lambda x, step: ([2] * 12)[step] * x)


def test_one_of_very_many_objects_may_hold_a_cache_but_not_a_latch():
    agents = [Agent() for _ in range(600)]
    assert traced(lambda x: 2 * x if x > 0 else agents[-1].lazy(x)) == "2*x"

    def latch(x):
        was_ready = agents[-1].ready
        if not x < FAR:
            agents[-1].ready = True
        return 0 if was_ready else x

    with pytest.raises(InputError, match=re.escape("`agents[599].ready`")):
        problem_of(latch)


def test_no_symbol_is_left_in_the_users_objects():
    agent = Agent()
    problem_of(agent.recording)
    assert len(agent.history) == agent.calls
    assert all(isinstance(x, float) for x in (agent.total, *(x for _, x in agent.history)))


def test_a_profiler_keeps_running():
    with cProfile.Profile():
        before = sys.getprofile()
        traced(lambda x: x)
        assert sys.getprofile() is before
