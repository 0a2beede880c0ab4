"""Certificates with one claim about laws, whose hints are given and not searched for."""

import copy
from fractions import Fraction

import numpy as np
from cases.tampering import write_unchecked
from drivers.audited import save_claim

from verified_bounds.auditor.backups.hull import whole_states
from verified_bounds.auditor.backups.prove import prove_by_backups
from verified_bounds.auditor.backups.utilities import UtilitySystem
from verified_bounds.auditor.certificate.read import read
from verified_bounds.auditor.certificate.records import Utility
from verified_bounds.auditor.control import supervise
from verified_bounds.auditor.laws.learned import Learned
from verified_bounds.auditor.laws.system import RandomSystem
from verified_bounds.auditor.learning.knowledge import Knowledge
from verified_bounds.claims.scope import Runs
from verified_bounds.proof.certificate.archive import read_archive
from verified_bounds.proof.partition import Partition
from verified_bounds.proof.tubes.propagation import TubeHints

PREFIX = "laws.claims.0.proof."
TUBE = {"order": 8, "pieces": 4, "join": 0.03, "lean": 1e-6}


class Forge:
    """`laws`, `claim` and `arrays` may be edited freely before `write`."""

    def __init__(self, path, problem, side="lower", learned="bands"):
        save_claim(path, problem, Runs(side), lambda _: [TubeHints(Partition.whole(), 4, 4)])
        self.path, (self.description, arrays) = path, read_archive(path)
        self.problem, self.arrays = supervise(lambda: read(path).problem, None), dict(arrays)
        self.claim = {"side": side, "step": copy.deepcopy(self.description["claims"][0]["step"])}
        self.laws = {"sides": [side], "threshold": None, "probability": "4/5", "cvar": "1/4", "mean": True}
        self.laws["learned"] = learned if self.problem.noises or self.problem.learned_variables else None

    def write(self):
        write_unchecked(
            self.path, self.description | {"laws": self.laws | {"claims": [self.claim]}}, self.arrays
        )
        return self.path

    def claiming(self, mean=None, shortfall=None, tails=()):
        self.claim["mean"] = None if mean is None else str(mean)
        self.claim["shortfall"] = shortfall and [str(x) for x in shortfall]
        self.claim["tails"] = [[str(x) for x in tail] for tail in tails]
        return self.write()

    def _knowledge(self):
        return Knowledge(self.problem), Learned(self.problem, self.laws["learned"])

    def backups(self, exponent=-1, reach=4, utility=None, smoothed=False, spacing=None, whole=True):
        """All axes reach equally far from 0. Returns the facts that the auditor proves."""

        def system():
            if utility is None:
                return RandomSystem(*self._knowledge())
            return UtilitySystem(
                *self._knowledge(), 1 if self.claim["side"] == "lower" else -1, Utility(*utility)
            )

        def axes(flags):
            sloped = [-int(reach / 2**exponent), 2 * int(reach / 2**exponent), exponent, 0]
            return np.int64(
                [[-reach, 2 * reach + 1, 0, 1] if x and whole else sloped for x in flags]
            ).reshape(-1, 4)

        found = supervise(system, None)
        states = axes(supervise(lambda: whole_states(found), None))
        self.arrays |= {PREFIX + "states": states, PREFIX + "starts": states}
        self.arrays[PREFIX + "disturbances"] = axes(found.whole_variables[len(states) :])
        self.claim["proof"] = {
            "kind": "backups",
            "utility": utility and {"kind": utility[0], "threshold": str(utility[1])},
            "smoothed": smoothed,
            "spacing": spacing and str(spacing),
            "slack": 1e-12,
        }
        if utility and utility[2:]:
            self.claim["proof"]["utility"]["kept"] = [str(end) for end in utility[2]]
        self.claiming()
        return self.facts()

    def facts(self):
        def prove():
            [claim] = read(self.path).laws.claims
            return prove_by_backups(*self._knowledge(), claim, claim.proof)

        return supervise(prove, None)

    def samples(self, tubes=(None,), splits=(), target=1e300, **keys):
        """It claims nothing, so only a `seed` makes it publish."""
        named = [name for name, law in self.description["problem"].get("laws", []) if "Named" in law]
        learned = supervise(self._knowledge, None)[1]
        risk = str(Fraction(1, 1000 if learned.replays else 2**31))
        self.claim["proof"] = {
            "kind": "samples",
            "seed": "0" * 32,
            "runs": learned.runs if learned.replays else 384,
            "laws": named,
            "tubes": list(tubes),
            "band_risk": risk,
            "risk": risk,
            "miss": "1/5",
            "threshold": None,
        } | keys
        arrays = {f"edges.{i}": np.arange(-256, 257) / 32 for i in range(len(named))}
        arrays |= {"splits": np.int64(splits), "target": np.array([float(target)])}
        for i in range(len(tubes)):
            arrays |= {f"tubes.{i}.axes": np.int16([-1]), f"tubes.{i}.cuts": np.zeros(0)}
            arrays[f"tubes.{i}.give_up"] = np.array([-1e300])
        self.arrays |= {PREFIX + name: array for name, array in arrays.items()}
        return self.claiming()


def moved(facts, by):
    """The facts as arguments for `claiming`, each made stronger by so much, and that share of its size."""

    def better(x):
        return x + Fraction(by) * (1 + abs(x))

    tails = [(bound, miss - Fraction(by) * miss) for bound, miss in facts.tails]
    return {
        "mean": None if facts.mean is None else better(facts.mean),
        "shortfall": facts.shortfall and (facts.shortfall[0], better(facts.shortfall[1])),
        "tails": [tail for tail in tails if Fraction(1, 10**9) < tail[1] < Fraction(999, 1000)],
    }
