"""Proving the claims about laws."""

from dataclasses import replace

from ..backups.prove import prove_by_backups
from ..certificate.fields import require
from ..certificate.records import Certificate, LawClaim, LawClaims, Samples
from ..laws.learned import Learned
from ..laws.samples import prove_by_samples
from ..learning.knowledge import Knowledge
from .facts import Distribution
from .proving import NotProved


class LawProver:
    def __init__(self, certificate: Certificate, laws: LawClaims, knowledge: Knowledge) -> None:
        sure = all(not claim.mean and claim.excursions is None for claim in certificate.claims)
        require(sure or knowledge.confidence == 1, "the confidence cannot pay for both boxes and laws")
        self.knowledge, self.learned = knowledge, Learned(certificate.problem, laws.learned)
        risks = [x.proof.band_risk + x.proof.risk for x in laws.claims if isinstance(x.proof, Samples)]
        require(sum(risks) <= self.learned.room, "the proofs by samples take more risk than there is")

    def prove(self, claim: LawClaim, seed: int | None) -> LawClaim:
        """The claim itself or, if other runs are drawn, what those prove."""
        proof = claim.proof
        if isinstance(proof, Samples):
            redrawn = proof if seed is None else replace(proof, seed=seed)
            facts = prove_by_samples(self.knowledge, self.learned, claim, redrawn)
            if seed is not None:
                return replace(claim, facts=facts)
        else:
            facts = prove_by_backups(self.knowledge, self.learned, claim, proof)
        if lacking := Distribution([facts]).lacks(claim.facts):
            raise NotProved(f"its proof does not give {lacking}")
        return claim
