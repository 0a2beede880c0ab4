"""Systems, hints and claims built by hand, and exact runs to hold their bounds against."""

from dataclasses import replace
from fractions import Fraction
from itertools import product

import numpy as np
from auditor.kit.logged import problem

from verified_bounds.auditor.certificate.exact import exact
from verified_bounds.auditor.certificate.records import (
    Claim,
    Expert,
    Proof,
    StepHints,
    Tree,
    TubeHints,
    Variable,
)
from verified_bounds.auditor.learning.records import Scope
from verified_bounds.auditor.step.system import System
from verified_bounds.auditor.verdict.attempts import attempts

HINTS = StepHints([], 1.013, 16, 48)


def system(start, reward, horizon=1, following=None, noise=None, whole=(), experts=(), scope=None, **more):
    """A variable is a pair of ends or a list of values. An expert is (when, {state: ends}, alpha)."""
    changes = {"combine": more.pop("combine", "sum")}
    assume, parameters = more.pop("assume", ()), more.pop("parameters", {})
    stated = problem(dict.fromkeys(start, (0, 0)), reward, horizon, following, **more)
    parse = stated.nodes.parse

    def declared(variables):
        return tuple(
            Variable(
                name,
                parse(min(x)),
                parse(max(x)),
                name in whole,
                tuple(map(parse, x)) if isinstance(x, list) else (),
            )
            for name, x in variables.items()
        )

    changes |= {
        "states": declared(start),
        "disturbances": declared(noise or {}),
        "parameters": declared(parameters),
    }
    changes["assume"] = tuple(map(parse, assume))
    changes["experts"] = tuple(
        Expert("e", parse(when), {x: tuple(map(parse, ends)) for x, ends in ranges.items()}, Fraction(alpha))
        for when, ranges, alpha in experts
    )
    sure = Scope(changes["experts"], (), (), None, 0, False, Fraction(1))
    return System(replace(stated, **changes), replace(sure, **(scope or {})))


def trees(*shapes):
    """A shape is None for a leaf, or (axis, cut, left, right)."""
    built, leaves = [], 0
    for shape in shapes:
        rows = []

        def walk(node, rows=rows):
            nonlocal leaves
            rows.append(row := [-1, 0.0, -1, leaves])
            if node is None:
                leaves += 1
                return
            walk(node[2])
            row[:] = node[0], node[1], len(rows), -1
            walk(node[3])

        walk(shape)
        built.append(Tree(*map(np.array, zip(*rows, strict=True))))
    return tuple(built), leaves


def grid(*cuts, axis=0):
    """The shape that makes these rising cuts along each axis in turn."""
    if not cuts:
        return None
    first, *rest = cuts
    if not len(first):
        return grid(*rest, axis=axis + 1)
    half = len(first) // 2
    sides = (grid(part, *rest, axis=axis) for part in (first[:half], first[half + 1 :]))
    return axis, float(first[half]), *sides


def cells(of, shape=None, level=0, slopes=0.0):
    built, leaves = trees(*[shape] * of.horizon)
    slopes = (
        slopes((leaves, len(of.states))) if callable(slopes) else np.full((leaves, len(of.states)), slopes)
    )
    levels = np.full((leaves, len(of.disturbances)), level, np.uint8)
    return Proof("cells", built, {"levels": levels, "slopes": slopes.astype(np.float32)})


def shared_cells(of, domain, shape=None, level=0):
    built, leaves = trees(shape)
    levels = np.full((leaves, len(of.disturbances)), level, np.uint8)
    return Proof("shared cells", built, {"levels": levels, "domain": np.array(domain, float)})


def tubes(shape=None, order=20, pieces=8, join=0.03, named=(), products=(), multipliers=None, give_up=-1e300):
    arrays = {"give_up": np.array([give_up]), "multipliers": np.array(multipliers or [], np.float32)}
    return Proof("tubes", trees(shape)[0], arrays, TubeHints(order, pieces, join, 1e-6, named, products))


def claim(*proofs, sign=1, bound=10**400, hints=HINTS):
    """The default bound is out of reach, so that no work is skipped."""
    return Claim(False, sign, None, bound and sign * Fraction(bound), None, None, hints, proofs)


def start_bounds(of, *proofs, **more):
    """What the hints alone give."""
    return next(attempts(of, claim(*proofs, **more)))


def least(of, *proofs, **more):
    return float(start_bounds(of, *proofs, **more).values.min())


def worst_return(stated, state, choices, sign=1, k=0):
    """The exact least σ·return, over all sequences of the disturbances' choices. Each state must have a formula."""
    returns = []
    for noise in product(*choices.values()):
        inputs = {**state, **dict(zip(choices, map(Fraction, noise), strict=True)), "step": Fraction(k)}
        after = {x: exact(stated, stated.equations[x][0], inputs) for x in state}
        inputs |= {f"next.{x}": value for x, value in after.items()}
        if k < stated.horizon - 1 and not exact(stated, stated.terminal, inputs):
            later = worst_return(stated, after, choices, sign, k + 1)
        elif stated.final_reward is not None:
            later = sign * exact(stated, stated.final_reward, {**after, "step": Fraction(k + 1)})
        else:
            later = 0
        returns.append(sign * exact(stated, stated.reward, inputs) + stated.discount * later)
    return min(returns)
