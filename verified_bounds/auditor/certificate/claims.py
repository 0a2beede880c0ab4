"""Reading the claims and their hints."""

from typing import Any

import numpy as np

from ..control import tick
from .archive import Arrays, require_shape
from .fields import double, having, listed, maybe, one_of, rational, require, whole
from .records import Claim, Proof, StepHints, Tree, TubeHints

# For each kind of proof: its further keys, and its arrays besides the trees.
KINDS = {
    "cells": ("", "levels slopes"),
    "shared cells": ("", "levels domain"),
    "tubes": ("order pieces join lean", "give_up"),
    "boxes": ("nodes", "keys multipliers"),
    "convex": ("nodes", "keys multipliers"),
    "ball": ("nodes", "rows keys multipliers"),
    "fonteneau": ("", "rows"),
}
DEPTH = 4095


def read_claims(entries: Any, arrays: Arrays, horizon: int) -> tuple[Claim, ...]:
    entries = listed(entries, "`claims`", 1, 4096)
    claims = tuple(_claim(entry, arrays, f"claims.{i}.", horizon) for i, entry in enumerate(entries))
    require(not claims[0].mean, "the first claim must be of the kind `runs`")
    scopes = {(claim.mean, claim.sign, claim.excursions) for claim in claims}
    require(len(scopes) == len(claims), "two claims agree in `kind`, `side` and `excursions`")
    return claims


def require_fit(proof: Proof, states: int, disturbances: int) -> None:
    """Check the shapes that depend on the claim's system."""
    require(all(tree.axes.max() < states for tree in proof.trees), "a tree cuts a state that does not exist")
    for name, width in ("levels", disturbances), ("slopes", states), ("domain", states):
        if name in proof.arrays:
            require_shape(proof.arrays[name], f"a proof's `{name}`", None, width)


def _claim(entry: Any, arrays: Arrays, prefix: str, horizon: int) -> Claim:
    entry = having(entry, "a claim", "kind side bound threshold share step proofs")
    mean = one_of(entry["kind"], "a claim's `kind`", ("runs", "mean")) == "mean"
    require(
        ("excursions" in entry) != mean, "a claim on runs must have `excursions`, and one on the mean none"
    )
    bound, threshold, share = (maybe(rational, entry[k], f"`{k}`") for k in ("bound", "threshold", "share"))
    require(
        (threshold is None) == (share is None), "a claim must have both `threshold` and `share`, or neither"
    )
    hints = having(entry["step"], "a claim's `step`", "named flatten depth branches")
    step = StepHints(
        named=listed(hints["named"], "`named`", 0, 4096),
        flatten=double(hints["flatten"], "`flatten`", 0, 1000),
        depth=whole(hints["depth"], "`depth`", 0, 16),
        branches=whole(hints["branches"], "`branches`", 1, 48),
    )
    proofs = listed(entry["proofs"], "`proofs`", 0, 8)
    return Claim(
        mean=mean,
        sign=1 if one_of(entry["side"], "`side`", ("lower", "upper")) == "lower" else -1,
        excursions=maybe(whole, entry.get("excursions"), "`excursions`", 0, 10**6),
        bound=bound,
        threshold=threshold,
        share=share,
        step=step,
        proofs=tuple(_proof(p, arrays, f"{prefix}proofs.{j}.", horizon, step) for j, p in enumerate(proofs)),
    )


def _proof(entry: Any, arrays: Arrays, prefix: str, horizon: int, step: StepHints) -> Proof:
    kind = one_of(having(entry, "a proof", "kind")["kind"], "a proof's `kind`", KINDS)
    keys, names = KINDS[kind]
    having(entry, f"a proof by {kind}", keys)
    trees: tuple[Tree, ...] = ()
    if kind not in ("convex", "fonteneau"):
        axes, cuts = (
            arrays.take(prefix + "axes", "int16", None),
            arrays.take(prefix + "cuts", "float64", None),
        )
        trees = read_trees(axes, cuts, 1 if kind in ("shared cells", "tubes") else horizon)
    leaves = int(trees[-1].leaf[-1]) + 1 if trees else 0
    layout: dict[str, tuple[Any, ...]] = {
        "levels": ("uint8", leaves, None),
        "slopes": ("float32", leaves, None),
        "domain": ("float64", 2, None),
        "give_up": ("float64", 1),
        "rows": ("int64", horizon),
        "keys": ("int64", None, 3),
        "multipliers": ("float64", None),
    }
    found = {name: arrays.take(prefix + name, *layout[name]) for name in names.split()}
    if "levels" in found:
        require((found["levels"].sum(axis=1) <= 12).all(), "a leaf's `levels` must add up to at most 12")
    if "keys" in found:
        rows = found["keys"]
        require(
            (rows >= 0).all() and len(np.unique(rows, axis=0)) == len(rows), "a key is negative or repeated"
        )
        require_shape(found["multipliers"], "a proof's `multipliers`", len(rows))
    tubes = _tube_hints(entry, step) if kind == "tubes" else None
    if tubes and tubes.products:
        found["multipliers"] = arrays.take(prefix + "multipliers", "float32", horizon, len(tubes.products), 4)
    return Proof(kind, trees, found, tubes, tuple(listed(entry.get("nodes", []), "a proof's `nodes`")))


def _tube_hints(entry: dict[str, Any], step: StepHints) -> TubeHints:
    products = maybe(listed, entry.get("products"), "`products`", 0, 64) or []
    return TubeHints(
        order=whole(entry["order"], "`order`", 1, 4096),
        pieces=whole(entry["pieces"], "`pieces`", 1, 256),
        join=double(entry["join"], "`join`", 0, 1),
        lean=double(entry["lean"], "`lean`", 0, 1),
        named=step.named if entry.get("named") is None else listed(entry["named"], "`named`", 0, 4096),
        products=[tuple(listed(pair, "an entry of `products`", 2, 2)) for pair in products],
    )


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
