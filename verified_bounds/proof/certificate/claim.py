"""A claim: one bound on one system, and the hints from which it can be proved again."""

import math
from dataclasses import dataclass, field, replace
from decimal import ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from typing import Any, ClassVar, Protocol, Self

from verified_bounds.claims.scope import SIGNS, Scope
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.fields import Fields, Stored
from verified_bounds.model.problem import Problem
from verified_bounds.proof.endless.tails import Tail, with_tail
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.start_bounds import StartBounds, best_of
from verified_bounds.proof.starts.paving import IsLate, never
from verified_bounds.proof.starts.share import proved_share
from verified_bounds.proof.stored_hints import read_names
from verified_bounds.proof.watch import Watch
from verified_bounds.step.hints import (
    MOST_BRANCHES,
    MOST_DEPTH,
    MOST_FLATTEN,
    MOST_NAMED,
    MOST_TRACED,
    StepHints,
)

_DIGITS = Context(prec=11, rounding=ROUND_FLOOR)
_MARGIN = Fraction(2, 10**11)  # room for a checker whose linearisations differ in the last bits
FLOW_MARGIN = 1e-4
_TINY = Fraction(1, 10**300)


class Hints(Protocol):
    """What a search found. Whatever they are, the bounds that they lead to are true."""

    kind: ClassVar[str]

    def prove(self, objective: Objective) -> StartBounds: ...

    def to_data(self) -> Stored: ...

    @classmethod
    def from_data(cls, fields: Fields, objective: Objective) -> Self: ...


@dataclass(frozen=True)
class Claim:
    """`bound` holds for all allowed starts, and `threshold` for `share` of them. Both are in the return's terms."""

    scope: Scope
    proofs: tuple[Hints, ...]
    bound: Fraction | None = None
    threshold: Fraction | None = None
    share: Fraction | None = None
    step: StepHints = field(default_factory=StepHints)
    tail: Tail | None = None

    def objective(self, knowledge: Knowledge, watch: Watch | None = None) -> Objective:
        return Objective.of(self.scope, knowledge, watch, self.step)

    def start_bounds(self, objective: Objective) -> StartBounds:
        return combined(objective, [hints.prove(objective) for hints in self.proofs], self.floor(objective))

    def floor(self, objective: Objective) -> float:
        return -math.inf if self.tail is None else self.tail.floor(objective)

    def established_by(
        self, objective: Objective, start_bounds: StartBounds, room: float | None = None
    ) -> "Claim":
        """The claim with the bound that these prove, rounded outward to a short decimal, and no share yet.

        That of a flow gives up `room`, for a checker that takes other sub-steps.
        """
        room = FLOW_MARGIN * abs(start_bounds.bound) if room is None else room
        proved = start_bounds.bound - (room if objective.problem.flows else 0.0)
        sign, share = SIGNS[self.scope.side], None if self.threshold is None else Fraction(0)
        bound = with_margin(proved) if math.isfinite(proved) else None
        if (
            bound is not None
            and self.threshold is not None
            and bound < sign * self.threshold <= start_bounds.bound
        ):
            bound = sign * self.threshold
        return replace(
            self, bound=None if bound is None else sign * bound, share=share, step=objective.step.hints
        )

    def with_share(self, objective: Objective, start_bounds: StartBounds, is_late: IsLate = never) -> "Claim":
        if self.threshold is None:
            return self
        share = proved_share(objective, start_bounds, objective.sign * self.threshold, is_late=is_late)
        return replace(self, share=with_margin(share))

    def flaw(self, objective: Objective, start_bounds: StartBounds) -> str | None:
        """Why the start bounds do not prove the claim, if it does not. There is no tolerance."""
        sign, side = SIGNS[self.scope.side], self.scope.side
        if self.bound is not None and not sign * self.bound <= start_bounds.bound:
            return f"it claims the {side} bound {shown(self.bound, sign)}, but proves only {sign * start_bounds.bound}"
        if self.threshold is not None and self.share:
            proved = proved_share(objective, start_bounds, sign * self.threshold, self.share)
            if not self.share <= proved:
                return f"it claims a share of {shown(self.share)} of the starts, but proves only {proved}"
        return None


def step_data(step: StepHints) -> dict[str, Any]:
    return vars(step) | {"named": list(step.named)}


def read_step(fields: Fields, problem: Problem) -> StepHints:
    return StepHints(
        read_names(fields, "named", MOST_NAMED, problem),
        fields.real("flatten", MOST_FLATTEN),
        fields.whole("depth", 0, MOST_DEPTH),
        fields.whole("branches", 1, MOST_BRANCHES),
        traced=fields.whole("traced", 0, MOST_TRACED) if fields.has("traced") else 0,
    )


def combined(objective: Objective, proved: list[StartBounds], floor: float = -math.inf) -> StartBounds:
    """On the first proof's pieces, the best that any of them gives. `floor` is that of an endless problem's tail."""
    prefix = best_of(proved) if proved else StartBounds.flat(objective.start, -math.inf)
    return with_tail(objective, prefix, floor)


def _floored(value: Fraction) -> Fraction:
    if abs(value) < _TINY:
        return Fraction(0) if value >= 0 else -_TINY
    return Fraction(_DIGITS.divide(Decimal(value.numerator), Decimal(value.denominator)))


def with_margin(value: float) -> Fraction:
    """A short decimal at most `value`: the value itself if it is one, else a little lower."""
    exact = Fraction(value)
    return exact if _floored(exact) == exact else _floored(exact - abs(exact) * _MARGIN)


def shown(value: Fraction, sign: int = 1) -> float:
    """A double that is at most `value` (at least, for sign −1), both as a double and as it is printed."""
    if sign < 0:
        return 0.0 - shown(-value)
    if abs(value) > 1e308:
        return -math.inf if value < 0 else 1e308
    short = _floored(value)
    return float(short) if float(short) <= value else float(_floored(short - abs(short) / 10**12))


def shown_chance(value: Fraction | float) -> float:
    """As `shown`, with more digits where the distance from 1 needs them."""
    if not 0 < 1 - value < 1e-6:
        return shown(Fraction(value))
    digits = math.floor(Fraction(value) * 10**15)
    return digits / 10**15 if digits / 10**15 <= value else (digits - 1) / 10**15
