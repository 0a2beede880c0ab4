"""Stored laws, and a walk that has one."""

from auditor.kit.files import File


def walk(law, ends=(-3, 3), whole=False, values=()):
    """`law` makes the law of w from the function that gives a formula's node."""
    file = File({"x": (0, 0)}, "x", 2, {"x": "x + w"})
    file.problem["disturbances"] = [
        file.variable("w", ends, whole) | {"values": list(map(file.node, values))}
    ]
    file.problem["laws"] = [["w", law(file.node)]]
    return file


def pair(node, ends):
    return [node(end) for end in (ends if isinstance(ends, tuple) else (ends, ends))]


def named(family, **constants):
    return lambda node: {
        "Named": {"family": family, "constants": [[k, pair(node, x)] for k, x in constants.items()]}
    }


def finite(*probabilities):
    return lambda node: {"Finite": {"probabilities": [pair(node, p) for p in probabilities]}}


def banded(percentiles, learn=None):
    return lambda node: {
        "Banded": {"percentiles": [[p, pair(node, x)] for p, x in percentiles], "learn": learn, "by": None}
    }
