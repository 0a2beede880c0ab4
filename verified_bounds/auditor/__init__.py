"""An independent checker of certificates, in Arb's ball arithmetic and exact rationals.

It follows docs/certificate.md, and imports nothing from the rest of the package: copy this folder anywhere
that has python-flint, NumPy and tqdm, and run `python -m auditor FILE`. Read it in this order.

    numbers      ranges, forms, curves, network
    the file     archive, graph, problem, log
    knowledge    odds, learning, lipschitz, system
    one step     tape, step, objective
    proofs       trees, cells, shared_cells, tubes, then atoms, sweep, regions
    the verdict  conditions, starts, published, claims
    its running  workers, running
"""

from .archive import Unreadable
from .running import UnsafeArithmetic, audit

__all__ = ["Unreadable", "UnsafeArithmetic", "audit"]
