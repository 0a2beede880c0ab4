"""Runs independent jobs on a Dask cluster. Its workers are trusted: nobody checks their answers."""

import contextlib
import functools
import hashlib
import itertools
import pickle
import secrets
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.errors import InputError
from verified_bounds.proof.watch import Halted, Watch

if TYPE_CHECKING:
    from distributed import Client, Future

Scheduler: TypeAlias = "Client | str | None"  # a client, a scheduler's address, or this machine alone
Task = Callable[[Any, Any, Watch], Any]  # takes an opened parcel, one job, and the watch to obey

WORTH_SECONDS = 0.25  # less work than this is done sooner than it is sent
_CONNECT_SECONDS = 10
_ROLL_CALL_SECONDS = 1.0
_POLL = 0.02

_interrupted: set[str] = set()  # in a worker: the sessions whose jobs are to wrap up


class Parcel:
    """Plain data that travels to each worker once, and the function that builds from it what jobs need."""

    def __init__(self, packed: bytes) -> None:
        self._packed, self._local = packed, threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self._packed,)

    def opened(self) -> Any:
        """Each thread opens its own, since graphs and workspaces are changed in use."""
        if not hasattr(self._local, "content"):
            opener, data = pickle.loads(self._packed)
            self._local.content = opener(data)
        return self._local.content


