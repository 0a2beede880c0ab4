"""Proving the claims about laws."""

from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

from ...backups.prove import attempts, prove_by_backups
from ...certificate.fields import require
from ...certificate.records import Certificate, Facts, LawClaim, LawClaims, Samples
from ...laws.learned import Learned
from ...laws.samples import prove_by_samples
from ...learning.knowledge import Knowledge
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
        if not isinstance(proof, Samples):
            found = (prove_by_backups(*known, hints) for hints in attempts(proof))
        elif seed is None:
            found = (prove_by_samples(*known, hints) for hints in [proof])
        else:
            tails = prove_by_samples(*known, replace(proof, seed=seed)).tails
            tails = [(x if x == proof.threshold else _claimed(x), miss) for x, miss in tails]
            return replace(claim, facts=Facts(tails=tails))
        facts = []
        for each in found:
            facts.append(each)
            if not (lacking := Distribution(facts).lacks(claim.facts)):
                return claim
        raise NotProved(f"its proof does not give {lacking}")
