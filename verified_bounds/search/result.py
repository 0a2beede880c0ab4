"""What `certify` returns."""

import os
from dataclasses import dataclass, field
from typing import Any

from verified_bounds.model.problem import Problem
from verified_bounds.proof.certificate import Certificate
from verified_bounds.proof.claims import Side
from verified_bounds.proof.findings import Findings
from verified_bounds.proof.landscape import Landscape

_NOT_JSON = {"json": False}


@dataclass(kw_only=True)
class Result(Findings):
    """The keys of `certify --json` are its attributes."""

    worst: dict[str, Any] | None = field(default=None, repr=False)
    best: dict[str, Any] | None = field(default=None, repr=False)
    gap: float | None = None
    upper_gap: float | None = None
    stopped: str
    verdict: str | None = None
    boxes: list[dict[str, list[float]]] | None = field(
        default=None, repr=False
    )  # the starts that `share` counts
    method: list[str]  # the kinds of proof behind the headline
    notes: list[str]
    progress: list[dict[str, Any]] = field(repr=False)  # the headline's bound and worst run, over time
    certificate: str | None = None
    seconds: float
    proof: Certificate = field(repr=False, metadata=_NOT_JSON)
    # The bound on each piece of the start region, negated for the upper side.
    landscapes: dict[Side, Landscape] = field(repr=False, metadata=_NOT_JSON)

    @property
    def problem(self) -> Problem:
        return self.proof.knowledge.problem

    def __str__(self) -> str:
        from verified_bounds.report.summary import result_text

        return result_text(self)

    def _repr_html_(self) -> str:
        from verified_bounds.report.page import notebook_html

        return notebook_html(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the certificate. An earlier file stays whole until the new one is."""
        self.proof.save(path)
        self.certificate = os.fspath(path)