class Cluster:
    def __init__(self, client: "Client") -> None:
        self._client, self._session = client, secrets.token_hex(8)
        self._numbers, self._sent = itertools.count(), list["Future"]()
        self._scheduler, self._workers = client.scheduler.address, set[str]()
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise InputError("the cluster has no workers: start some with `dask worker ADDRESS`") from None
        for address, answer in client.run(_require_fit, release(), on_error="return").items():
            if isinstance(answer, Exception):
                raise InputError(f"the worker at {address} cannot be used: {answer}")
            self._workers.add(address)

    def members(self) -> list[str]:
        """All whose word a result may rest on: the scheduler, and each worker that was seen."""
        self.slots()
        workers = [f"the worker at {address}" for address in sorted(self._workers)]
        return [f"the scheduler at {self._scheduler}", *workers]

    def slots(self) -> list[str]:
        """A worker's address for each of its threads. Empty if the scheduler is gone."""
        client = self._client
        if client.status != "running":
            return []
        try:
            threads = client.sync(client.scheduler.ncores, callback_timeout=_CONNECT_SECONDS)
        except OSError:
            return []
        self._workers.update(threads)
        turns = range(max(threads.values(), default=0))
        return [address for turn in turns for address, count in threads.items() if turn < count]

    def send(self, opener: Callable[[Any], Any], data: Any) -> "Future":
        """The scheduler keeps the data too, so that it outlives any worker."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._sent.append(
                self._client.submit(Parcel, pickle.dumps((opener, data)), key=self._key("parcel"))
            )
        return self._sent[-1]

    def start(self, task: Task, parcel: "Future | None", jobs: Sequence[Any]) -> list["Future"]:
        """Jobs with a parcel are dealt round the workers. Dask would heap them where the parcel already is."""
        places = itertools.cycle([] if parcel is None else self.slots())
        return [
            self._client.submit(
                _work, task, parcel, pickle.dumps(job), release(), self._session, key=self._key(task.__name__),
                **({"workers": [place], "allow_other_workers": True} if (place := next(places, None)) else {}),
            )
            for job in (jobs if self._client.status == "running" else [])
        ]  # fmt: skip

    def map(
        self, task: Task, parcel: "Future | None", jobs: Sequence[Any], here: Callable[[Any], Any],
        tick: Callable[[float], None],
    ) -> list[Any]:  # fmt: skip
        """Each job's result, in order. `tick` is often told the share done, and may raise to give up.

        Dask repeats the jobs of a worker that dies. What the cluster loses altogether is done `here`.
        """
        futures, results = dict(enumerate(self.start(task, parcel, jobs))), dict[int, Any]()
        try:
            self._collect(futures, results, lambda: tick(len(results) / len(jobs)))
        finally:
            for future in futures.values():
                future.release()
        if lost := [index for index in range(len(jobs)) if index not in results]:
            warnings.warn("the cluster lost some of its work, which this machine now does", stacklevel=1)
        for index in lost:
            tick(len(results) / len(jobs))
            results[index] = here(jobs[index])
        return [results[index] for index in range(len(jobs))]

    def _collect(
        self, futures: dict[int, "Future"], results: dict[int, Any], tick: Callable[[], None]
    ) -> None:
        from distributed import KilledWorker

        changed, counted = threading.Event(), time.monotonic()
        for future in futures.values():
            future.add_done_callback(lambda _: changed.set())
        while futures:
            changed.wait(_POLL)
            changed.clear()
            tick()
            for index in [index for index, future in futures.items() if future.done()]:
                # After a timeout its worker has just died, and it is being done again.
                with contextlib.suppress(TimeoutError):
                    with contextlib.suppress(KilledWorker, CancelledError):
                        if (result := futures[index].result(timeout=_ROLL_CALL_SECONDS)) is not None:
                            results[index] = result
                    del futures[index]
            if time.monotonic() > counted + _ROLL_CALL_SECONDS:
                if not self.slots():
                    return
                counted = time.monotonic()

    def interrupt(self) -> None:
        """As Ctrl-C would: halt the watch of every job, running or still to come, but await its result."""
        if self.slots():
            self._client.run(_interrupt, self._session, on_error="ignore")

    def close(self) -> None:
        for parcel in self._sent:
            parcel.release()

    def _key(self, name: str) -> str:
        return f"verified_bounds_{name.strip('_')}-{self._session}{next(self._numbers)}"


@contextlib.contextmanager
def connected(scheduler: Scheduler) -> Iterator[Cluster | None]:
    """A client that the caller made stays open."""
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a cluster needs Dask: pip install 'verified-bounds[dask]'") from None
    with contextlib.ExitStack() as stack:
        if isinstance(scheduler, str) and scheduler:
            try:
                scheduler = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError) as error:
                raise InputError(
                    f"no Dask scheduler answers at {scheduler} ({error}): give the address that `dask scheduler` prints"
                ) from None
            stack.callback(scheduler.close)
        if not isinstance(scheduler, Client) or scheduler.status != "running":
            raise InputError(f"expected an open Dask client or a scheduler's address, not {scheduler!r}")
        yield stack.enter_context(contextlib.closing(Cluster(scheduler)))


@functools.cache
def release() -> str:
    """A digest of the package's source. Version numbers would not tell two checkouts apart."""
    root = Path(__file__).parents[1]
    sources = [
        path.read_text("utf-8") for path in root.rglob("*.py") if root / "_examples" not in path.parents
    ]
    return hashlib.sha256("".join(sorted(sources)).encode()).hexdigest()[:12]


def _require_fit(wanted: str) -> None:
    if release() != wanted:
        raise InputError(
            f"it runs another version of verified-bounds (source {release()}, not {wanted}): "
            "install the same one everywhere, and restart the workers"
        )
    require_safe_arithmetic()


def _interrupt(session: str) -> None:
    _interrupted.add(session)


def _work(task: Task, parcel: Parcel | None, job: bytes, wanted: str, session: str) -> Any:
    """Every job probes again: a worker may have joined late, and each thread has its own arithmetic."""
    from distributed import get_worker

    worker, watch, finished = get_worker(), Watch(), threading.Event()
    try:
        _require_fit(wanted)
    except InputError as error:
        raise type(error)(f"the worker at {worker.address} cannot be used: {error}") from None
    state = worker.state.tasks[worker.get_current_task()]

    def follow_client() -> None:
        while state.state != "cancelled" and session not in _interrupted:
            if finished.wait(_POLL):
                return
        watch.halt("interrupted")

    threading.Thread(target=follow_client, daemon=True).start()
    try:
        with np.errstate(all="ignore"):
            return task(parcel and parcel.opened(), pickle.loads(job), watch)
    except Halted:
        return None  # counts as lost, but is no error for the worker's log
    finally:
        finished.set()
