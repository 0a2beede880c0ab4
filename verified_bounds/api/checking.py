"""`check`, by the product's own arithmetic or by the independent auditor, within limits on time and memory."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import psutil

from verified_bounds.api import checked as compiled
from verified_bounds.api.migration import read_certificate
from verified_bounds.claims.question import Number, Question, question_of
from verified_bounds.cluster.connection import Cluster, Scheduler, connected
from verified_bounds.errors import InputError, UnreadableCertificate, UnsafeArithmetic
from verified_bounds.halting import halting_by
from verified_bounds.model.problem import Problem
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.certificate.published import Checked, illustrated
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.partition import Partition
from verified_bounds.proof.start_bounds import StartBounds
from verified_bounds.proof.watch import Halted, Watch
from verified_bounds.search.budget import Budget, checking_seconds

Found = TypeVar("Found")

_POLL = 0.05
_GRACE = 1.0  # seconds for halted work to end by itself


def check(
    certificate: str | os.PathLike[str],
    problem: Problem | None = None,
    *,
    at_least: Number | None = None,
    at_most: Number | None = None,
    probability: Number | None = None,
    exact: bool = False,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    progress: Callable[[float], None] | None = None,
    client: Scheduler = None,
) -> Checked:
    """Prove a certificate's claims again. Raises `UnreadableCertificate` for a file that is not one.

    With `problem`, it must also be about that problem. With `at_least` or `at_most`, it must prove that much of every
    run or, with `probability`, of a run with at least that probability.
    With `exact`, the auditor proves the claims and gives every number, and tells `progress` the share done.
    With `client`, a Dask client or a scheduler's address, workers share the work, and `trusted` names them.
    It gives up with an `InputError` after `time_limit` seconds, which by default grow with the file's size, or at
    `memory_limit` GB, which is as in `certify`.
    """
    question = question_of(at_least, at_most, probability)
    asked = question if question.is_asked else None
    seconds = checking_seconds(certificate, exact) if time_limit is None else time_limit
    with connected(client) as cluster, _within(seconds, memory_limit) as watch:
        # The auditor has no words for a problem, so the product reads the file in any case.
        read = _obeying(watch, partial(compiled.read_matching, certificate, problem, watch))
        if isinstance(read, Checked):
            return read
        if exact:
            checked = _audited(certificate, read, asked, progress, cluster, watch)
        else:
            checked = _obeying(watch, partial(compiled.check, read, asked, cluster, watch))
        return checked if cluster is None else replace(checked, trusted=cluster.members())


def migrate(old: str, new: str, time_limit: float | None, memory_limit: float | None) -> tuple[str, ...]:
    """Returns what changed in the claims."""
    with _within(checking_seconds(old, False) if time_limit is None else time_limit, memory_limit) as watch:
        read = _obeying(watch, partial(read_certificate, old, watch))
    read.save(new)
    return read.amendments


@contextlib.contextmanager
def _within(seconds: float, memory_limit: float | None) -> Iterator[Watch]:
    """A tiny certificate can ask for any amount of either."""
    for option, value in (("--time-limit", seconds), ("--memory-limit", memory_limit)):
        if value is not None and not value > 0:
            raise InputError(f"{option} must be more than 0, not {value}")
    with Budget(seconds, memory_limit) as budget:
        budget.monitor()
        with contextlib.suppress(Halted, MemoryError):
            yield budget.watch
            return
    budget.watch.halt("memory")  # for work that is still under way; an earlier reason stays
    if budget.watch.reason == "time":
        raise InputError(
            f"the certificate needs more than {seconds:g} seconds, so there is no verdict: "
            "raise --time-limit if it is worth the wait"
        )
    raise InputError(
        "the certificate needs more memory than it may take, so there is no verdict: "
        "raise --memory-limit if the machine has more"
    )


def _obeying(watch: Watch, work: Callable[[], Found]) -> Found:
    """Work in another thread, so that a limit holds even within one long call that does not poll the watch."""
    outcome: Future[Found] = Future()

    def run() -> None:
        try:
            with np.errstate(all="ignore"), halting_by(watch.check):
                outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    try:
        threading.Thread(target=run, daemon=True).start()
    except RuntimeError as error:
        raise MemoryError("there is no room for a thread") from error
    try:
        while not wait([outcome], _POLL).done:
            watch.check()
    except BaseException:
        watch.halt("interrupted")
        wait([outcome], _GRACE)
        raise
    return outcome.result()


def _audited(
    path: str | os.PathLike[str],
    read: Certificate,
    asked: Question | None,
    progress: Callable[[float], None] | None,
    cluster: Cluster | None,
    watch: Watch,
) -> Checked:
    from verified_bounds import auditor
    from verified_bounds.auditor.workers import at_work
    from verified_bounds.cluster.audit_jobs import ClusterAudit

    due = 0.0

    def report(done: float) -> None:
        nonlocal due
        if (began := time.monotonic()) >= due:
            watch.require_room(sum(map(_own_bytes, at_work.copy())))
            due = began + 10 * (time.monotonic() - began)  # many large workers are slow to measure
        watch.check()
        if progress is not None:
            progress(done)

    proved: list[Any] = []
    question = asked and (asked.side, asked.threshold, asked.probability)
    elsewhere = None if cluster is None else ClusterAudit(cluster, path)
    try:
        found = auditor.audit(path, report, elsewhere, asked=question, keep=proved.append)
    except auditor.Unreadable as error:
        raise UnreadableCertificate(str(error)) from None
    except auditor.UnsafeArithmetic as error:
        raise UnsafeArithmetic(str(error)) from None
    valid, reason = found.pop("valid"), found.pop("reason")
    if not proved:
        return Checked(valid=False, reason=reason)

    def conclude() -> Checked:
        start_bounds = _as_ours(proved[0], read, watch)
        more = illustrated(found, read, start_bounds, asked or read.question, watch)
        return compiled.concluded(valid, found | more, read, asked)

    return _obeying(watch, conclude)


def _own_bytes(pid: int) -> int:
    """What a forked worker takes besides the pages that it shares with this process."""
    try:
        worker = psutil.Process(pid)
        try:
            return int(worker.memory_full_info().uss)
        except psutil.AccessDenied:  # as on macOS
            return int(max(0, worker.memory_info().rss - psutil.Process().memory_info().rss))
    except psutil.Error:
        return 0


def _as_ours(audited: Any, read: Certificate, watch: Watch) -> StartBounds:
    """The auditor's start bounds of the headline, so that the boxes are those that it proved."""
    axes, cuts = zip(*audited.tree.nodes, strict=True)
    partition, values = Partition(np.array(axes), np.array(cuts)), np.full(len(axes), np.inf)
    values[list(audited.values)] = list(audited.values.values())
    start = Objective.of(read.claims[0].scope, read.knowledge, watch).start
    return StartBounds(start, partition, partition.least_below(values))
