"""Lends a cluster to the auditor. Each worker reads the certificate itself, with the auditor's own reader."""

import functools
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from verified_bounds import auditor
from verified_bounds.cluster.connection import Cluster
from verified_bounds.proof.watch import Watch


def audit_spreader(cluster: Cluster, certificate: Path, watch: Watch) -> Callable[[Sequence[Any]], list[Any]]:
    """What `audit` takes as `spread`."""
    content = certificate.read_bytes()
    parcel, own = cluster.send(_worker, content), functools.cache(lambda: _worker(content))
    return lambda jobs: cluster.map(
        _audit, parcel, jobs, lambda job: _audit(own(), job, watch), lambda _: watch.check()
    )


def _worker(content: bytes) -> Callable[..., Any]:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "certificate.vbc")).write_bytes(content)
        return auditor.worker(path)


def _audit(work: Callable[..., Any], job: Any, watch: Watch) -> Any:
    return work(job, lambda _: watch.check())
