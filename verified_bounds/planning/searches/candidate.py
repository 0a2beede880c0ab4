"""What a round of search hands over to be proved."""

import math
from typing import NamedTuple, Protocol

from verified_bounds.planning.policies.rules import Rule

FIRST_WORK = 20_000  # simulated steps in a first round
NOTABLE_GAIN, WORTH_A_PROOF = 0.003, 0.015  # relative
THOROUGH_COST = 50_000_000  # interpreted instructions: a second or so


class Candidate(NamedTuple):
    rule: Rule
    thorough: bool  # the round was large enough that finding nothing better says something
    exhausted: bool = False  # more work would change nothing
    optimal: bool = False
    gained: bool | None = None  # whether it notably beats the last one, if the search itself can tell


class Search(Protocol):
    def advance(self, growth: float) -> Candidate:
        """Do about `growth` times the work of the last round."""


class Verdict(NamedTuple):
    winner: Rule
    seconds: float  # that its proof needs
    is_hurried: bool  # by an interruption
    hopeful: Rule | None = None  # another policy, whose runs promise more but whose proof takes longer
    to_beat: float = -math.inf  # the winner's bound


class Jury(Protocol):
    """Weighs what the searches offer, and names the winner."""

    def hear(self, candidate: Candidate, seconds: float) -> bool:
        """Whether it is a notable gain. `seconds` is the work that it took to find."""

    @property
    def is_decided(self) -> bool:
        """Whether an optimal policy has been found."""

    @property
    def best_value(self) -> float: ...

    def verdict(self, deadline: float) -> Verdict:
        """After the last round. The published proof must end by `deadline`."""
