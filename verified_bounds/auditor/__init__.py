"""The auditor: a checker of certificates that is written from their specification, and shares no code with the prover.

It trusts Python, NumPy's IEEE arithmetic rounded to nearest, and FLINT. Read it in this order:

1. `entry.py`: a whole audit. `control.py` runs it, and `__main__.py` is the command.
2. `certificate/`: what the file holds (`records.py`), and how it is read and checked (`read.py`).
3. `numbers/`: `ranges.py` and `forms.py`, then the enclosures of `functions/` and of a `network/`.
4. `learning/`: what the log's rows establish, with which probability and confidence (`knowledge.py`).
5. `formulas/`: graphs of formulas (`graph.py`), and how they are evaluated (`evaluation.py`).
6. `flows/`: rates within a step (`field.py`), followed in sub-steps (`integration.py`).
7. `step/`: the closed loop that a claim is about (`system.py`), and one step of it (`step.py`).
   A requirement becomes a reward in `step/monitor/` (`outermost.py`).
8. `proofs/`: bounds by cells, terms, tubes, cut tubes, quadratics and states.
9. `regions/`: bounds with one region per step (`prove.py`).
10. `endless/`: the steps beyond the horizon (`tail.py`).
11. `laws/`: the draws of a random system (`system.py`), and sampled runs (`samples.py`).
12. `backups/`: bounds under those laws, step by step (`prove.py`).
13. `verdict/`: a claim's proofs together (`attempts.py`), the share of the starts, what is published,
    and the statement.
"""

from .control import Unreadable, UnsafeArithmetic
from .entry import audit, worker

__all__ = ["Unreadable", "UnsafeArithmetic", "audit", "worker"]
