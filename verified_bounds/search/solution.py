"""What a search ends with: the proved numbers, the runs, and how it went."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.claims.scope import Side
from verified_bounds.model.problem import Problem
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.certificate.published import Published
from verified_bounds.proof.start_bounds import StartBounds

_NOT_JSON = {"json": False}


class Unlisted(NamedTuple):
    """What it takes, beside a run's listing, to follow it between its steps."""

    excursions: int | None  # of the scope that it was found in
    noise: dict[str, Floats]  # the system's own disturbances, by step


@dataclass(kw_only=True)
class Solution(Published):
    """Users meet it as `vb.Result`, which adds text and saving."""

    worst: dict[str, Any] | None = field(default=None, repr=False)
    best: dict[str, Any] | None = field(default=None, repr=False)
    failure: dict[str, Any] | None = None  # where and when the worst run fails the requirement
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
    unlisted: dict[Side, Unlisted] = field(default_factory=dict, repr=False, metadata=_NOT_JSON)
    is_share_sought: bool = field(default=True, repr=False, metadata=_NOT_JSON)
    # Whether saving left an earlier, better file alone.
    is_outdone: bool = field(default=False, repr=False, metadata=_NOT_JSON)

    @property
    def problem(self) -> Problem:
        return self.proof.knowledge.problem

    @property
    def is_cut_short(self) -> bool:
        return self.stopped in ("time", "memory", "interrupted")
