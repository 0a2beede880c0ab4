"""Reading the claims and their hints. Keys and arrays that are not known here are passed over."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..control import tick
from .archive import Arrays
from .fields import (
    anything,
    defaults,
    double,
    flag,
    list_of,
    one_of,
    optional,
    rational,
    record,
    require,
    whole,
)
from .records import Claim, Ending, Proof, StepHints, Tree, TubeHints

# For each kind of proof, its arrays besides the trees.
KINDS = {
    "cells": "levels slopes",
    "shared cells": "levels domain",
    "terms": "",
    "tubes": "give_up",
    "cut tubes": "stations shears levels slopes",
    "states": "denominators sides edges",
    "quadratic": "",
    "boxes": "keys multipliers",
    "convex": "keys multipliers",
    "ball": "rows keys multipliers",
    "fonteneau": "rows",
}
DEPTH = 4095
NAMED = list_of(anything, 0, 4096)
STEP = record(
    StepHints,
    False,
    named=NAMED,
    flatten=double(0, 1000),
    depth=whole(0, 16),
    branches=whole(1, 48),
    traced=whole(0, 16),
)
CLAIM = record(
    dict,
    False,
    kind=one_of("runs", "mean"),
    side=one_of("lower", "upper"),
    bound=optional(rational),
    threshold=optional(rational),
    share=optional(rational),
    step=defaults(STEP, traced=0),
    proofs=list_of(anything, 0, 8),
)
TAIL = record(dict, False, kind=one_of("anchored tubes", "closed cells"), step=defaults(STEP, traced=0))
PAIR = list_of(anything, 2, 2)
ROUNDS = list_of(list_of(list_of(anything, 1, 2)))
PARTS = list_of(record(dict, False, terms=NAMED), 1, 64)
ARITIES = (
    dict.fromkeys("ABS SQRT EXP LOG SIN COS TAN ASIN ACOS ATAN SINH COSH TANH SIGMOID ERF SILU".split(), 1)  # noqa: SIM905
    | dict.fromkeys(("MUL", "DIV", "MAX", "MIN", "LT", "LE", "POWI", "POW"), 2)
    | {"SELECT": 3}
)
FACT_COUNTS = {
    "MUL": 1,
    "DIV": 1,
    "SQRT": 1,
    "SELECT": 1,
    "MAX": 3,
    "MIN": 3,
    "ABS": 3,
    "LT": 5,
    "LE": 5,
}  # else 2


def _slope(value: Any, path: str) -> tuple[Any, float]:
    name, number = PAIR(value, path)
    return name, double(0, 1e300)(number, f"{path}[1]")


def _operation(value: Any, path: str) -> tuple[Any, ...]:
    op, *names = list_of(anything, 2, 4)(value, path)
    count = ARITIES[one_of(*ARITIES)(op, f"{path}[0]")]
    require(len(names) == count, f"{path} must have {count} operands")
    return op, *names


TUBES = record(
    TubeHints,
    False,
    order=whole(1, 4096),
    pieces=whole(1, 256),
    join=double(0, 1),
    lean=double(0, 1),
    named=NAMED,
    products=list_of(PAIR, 0, 64),
    slopes=list_of(_slope, 0, 4096),
)


def read_claims(entries: Any, arrays: Arrays, horizon: int) -> tuple[Claim, ...]:
    entries = list_of(anything, 1, 4096)(entries, "claims")
    claims = tuple(_claim(entry, f"claims.{i}", arrays, horizon) for i, entry in enumerate(entries))
    require(not claims[0].mean, "the first claim must be of the kind `runs`")
    scopes = {(claim.mean, claim.sign, claim.excursions) for claim in claims}
    require(len(scopes) == len(claims), "two claims agree in `kind`, `side` and `excursions`")
    return claims


def require_fit(proof: Proof, states: int, disturbances: int) -> None:
    """Check the shapes that depend on the claim's system."""
    require(all(tree.axes.max() < states for tree in proof.trees), "a tree cuts a state that does not exist")
    widths = dict.fromkeys(("slopes", "domain", "shears", "denominators", "centres"), states)
    widths["levels"] = 0 if proof.kind == "cut tubes" else disturbances
    for name, width in widths.items():
        if name in proof.arrays:
            require(proof.arrays[name].shape[-1] == width, f"a proof's `{name}` must have {width} columns")
    if "sides" in proof.arrays:
        require(np.isin(proof.arrays["sides"], range(disturbances)).all(), "a side is not a disturbance")
    for _, part in proof.parts:
        require_fit(part, states, disturbances)
    if proof.kind == "quadratic" and proof.tubes and "multipliers" in proof.arrays:
        facts = sum(FACT_COUNTS.get(op, 2) for op, *_ in proof.operations)
        width = states + disturbances + len(proof.tubes.named) + facts
        require(proof.arrays["multipliers"].shape[2] == width, f"a step must have {width} `multipliers`")


