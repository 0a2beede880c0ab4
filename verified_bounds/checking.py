"""`check`, by the product's own arithmetic or by the independent auditor."""

import os
from collections.abc import Callable

from verified_bounds.errors import UnreadableCertificate
from verified_bounds.model.problem import Problem
from verified_bounds.model.written import problem_text
from verified_bounds.proof import check as compiled
from verified_bounds.proof.certificate import Certificate
from verified_bounds.proof.check import Checked, Number
from verified_bounds.proof.cluster import Cluster, Scheduler, connected


def check(
    certificate: str | os.PathLike[str],
    problem: Problem | None = None,
    *,
    at_least: Number | None = None,
    at_most: Number | None = None,
    exact: bool = False,
    progress: Callable[[float], None] | None = None,
    client: Scheduler = None,
) -> Checked:
    """Prove a certificate's claims again. Raises `UnreadableCertificate` for a file that is not one.

    With `problem`, it must also be about that problem; with `at_least` or `at_most`, it must prove that much.
    With `exact`, the auditor proves the claims and gives every number, and tells `progress` the share done.
    With `client`, a Dask client or a scheduler's address, workers share the work, and their answers are trusted.
    """
    with connected(client) as cluster:
        if not exact:
            return compiled.check(certificate, problem, at_least=at_least, at_most=at_most, cluster=cluster)
        # The auditor has no words for a problem, so the product reads the file too.
        read = compiled.read_matching(certificate, problem, at_least, at_most)
        return read if isinstance(read, Checked) else _audited(certificate, read, progress, cluster)


def _audited(
    path: str | os.PathLike[str],
    read: Certificate,
    progress: Callable[[float], None] | None,
    cluster: Cluster | None,
) -> Checked:
    from verified_bounds import auditor
    from verified_bounds.cluster_audit import ClusterAudit

    try:
        verdict = auditor.audit(path, progress, None if cluster is None else ClusterAudit(cluster, path))
    except auditor.Unreadable as error:
        raise UnreadableCertificate(str(error)) from None
    if verdict["valid"]:
        verdict |= {
            "problem": problem_text(read.knowledge.problem),
            "assumptions": read.assumptions,
        }
    return Checked(**verdict)
