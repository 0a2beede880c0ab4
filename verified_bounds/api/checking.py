"""`check`, by the product's own arithmetic or by the independent auditor, within limits on time and memory."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from verified_bounds.api.opening import read_certificate
from verified_bounds.arithmetic.environment import require_safe_arithmetic
from verified_bounds.claims.question import Number, Question, question_of
from verified_bounds.cluster.connection import Cluster, Scheduler, connected
from verified_bounds.cluster.sample_jobs import sample_spreader
from verified_bounds.cluster.tube_jobs import tube_spreader
from verified_bounds.errors import InputError, UnreadableCertificate, UnsafeArithmetic
from verified_bounds.halting import halting_by
from verified_bounds.model.problem import Problem
from verified_bounds.model.rules.validation import require_problem
from verified_bounds.model.stored.difference import first_difference
from verified_bounds.proof.certificate import check as compiled
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.certificate.published import Checked, illustrated
from verified_bounds.proof.watch import Halted, Watch
from verified_bounds.search.budget import Budget, checking_seconds, require_limits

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
    seed: int | None = None,
    time_limit: float | None = None,
    memory_limit: float | None = None,
    progress: Callable[[float], None] | None = None,
    client: Scheduler = None,
) -> Checked:
    """Prove a certificate's claims again. Raises `UnreadableCertificate` for a file that is not one.

    With `problem`, it must also be about that problem. With `at_least` or `at_most`, it must prove that much of every
    run or, with `probability`, of a run with at least that probability.
    With `exact`, the auditor proves the claims, gives every number and the words, and tells `progress` the share done.
    With `seed`, sampled runs are also drawn afresh, and the numbers are those that the new draws prove.
    With `client`, a Dask client or a scheduler's address, workers share the work, and `trusted` names them.
    It gives up with an `InputError` after `time_limit` seconds, which by default grow with the file's size, or at
    `memory_limit` GB, which is as in `certify`.
    """
    question = question_of(at_least, at_most, probability)
    if seed is not None and not (type(seed) is int and 0 <= seed < 2**128):
        raise InputError("--seed is a whole number from 0 to 2**128 - 1")
    asked = question if question.is_asked else None
    seconds = checking_seconds(certificate, exact) if time_limit is None else time_limit
    with connected(client) as cluster, _within(seconds, memory_limit) as watch:
        # The auditor takes the premises on trust, so the product tests them against the log in any case.
        read = _obeying(watch, partial(_read_matching, certificate, problem, watch))
        if isinstance(read, Checked):
            return read
        if exact:
            checked = _audited(certificate, read, asked, seed, progress, cluster, watch)
        else:
            spread = tube_spreader(cluster, read.knowledge.problem)
            samples = sample_spreader(cluster, read.knowledge.problem) if read.laws else None
            checked = _obeying(watch, partial(compiled.check, read, asked, watch, spread, samples, seed))
        if checked.problem and not checked.valid and read.law_claims and question.is_of_every_run:
            checked.reason = f"{checked.reason}. Its claims about laws answer only with --probability"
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
    require_limits(seconds, memory_limit)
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


def _read_matching(
    path: str | os.PathLike[str], problem: Problem | None, watch: Watch
) -> Certificate | Checked:
    """The certificate, not yet proved; or the verdict, if it could not be valid for this problem."""
    require_safe_arithmetic()
    if problem is not None:
        require_problem(problem, "check")
    try:
        read = read_certificate(path, watch)
    except (UnreadableCertificate, UnsafeArithmetic):
        raise
    except InputError as error:
        return Checked(valid=False, reason=f"its problem contradicts itself: {error}")
    if problem is not None and (key := first_difference(read.knowledge.problem, problem)):
        return Checked(valid=False, reason=f"it is about another problem: {key} differs")
    return read


def _audited(
    path: str | os.PathLike[str], read: Certificate, asked: Question | None, seed: int | None,
    progress: Callable[[float], None] | None, cluster: Cluster | None, watch: Watch,
) -> Checked:  # fmt: skip
    """All is the auditor's, the problem and the assumptions too, but the boxes and a refutation."""
    from verified_bounds.api.auditing import audit

    checked, start_bounds = audit(path, read, asked, seed, progress, cluster, watch)
    if start_bounds is None:
        return checked
    more = _obeying(
        watch, partial(illustrated, vars(checked), read, start_bounds, asked or read.question, watch)
    )
    return replace(checked, **more)