def _claim(entry: Any, path: str, arrays: Arrays, horizon: int) -> Claim:
    kind, side, bound, threshold, share, step, proofs = CLAIM(entry, path).values()
    require(("excursions" in entry) == (kind == "runs"), f"{path}: `excursions` goes with the kind `runs`")
    require((threshold is None) == (share is None), f"{path} must have `threshold` and `share`, or neither")
    excursions = optional(whole(0, 10**6))(entry.get("excursions"), f"{path}.excursions")
    proofs = tuple(read_proof(x, f"{path}.proofs.{j}", arrays, horizon, step) for j, x in enumerate(proofs))
    sign = 1 if side == "lower" else -1
    tail = None if entry.get("tail") is None else _tail(entry["tail"], f"{path}.tail", arrays, horizon)
    return Claim(kind == "mean", sign, excursions, bound, threshold, share, step, proofs, tail)


def _tail(entry: Any, path: str, arrays: Arrays, horizon: int) -> Ending:
    kind, step = TAIL(entry, path).values()
    if kind == "closed cells":
        return Ending(step, read_proof({"kind": "shared cells"}, path, arrays, horizon, step))
    steps = record(dict, False, entry=whole(horizon, 10**6), lap=whole(1, 10**6))(entry, path)
    require(not entry.get("products"), f"{path} cannot have `products`")
    proof = read_proof(entry | {"kind": "tubes"}, path, arrays, horizon, step)
    n, d, q = arrays.take(f"{path}.directions", "float64", None, None, None).shape
    shapes = {"centres": (d,), "directions": (d, q), "margins": (d,), "ranges": (2, d), "metrics": (d, d)}
    found = {name: arrays.take(f"{path}.{name}", "float64", n, *shape) for name, shape in shapes.items()}
    require(1 <= n <= 64 and q <= 4096, f"{path} needs 1 to 64 anchors, with at most 4,096 directions")
    require((found["margins"] >= 0).all(), f"{path}.margins cannot be negative")
    return Ending(step, replace(proof, arrays=proof.arrays | found), **steps)


def read_proof(entry: Any, path: str, arrays: Arrays, horizon: int, step: StepHints) -> Proof:
    kind = record(dict, False, kind=one_of(*KINDS))(entry, path)["kind"]
    if kind == "terms":
        parts = [
            (part["terms"], read_proof({"kind": "cells"}, f"{path}.parts.{i}", arrays, horizon, step))
            for i, part in enumerate(PARTS(entry.get("parts"), f"{path}.parts"))
        ]
        return Proof(kind, tuple(tree for _, part in parts for tree in part.trees), {}, parts=parts)
    trees: tuple[Tree, ...] = ()
    if kind not in ("convex", "fonteneau"):
        axes, cuts = arrays.take(f"{path}.axes", "int16", None), arrays.take(f"{path}.cuts", "float64", None)
        trees = read_trees(
            axes, cuts, 1 if kind in ("shared cells", "tubes", "quadratic", "states") else horizon
        )
    leaves = int(trees[-1].leaf[-1]) + 1 if trees else 0
    layout: dict[str, tuple[Any, ...]] = {
        "levels": ("uint8", leaves, None),
        "slopes": ("float32", leaves, None),
        "domain": ("float64", 2, None),
        "give_up": ("float64", 1),
        "rows": ("int64", horizon),
        "keys": ("int64", None, 3),
        "multipliers": ("float64", None),
        "stations": ("int64", None),
        "shears": ("float32", None, None, None),
        "denominators": ("int64", None),
        "sides": ("int16", None),
        "edges": ("float64", None),
    }
    found = {name: arrays.take(f"{path}.{name}", *layout[name]) for name in KINDS[kind].split()}
    tubes, nodes = None, ()
    if "levels" in found:
        require((found["levels"].sum(axis=1) <= 12).all(), "a leaf's `levels` must add up to at most 12")
    if "keys" in found:
        keys, nodes = found["keys"], list_of(anything)(entry.get("nodes"), f"{path}.nodes")
        fits = (keys >= 0).all() and len(np.unique(keys, axis=0)) == len(keys) == len(found["multipliers"])
        require(fits, f"{path} needs a key for each multiplier, none of them negative or repeated")
    if kind == "states":
        fits = len(found["sides"]) == len(found["edges"]) <= 2**16
        require(fits, f"{path} needs a side for each edge, and at most 65,536 of them")
        fits = (found["denominators"] >= 0).all() and (found["denominators"] <= 2**30).all()
        require(fits, f"the denominators of {path} must be from 0 to 2^30")
        return Proof(kind, trees, found, most=whole(0, 2**30)(entry.get("most"), f"{path}.most"))
    if kind == "cut tubes":
        steps, (count, rows, columns) = np.append(found["stations"], horizon), found["shears"].shape
        require(steps[0] == 0 and (steps[:-1] < steps[1:]).all(), f"the stations of {path} must rise from 0")
        fits = len(trees) <= count == len(steps) - 1 and rows == columns
        require(fits, f"each station of {path} needs a square matrix, and at most one tree")
        entry = {key: entry[key] for key in ("order", "pieces", "join", "lean") if key in entry}
    if kind in ("tubes", "cut tubes"):
        tubes = _tubes({"named": list(step.named), "products": [], "slopes": []} | entry, path)
        if count := len(tubes.products):
            found["multipliers"] = arrays.take(f"{path}.multipliers", "float32", horizon, count, 4)
    if kind == "quadratic":
        return _quadratic(entry, path, arrays, horizon, trees)
    return Proof(kind, trees, found, tubes, nodes)


