"""Prints a digest of every number that the product's checker proves from some certificates.

python tests/drivers/proved_bits.py CERTIFICATE ...
"""

import hashlib
import sys

import numpy as np

import verified_bounds as vb
from verified_bounds.api.opening import read_certificate


def proved_bits(path):
    """The verdict, and a digest of each proof's bound on each piece of the start region."""
    certificate, digest = read_certificate(path), hashlib.sha256()
    for claim in certificate.claims:
        objective = claim.objective(certificate.knowledge)
        for hints in claim.proofs:
            with np.errstate(all="ignore"):
                digest.update((hints.prove(objective).values + 0.0).tobytes())
    return vb.check(path).valid, digest.hexdigest()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(name, *proved_bits(name))
