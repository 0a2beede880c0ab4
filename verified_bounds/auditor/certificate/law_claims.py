"""Reading the key `laws`: a question about the return's distribution, the claims, and their hints."""

import re
from fractions import Fraction
from functools import partial
from typing import Any

from . import fields as f
from .archive import Arrays
from .claims import STEP, read_proof
from .fields import anything, list_of, one_of, optional, rational, record, require, such, text, whole
from .records import Backups, Facts, LawClaim, LawClaims, Named, Problem, Samples, StepHints, Utility

SIGNS = {"lower": 1, "upper": -1}
SIZES = {factor << power for factor in (2, 3) for power in range(5, 37)}  # of runs that are not replayed
SIDE = one_of(*SIGNS)
RATIONALS = list_of(rational, 2, 2)
LAWS = record(
    dict,
    False,
    sides=such(list_of(SIDE, 1, 2), lambda sides: len(set(sides)) == len(sides), "without repeats"),
    threshold=optional(rational),
    probability=optional(f.up_to_one),
    cvar=optional(f.up_to_one),
    mean=f.flag,
    learned=optional(one_of("bands", "blocks", "episodes")),
    claims=list_of(anything, 0, 16),
)
CLAIM = record(
    dict,
    False,
    side=SIDE,
    step=f.defaults(STEP, traced=0),
    mean=optional(rational),
    shortfall=optional(RATIONALS),
    tails=list_of(such(RATIONALS, lambda tail: 0 <= tail[1] < 1, "a bound, and a miss in [0, 1)"), 0, 2**14),
    proof=anything,
)
KEPT = such(RATIONALS, lambda ends: ends[0] <= ends[1], "two rationals that do not fall")
UTILITY = record(Utility, False, kind=one_of("miss", "shortfall"), threshold=rational, kept=optional(KEPT))
BACKUPS = record(
    dict,
    False,
    utility=optional(f.defaults(UTILITY, kept=None)),
    smoothed=f.flag,
    spacing=optional(such(rational, lambda x: Fraction(1, 10**100) < x < 10**100, "from 1e-100 to 1e100")),
    slack=f.double(0, 1),
)
SAMPLES = record(
    dict,
    False,
    seed=such(text, lambda x: bool(re.fullmatch("[0-9a-f]{32}", x)), "32 lower-case hexadecimal digits"),
    runs=whole(),
    laws=list_of(text),
    tubes=list_of(optional(such(anything, lambda x: isinstance(x, dict), "an object")), 1, 4),
    band_risk=f.not_negative,
    risk=f.not_negative,
    miss=optional(f.below_one),
    threshold=optional(rational),
)


def read_law_claims(entry: Any, arrays: Arrays, problem: Problem) -> LawClaims:
    sides, threshold, probability, cvar, _, learned, entries = LAWS(entry, "laws").values()
    require(threshold is None or probability is not None, "the threshold of `laws` needs a probability")
    needed = bool(entries and (problem.noises or problem.learned_variables))
    require((learned is not None) == needed, "`learned` goes with a learned entry and a claim")
    if needed:
        way = _way_of_learning(problem)
        require(learned == way, f"`learned` cannot be {learned}: the problem calls for {way}")
    claims = tuple(_claim(x, f"laws.claims.{i}", arrays, problem) for i, x in enumerate(entries))
    return LawClaims(tuple(SIGNS[side] for side in sides), threshold, probability, cvar, learned, claims)


def _way_of_learning(problem: Problem) -> str:
    if problem.learns_by_episodes:
        return "episodes"
    if len(problem.outcomes) == 1 or problem.independent_draws:
        return "bands"
    plain = all(map(problem.is_plain, problem.noises))
    require(
        plain and all(law.by is None for _, law in problem.learned_variables),
        "tied draws with a `when`, a `by` or a mean allow no claim about laws",
    )
    return "blocks"


def _claim(entry: Any, path: str, arrays: Arrays, problem: Problem) -> LawClaim:
    side, step, mean, shortfall, tails, proof = CLAIM(entry, path).values()
    kinds = {"backups": _backups, "samples": partial(_samples, problem=problem, step=step)}
    read: Any = kinds[record(dict, False, kind=one_of(*kinds))(proof, f"{path}.proof")["kind"]]
    return LawClaim(SIGNS[side], step, Facts(mean, shortfall, tails), read(proof, f"{path}.proof", arrays))


def _backups(entry: Any, path: str, arrays: Arrays) -> Backups:
    utility, smoothed, spacing, slack = BACKUPS(entry, path).values()
    require(spacing is None or not (utility or smoothed), f"{path}: lanes have no utility or smoothing")
    require(not (utility and utility.kept and utility.kind == "miss"), f"{path}: a miss has no `kept`")
    axes = [arrays.take(f"{path}.{name}", "int64", None, 4) for name in ("states", "starts", "disturbances")]
    for first, count, exponent, _ in (row for rows in axes for row in rows.tolist()):
        fits = abs(first) <= 2**40 and 0 <= count <= 2**24 and abs(exponent) <= 200
        require(fits, f"an axis of {path} is out of its limits")
    states, starts, disturbances = axes
    return Backups(utility, smoothed, spacing, slack, states, starts, disturbances)


def _samples(entry: Any, path: str, arrays: Arrays, problem: Problem, step: StepHints) -> Samples:
    found = SAMPLES(entry, path)
    require(None in (found["miss"], found["threshold"]), f"{path} cannot have both `miss` and `threshold`")
    names = found.pop("laws")
    named = [name for name, law in problem.laws.items() if isinstance(law, Named)]
    require(sorted(names) == sorted(named), f"{path}.laws must list the variables with a named law")
    edges = {name: arrays.take(f"{path}.edges.{i}", "float64", None) for i, name in enumerate(names)}
    require(all(len(x) <= 2**17 for x in edges.values()), f"{path} has more than 2^17 edges for a law")
    splits = arrays.take(f"{path}.splits", "int64", None).tolist()
    require(len(splits) <= 40, f"{path} has more than 40 splits")
    found["tubes"] = tuple(
        None
        if x is None
        else read_proof(x | {"kind": "tubes"}, f"{path}.tubes.{i}", arrays, problem.horizon, step)
        for i, x in enumerate(found["tubes"])
    )
    found["seed"] = int(found["seed"], 16)
    target = float(arrays.take(f"{path}.target", "float64", 1)[0])
    return Samples(**found, edges=edges, splits=splits, target=target)
