"""Hands a certificate to the auditor, and takes its answer in the product's types."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from verified_bounds import auditor
from verified_bounds.claims.question import Question
from verified_bounds.cluster.audit_jobs import audit_spreader
from verified_bounds.cluster.connection import Cluster
from verified_bounds.errors import UnreadableCertificate, UnsafeArithmetic
from verified_bounds.proof.certificate.check import shortfall
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.certificate.published import Checked
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.partition import Partition
from verified_bounds.proof.start_bounds import StartBounds
from verified_bounds.proof.watch import Watch

_MIGRATED = (
    "The file is of an earlier format. The product migrated it, and the problem shown is the one audited."
)


def audit(
    path: str | os.PathLike[str], read: Certificate, asked: Question | None, seed: int | None,
    progress: Callable[[float], None] | None, cluster: Cluster | None, watch: Watch,
) -> tuple[Checked, StartBounds | None]:  # fmt: skip
    """With the headline's start bounds, if every claim is proved."""

    def report(done: float) -> None:
        watch.check()
        if progress is not None:
            progress(done)

    kept: list[Any] = []
    question = asked or Question()
    threshold: dict[str, Any] = {"at_least" if question.side == "lower" else "at_most": question.threshold}
    try:
        with _in_todays_format(path, read) as current:
            spread = None if cluster is None else audit_spreader(cluster, current, watch)
            found = auditor.audit(
                current, report, probability=question.probability, seed=seed, spread=spread,
                keep=lambda *tree: kept.extend(tree), **threshold,
            )  # fmt: skip
    except auditor.Unreadable as error:
        raise UnreadableCertificate(str(error)) from None
    except auditor.UnsafeArithmetic as error:
        raise UnsafeArithmetic(str(error)) from None
    if not kept:
        return Checked(valid=False, reason=found["reason"]), None
    found["assumptions"] += [*[_MIGRATED] * read.is_migrated, *read.amendments]
    checked, (axes, cuts, values) = Checked(**found), kept
    if not checked.valid:
        checked.reason = shortfall(checked, question)
    partition = Partition(axes.astype("int64"), cuts)
    start = Objective.of(read.headline, read.knowledge, watch).start
    return checked, StartBounds(start, partition, partition.least_below(values.copy()))


@contextlib.contextmanager
def _in_todays_format(path: str | os.PathLike[str], read: Certificate) -> Iterator[Path]:
    if not read.is_migrated:
        yield Path(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        read.save(copy := Path(folder, "migrated.vbc"))
        yield copy
