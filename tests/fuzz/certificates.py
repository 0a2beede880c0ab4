"""Certificates as fuzz targets. Checking one gives a verdict, or says that it is unreadable."""

import contextlib
import io
import json
import time
import zipfile
from fractions import Fraction
from random import Random

import numpy as np
from cases.logged_problems import SURE, noise, problem_of, steps
from cases.random_hints import RANDOM_HINTS, objective_of
from cases.random_problems import random_case
from cases.tampering import change_array, change_description, places, write_unchecked

import verified_bounds as vb
from verified_bounds import auditor
from verified_bounds.api.opening import read_certificate
from verified_bounds.arithmetic.ops import Op
from verified_bounds.claims.scope import Runs
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.proof.certificate.archive import read_archive
from verified_bounds.proof.certificate.claim import Claim, combined
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.partition import Partition
from verified_bounds.proof.regions.closed_loop import ClosedLoop
from verified_bounds.proof.regions.infima import BoxHints, ConvexHints, Infima
from verified_bounds.proof.tubes.propagation import TubeHints

# Proving takes time in proportion to the horizon, so a longer one is only read.
LONGEST_PROVED = 12
LONGEST_AUDIT = 1.0  # seconds
_WHOLES = [0, 1, 2, 3, 12, 255, 4096, 10**6, 2**31, 2**63, -(2**63)]
_RATIONALS = ["0", "1", "-1", "1/2", str(10**400), f"1/{10**400}", f"{10**400 - 1}/{10**400}", str(2**31)]
_DRIFT = 'horizon = 2\nreward = "next.x"\nstart.x = [0.1, 0.3]\n' + SURE
_NOISES = [
    noise('by = "x > 0"', 0.5),
    noise('independent = "episodes"\nprobability = 0.5', None),
    noise("lipschitz.x = 0.1\ncell.x = 1", 0.5),
    noise('features = ["x", 1]\nweight_limit = 2\nsigma = 0.25'),
]
_CONVEX = 'horizon = 2\nreward = "abs(x) + exp(x)"\nstart.x = [-1, 1]\nnext.x = "x/2"'
_BALLS = (
    'horizon = 2\nreward = "x"\nstart.x = 0\n[lipschitz]\ntransition = 1\nreward = 1\npolicy = 0\nnorm = "l2"'
)


def _proved(problem, scope, make_proofs):
    knowledge = Knowledge(problem)
    objective = Objective.of(scope, knowledge)
    proofs = tuple(make_proofs(objective))
    start_bounds = combined(objective, [hints.prove(objective) for hints in proofs])
    return Certificate(
        knowledge,
        (
            Claim(scope, proofs, threshold=Fraction(0))
            .established_by(objective, start_bounds)
            .with_share(objective, start_bounds),
        ),
    )


def valid_certificates():
    """Every kind of proof, and every kind of knowledge."""
    for seed, kind in enumerate(["finite", "network", "log", "likely"] * 3):
        rng = Random(seed)
        case = random_case(rng, **{kind: True})
        hints, runs = RANDOM_HINTS[seed % len(RANDOM_HINTS)], case.runs(rng, 3)
        scope = Runs(rng.choice(["lower", "upper"]), 1 if kind == "likely" else None)
        yield _proved(case.load(), scope, lambda objective: [hints(rng, objective, runs)])  # noqa: B023
    x, jolts = np.random.default_rng(0).uniform(-1, 1, (2, 80)).round(2)
    for entry in _NOISES:
        problem = problem_of(_DRIFT + entry, steps(x, jolts / 4) | {"run": np.arange(80) // 2})
        yield _proved(problem, Runs("lower", 0), lambda _: [TubeHints(Partition.whole(), 2, 2)])
    multipliers = {(step, node): {0: 0.5} for step in range(2) for node in range(3)}
    order = ClosedLoop(objective_of(problem_of(_CONVEX)), linked=True).order
    for hints in (BoxHints(Infima((), multipliers, order)), ConvexHints(multipliers, order)):
        yield _proved(problem_of(_CONVEX), Runs("lower"), lambda _: [hints])  # noqa: B023
    for method in ("single-ball", "fonteneau"):
        yield vb.certify(problem_of(_BALLS, steps(x[:5], -x[:5] / 2)), method=method, side="lower").proof


def _change_within_type(rng, description):
    """Gets past the checks on types, to the limits and the meaning."""
    found = list(places(description))
    container, key = rng.choice(found)
    old = container[key]
    alike = [other[k] for other, k in found if type(other[k]) is type(old)]
    if type(old) is int:
        alike = rng.choice([alike, _WHOLES])
    elif isinstance(old, str):
        alike = rng.choice([alike, list(Op.__members__) if old in Op.__members__ else _RATIONALS])
    container[key] = json.loads(json.dumps(rng.choice(alike)))


def _change_member(rng, data):
    """Changes bytes inside the ZIP file, whose checksums stay right."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {name: bytearray(archive.read(name)) for name in archive.namelist()}
    content = members[rng.choice(["certificate.json", rng.choice(list(members))])]
    at = rng.randint(0, len(content))
    content[at : at + 1] = rng.choice([rng.randbytes(1), b"%d" % rng.choice(_WHOLES)])
    with zipfile.ZipFile(changed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return changed.getvalue()


class Certificates:
    def __init__(self, folder):
        self.path, self.seeds = folder / "proof.vbc", []
        for certificate in valid_certificates():
            certificate.save(self.path)
            self.seeds.append(self.path.read_bytes())

    def mutate(self, rng, data):
        self.path.write_bytes(data)
        try:
            description, arrays = read_archive(self.path)
        except vb.UnreadableCertificate:
            return rng.choice(self.seeds)
        how = rng.random()
        del description["arrays"]
        if how < 0.1 or not arrays:
            write_unchecked(self.path, description, arrays)
            return _change_member(rng, self.path.read_bytes())
        if how < 0.4:
            with np.errstate(all="ignore"):
                change_array(rng, arrays, "")
        else:
            (change_description if how < 0.6 else _change_within_type)(rng, description)
        write_unchecked(self.path, description, arrays)
        return self.path.read_bytes()

    def read(self, data):
        self.path.write_bytes(data)
        with contextlib.suppress(vb.InputError):
            if read_certificate(self.path).knowledge.problem.horizon <= LONGEST_PROVED:
                return vb.check(self.path).problem is not None  # every claim holds


def _unless_slow(began):
    def progress(_):
        if time.monotonic() > began + LONGEST_AUDIT:
            raise TimeoutError

    return progress


class Audits(Certificates):
    def read(self, data):
        self.path.write_bytes(data)
        with contextlib.suppress(auditor.Unreadable, TimeoutError):
            return auditor.audit(self.path, _unless_slow(time.monotonic()))["probability"] is not None
