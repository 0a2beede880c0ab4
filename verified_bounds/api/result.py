"""What `certify` returns."""

import os
import warnings
from dataclasses import dataclass

from verified_bounds.api.saving import save_unless_worse
from verified_bounds.api.stating import Problem, as_public
from verified_bounds.search.budget import checking_seconds
from verified_bounds.search.solution import Solution


@dataclass(kw_only=True, repr=False)
class Result(Solution):
    """The keys of `certify --json` are its attributes."""

    @property
    def problem(self) -> Problem:
        return as_public(super().problem)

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
        is_empty = self.lower is None and self.upper is None and not self.share and not self.proof.law_claims
        is_empty = is_empty and self.verdict != "refuted"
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
