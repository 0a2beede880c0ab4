"""What a round of search hands over to be proved."""

from typing import NamedTuple, Protocol

from verified_bounds.planning.policies.rules import Rule

FIRST_WORK = 20_000  # simulated steps in a first round
THOROUGH_COST = 50_000_000  # interpreted instructions: a second or so


class Candidate(NamedTuple):
    rule: Rule
    thorough: bool  # the round was large enough that finding nothing better says something
    exhausted: bool = False  # more work would change nothing
    optimal: bool = False


class Search(Protocol):
    def advance(self, growth: float) -> Candidate:
        """Do about `growth` times the work of the last round."""
