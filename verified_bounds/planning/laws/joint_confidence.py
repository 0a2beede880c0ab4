"""Shares the risk among the problems of a comparison, so that all their bounds hold together."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction

from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.model.problem import Problem
from verified_bounds.model.stored.difference import first_difference
from verified_bounds.proof.certificate.law_claims import Laws

_SIDES = 2  # each has a proof of its own
_FOR_BANDS = Fraction(9999, 10000)  # the rest is for sampled runs


class JointConfidence:
    """Problems that differ only in their policies have the same bands, which serve them all. A replay serves one
    side of one policy."""

    def __init__(self, knowledges: Sequence[Knowledge]) -> None:
        learning = [knowledge for knowledge in knowledges if knowledge.chances.risk]
        bare = [replace(knowledge.problem, policy={}, choices={}) for knowledge in learning]
        groups = [next(i for i, other in enumerate(bare) if _is_same(other, own)) for own in bare]
        self._stated = min((knowledge.problem.confidence for knowledge in learning), default=Fraction(1))
        self._groups: dict[Knowledge, int] = {}
        self.knowledges = list(knowledges)
        for knowledge, group in zip(learning, groups, strict=True):
            share = (
                _FOR_BANDS if knowledge.chances.replay is None else Fraction(1, _SIDES * groups.count(group))
            )
            risk = (1 - knowledge.problem.confidence) * share / len(set(groups))
            stricter = Knowledge(replace(knowledge.problem, confidence=1 - risk))
            self.knowledges[knowledges.index(knowledge)], self._groups[stricter] = stricter, group

    def of(self, proofs: Iterable[tuple[Knowledge, Laws | None]]) -> Fraction:
        risk, banded = Fraction(0), dict[int, Fraction]()
        for knowledge, laws in proofs:
            if laws is None or not laws.claims:
                continue
            if knowledge.chances.learned == "bands":
                banded[self._groups[knowledge]] = 1 - laws.confidence(knowledge)
                risk += knowledge.chances.sampling_risk * laws.is_sampled
            else:
                risk += 1 - laws.confidence(knowledge)
        risk += sum(banded.values())
        return min(1 - risk, self._stated) if risk else Fraction(1)


def _is_same(one: Problem, other: Problem) -> bool:
    return one is other or (one.confidence == other.confidence and first_difference(one, other) is None)