def _tubes(entry: dict[str, Any], path: str) -> TubeHints:
    monotone = flag(entry.get("monotone", False), f"{path}.monotone")
    overhang = double(0, 10**6)(entry.get("overhang"), f"{path}.overhang") if monotone else None
    return replace(TUBES(entry, path), overhang=overhang)


def _quadratic(entry: Any, path: str, arrays: Arrays, horizon: int, trees: tuple[Tree, ...]) -> Proof:
    tubes, found = _tubes(entry | {"pieces": 1, "join": 0, "products": []}, path), {}
    require(len(tubes.named) <= 256, f"{path}.named must have at most 256 entries")
    operations = list_of(_operation, 0, 256)(entry.get("operations"), f"{path}.operations")
    if f"{path}.leaves" in arrays:
        leaves = found["leaves"] = _rising(arrays, f"{path}.leaves")
        found["multipliers"] = arrays.take(f"{path}.multipliers", "float32", len(leaves), horizon, None)
    watched = ROUNDS(entry.get("watched", []), f"{path}.watched")
    require((values := sum(map(len, watched))) <= 256, f"{path}.watched must have at most 256 values")
    window = whole(0, 512)(entry.get("window"), f"{path}.window") if "watched" in entry else 0
    if f"{path}.narrowed" in arrays:
        require("watched" in entry, f"{path}.narrowed goes with `watched`")
        leaves = found["narrowed"] = _rising(arrays, f"{path}.narrowed")
        counts = found["counts"] = arrays.take(f"{path}.counts", "int16", len(leaves), horizon, values, 2)
        require((counts >= 0).all(), f"{path}.counts cannot be negative")
        for name, kind in (("planes", "int32"), ("weights", "float32")):
            found[name] = arrays.take(f"{path}.{name}", kind, int(counts.sum(dtype=np.int64)))
    if f"{path}.limits" in arrays:
        require("narrowed" in found, f"{path}.limits goes with `narrowed`")
        found["limits"] = arrays.take(f"{path}.limits", "float64", *found["counts"].shape)
    return Proof("quadratic", trees, found, tubes, operations=operations, watched=watched, window=window)


def _rising(arrays: Arrays, name: str) -> np.ndarray:
    nodes = arrays.take(name, "int64", None)
    require((nodes >= 0).all() and (np.diff(nodes) > 0).all(), f"{name} must rise from 0")
    return nodes


def read_trees(axes: np.ndarray, cuts: np.ndarray, most: int) -> tuple[Tree, ...]:
    """Split nodes in preorder into at most so many trees, and link each inner node to its right child."""
    inner = axes >= 0
    require((axes >= -1).all() and inner.sum() == len(cuts), "a tree's `axes` and `cuts` do not agree")
    # The balance of inner nodes over leaves falls by one over each whole subtree, and no sooner than at its end.
    change = np.where(inner, 1, -1)
    balance = np.cumsum(change) - change
    roots = np.flatnonzero(np.diff(np.minimum.accumulate(balance), prepend=1))
    require(1 <= len(roots) <= most, f"a proof must have from 1 to {most:,} trees")
    require(change.sum() == -len(roots), "a proof's last tree is not complete")
    # So an inner node's right child is the next node with the same balance before it.
    order = np.argsort(balance, kind="stable")
    right = np.full(len(axes), -1)
    right[order[:-1]] = order[1:]
    level, depth = roots, 0
    while len(level := level[inner[level]]):
        level, depth = np.concatenate([level + 1, right[level]]), depth + 1
        require(depth <= DEPTH, f"a tree is more than {DEPTH:,} deep")
    all_cuts = np.zeros(len(axes))
    all_cuts[inner] = cuts
    leaf = np.where(inner, -1, np.cumsum(~inner) - 1)
    trees = []
    for root, end in zip(roots, [*roots[1:], len(axes)], strict=True):
        tick()
        part = slice(root, end)
        children = np.where(inner[part], right[part] - root, -1)
        trees.append(Tree(axes[part].astype(np.int64), all_cuts[part], children, leaf[part]))
    return tuple(trees)
