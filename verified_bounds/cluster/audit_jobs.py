"""Lends a cluster to the auditor. Each worker reads the certificate itself, with the auditor's own reader."""

import os
import tempfile
import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from flint import ctx

from verified_bounds.auditor.claims import read_proofs
from verified_bounds.auditor.ranges import PRECISION
from verified_bounds.auditor.workers import Report, forked
from verified_bounds.cluster import connection
from verified_bounds.cluster.connection import Cluster
from verified_bounds.proof.watch import Watch

_BATCHES = 4  # for each worker
_ONE_AT_A_TIME = threading.Lock()  # Arb's precision is a setting of the whole process


class _Batch(NamedTuple):
    """Arb's numbers cannot travel, so a proof's method goes by its name, and the proof by its place."""

    proof: int
    method: str
    arguments: tuple[Any, ...]
    items: Sequence[Any]


class ClusterAudit:
    """What `audit` takes as `elsewhere`."""

    def __init__(self, cluster: Cluster, certificate: str | os.PathLike[str]) -> None:
        self._cluster, self._parcel = cluster, cluster.send(_proofs, Path(certificate).read_bytes())

    def __call__(
        self, proofs: list[Any], function: partial[Any], items: Sequence[Any], seconds: float, report: Report
    ) -> list[Any]:
        if seconds < connection.WORTH_SECONDS or not (slots := len(self._cluster.slots())):
            return forked(function, items, seconds, report)
        method: Any = function.func
        count = min(len(items), slots * max(1, min(_BATCHES, int(seconds / slots))))
        place = proofs.index(method.__self__)
        batches = [_Batch(place, method.__name__, function.args, items[i::count]) for i in range(count)]
        found = self._cluster.map(
            _audit, self._parcel, batches, partial(_audit, proofs, watch=Watch()), report
        )
        return [found[i % count][i // count] for i in range(len(items))]


def _proofs(content: bytes) -> list[Any]:
    with _ONE_AT_A_TIME, ctx.workprec(PRECISION), tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "certificate.vbc")).write_bytes(content)
        return read_proofs(path)


def _audit(proofs: list[Any], batch: _Batch, watch: Watch) -> list[Any]:
    method, results = getattr(proofs[batch.proof], batch.method), []
    with _ONE_AT_A_TIME, ctx.workprec(PRECISION):
        for item in batch.items:
            watch.check()
            results.append(method(*batch.arguments, item))
    return results
