"""What `certify` returns."""

import os
import warnings
from dataclasses import dataclass, field
from typing import Any

from verified_bounds.model.problem import Problem
from verified_bounds.proof.certificate import Certificate
from verified_bounds.proof.claims import Side
from verified_bounds.proof.findings import Findings
from verified_bounds.proof.landscape import Landscape
from verified_bounds.search.budget import checking_seconds
from verified_bounds.search.saving import save_unless_worse

_NOT_JSON = {"json": False}


@dataclass(kw_only=True)
class Result(Findings):
    """The keys of `certify --json` are its attributes."""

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
    landscapes: dict[Side, Landscape] = field(repr=False, metadata=_NOT_JSON)
    is_outdone: bool = field(
        default=False, repr=False, metadata=_NOT_JSON
    )  # by a file that `save` left alone

    @property
    def problem(self) -> Problem:
        return self.proof.knowledge.problem

    @property
    def is_cut_short(self) -> bool:
        return self.stopped in ("time", "memory", "interrupted")

    def __str__(self) -> str:
        from verified_bounds.report.summary import result_text

        return result_text(self)

    def _repr_html_(self) -> str:
        from verified_bounds.report.page import notebook_html

        return notebook_html(self)

    def save(self, path: str | os.PathLike[str]) -> bool:
        """Write the certificate, and say whether that was done. No earlier work is lost: see `save_unless_worse`."""
        if not (saved := self.save_quietly(path)):
            warnings.warn(self.notes[-1], stacklevel=2)
        return saved

    def save_quietly(self, path: str | os.PathLike[str], memory_limit: float | None = None) -> bool:
        """As `save`, with a note in place of the warning."""
        is_empty = self.lower is None and self.upper is None and not self.share
        saved, note = save_unless_worse(
            self.proof, path, self.is_cut_short or is_empty, self.seconds, memory_limit
        )
        self.certificate = os.fspath(path) if saved else None
        self.is_outdone = not saved
        if saved and self.seconds > checking_seconds(path, exact=False):
            self.notes.append(
                f"`check` may need more than its default time: give it --time-limit {2 * self.seconds:.0f}."
            )
        self.notes += filter(None, [note])
        return saved
