"""The auditor: a checker of certificates that is written from their specification, and shares no code with the prover.

It trusts Python, NumPy's IEEE arithmetic rounded to nearest, and FLINT. Read it in this order:

1. `entry.py`: a whole audit. `control.py` runs it, and `__main__.py` is the command.
2. `certificate/`: what the file holds (`records.py`), and how it is read and checked (`read.py`).
3. `numbers/`: `ranges.py` and `forms.py`, then the enclosures of `functions/` and of a `network/`.
4. `learning/`: what the log's rows establish, with which probability and confidence (`knowledge.py`).
5. `formulas/` evaluates formulas, and `flows/` follows rates within a step.
   `step/`: the closed loop that a claim is about (`system.py`), and one step of it (`step.py`).
   A requirement becomes a reward in `step/monitor/`.
6. `proofs/`: bounds by cells, terms, tubes, cut tubes, quadratics and states. `regions/` has one region per step.
   `endless/` bounds the steps beyond the horizon (`tail.py`).
7. `laws/`: the draws of a random system (`system.py`), and sampled runs (`samples.py`). Then `backups/` (`prove.py`).
8. `verdict/`: a claim's proofs together (`attempts.py`), the share of the starts, what is published, and the statement.
"""

from .control import Unreadable, UnsafeArithmetic
from .entry import audit, worker

__all__ = ["Unreadable", "UnsafeArithmetic", "audit", "worker"]
