"""What a search ends with: the proved numbers, the runs, and how it went."""

from dataclasses import dataclass, field
from typing import Any

from verified_bounds.claims.scope import Side
from verified_bounds.model.problem import Problem
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.certificate.published import Published
from verified_bounds.proof.start_bounds import StartBounds

_NOT_JSON = {"json": False}


@dataclass(kw_only=True)
class Solution(Published):
    """Users meet it as `vb.Result`, which adds text and saving."""

    worst: dict[str, Any] | None = field(default=None, repr=False)
    best: dict[str, Any] | None = field(default=None, repr=False)
    gap: float | None = None
    upper_gap: float | None = None
    stopped: str
    method: list[str]  # the kinds of proof behind the headline
    notes: list[str]
    progress: list[dict[str, Any]] = field(repr=False)  # the headline's bound and worst run, over time
    certificate: str | None = None
    seconds: float
    proof: Certificate = field(repr=False, metadata=_NOT_JSON)
    # The bound on each piece of the start region, negated for the upper side.
    side_bounds: dict[Side, StartBounds] = field(repr=False, metadata=_NOT_JSON)
    # Whether saving left an earlier, better file alone.
    is_outdone: bool = field(default=False, repr=False, metadata=_NOT_JSON)

    @property
    def problem(self) -> Problem:
        return self.proof.knowledge.problem

    @property
    def is_cut_short(self) -> bool:
        return self.stopped in ("time", "memory", "interrupted")
