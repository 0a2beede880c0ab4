"""Proving the claims about laws."""

from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from math import inf

from ...backups.prove import attempts, prove_by_backups
from ...certificate.fields import require
from ...certificate.records import Certificate, Facts, LawClaim, LawClaims, Samples
from ...laws.learned import Learned
from ...laws.samples import prove_by_samples
from ...learning.knowledge import Knowledge
from ...numbers.ranges import doubles_around
from ..proving import NotProved
from ..published import DIGITS
from .facts import Distribution


def _claimed(value: Fraction) -> Fraction:
    """As `certify` would claim it, so that both checkers publish alike."""

    def rounded(x: Fraction) -> Fraction:
        return Fraction(DIGITS.divide(Decimal(x.numerator), Decimal(x.denominator)))

    return value if rounded(value) == value else rounded(value - abs(value) * Fraction(2, 10**11))


class LawProver:
    def __init__(self, certificate: Certificate, laws: LawClaims, knowledge: Knowledge) -> None:
        sure = all(not claim.mean and claim.excursions is None for claim in certificate.claims)
        require(sure or knowledge.confidence == 1, "the confidence cannot pay for both boxes and laws")
        self.knowledge, self.learned = knowledge, Learned(certificate.problem, laws.learned)
        risks = [x.proof.band_risk + x.proof.risk for x in laws.claims if isinstance(x.proof, Samples)]
        require(sum(risks) <= self.learned.room, "the proofs by samples take more risk than there is")

    def prove(self, claim: LawClaim, seed: int | None) -> LawClaim:
        """The claim itself or, if other runs are drawn, what those prove."""
        known, proof = (self.knowledge, self.learned, claim), claim.proof
        facts: list[Facts] = []

        def wanted() -> float:
            """A run with this bound or more cannot help any tail that is still unmet."""
            unmet = (claim.facts.tails[i][0] for i in Distribution(facts).unmet(claim.facts.tails))
            return max((doubles_around(bound)[1] for bound in unmet), default=-inf)

        found: Iterator[Facts]
        if not isinstance(proof, Samples):
            found = (prove_by_backups(*known, hints) for hints in attempts(proof))
        elif seed is None:
            found = prove_by_samples(*known, proof, wanted)
        else:
            tails = next(prove_by_samples(*known, replace(proof, seed=seed), wanted)).tails
            tails = [(x if x == proof.threshold else _claimed(x), miss) for x, miss in tails]
            return replace(claim, facts=Facts(tails=tails))
        for each in found:
            facts.append(each)
            if not (lacking := Distribution(facts).lacks(claim.facts)):
                return claim
        raise NotProved(f"its proof does not give {lacking}")
