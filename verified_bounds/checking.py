"""`check`, by the product's own arithmetic or by the independent auditor."""

import contextlib
import math
import os
from collections.abc import Callable, Iterator

from verified_bounds.errors import InputError, UnreadableCertificate
from verified_bounds.model.problem import Problem
from verified_bounds.model.written import problem_text
from verified_bounds.proof import check as compiled
from verified_bounds.proof.certificate import Certificate
from verified_bounds.proof.check import Checked, Number
from verified_bounds.proof.cluster import Cluster, Scheduler, connected
from verified_bounds.proof.watch import Halted, Watch
from verified_bounds.search.budget import Budget


def check(
    certificate: str | os.PathLike[str],
    problem: Problem | None = None,
    *,
    at_least: Number | None = None,
    at_most: Number | None = None,
    exact: bool = False,
    memory_limit: float | None = None,
    progress: Callable[[float], None] | None = None,
    client: Scheduler = None,
) -> Checked:
    """Prove a certificate's claims again. Raises `UnreadableCertificate` for a file that is not one.

    With `problem`, it must also be about that problem; with `at_least` or `at_most`, it must prove that much.
    With `exact`, the auditor proves the claims and gives every number, and tells `progress` the share done.
    With `client`, a Dask client or a scheduler's address, workers share the work, and their answers are trusted.
    It gives up with an `InputError` if it needs more than `memory_limit` GB, which is as in `certify`.
    """
    with connected(client) as cluster, _within(memory_limit) as watch:
        if not exact:
            return compiled.check(
                certificate, problem, at_least=at_least, at_most=at_most, cluster=cluster, watch=watch
            )
        # The auditor has no words for a problem, so the product reads the file too.
        read = compiled.read_matching(certificate, problem, at_least, at_most, watch)
        return read if isinstance(read, Checked) else _audited(certificate, read, progress, cluster, watch)


@contextlib.contextmanager
def _within(memory_limit: float | None) -> Iterator[Watch]:
    """A tiny certificate can ask for any amount of memory."""
    if memory_limit is not None and not memory_limit > 0:
        raise InputError(f"--memory-limit must be more than 0, not {memory_limit}")
    with Budget(math.inf, memory_limit) as budget:
        budget.monitor()
        with contextlib.suppress(Halted, MemoryError):
            yield budget.watch
            return
    raise InputError(
        "the certificate needs more memory than it may take, so there is no verdict: "
        "raise --memory-limit if the machine has more"
    )


def _audited(
    path: str | os.PathLike[str],
    read: Certificate,
    progress: Callable[[float], None] | None,
    cluster: Cluster | None,
    watch: Watch,
) -> Checked:
    from verified_bounds import auditor
    from verified_bounds.cluster_audit import ClusterAudit

    def report(done: float) -> None:
        watch.check()
        if progress is not None:
            progress(done)

    try:
        verdict = auditor.audit(path, report, None if cluster is None else ClusterAudit(cluster, path))
    except auditor.Unreadable as error:
        raise UnreadableCertificate(str(error)) from None
    if verdict["valid"]:
        verdict |= {
            "problem": problem_text(read.knowledge.problem),
            "assumptions": read.assumptions,
        }
    return Checked(**verdict)
