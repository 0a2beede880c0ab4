"""Random changes to one field of a certificate."""

import json
import re
import zipfile
from fractions import Fraction

import numpy as np

_JUNK = [None, True, -1, 0, 2**70, 0.5, float("nan"), "", "nan", "1/0", "1e400", "9" * 400, [], {}, [[]]]
_WORDS = [
    "lower",
    "upper",
    "cells",
    "shared cells",
    "tubes",
    "states",
    "sum",
    "min",
    "max",
    "ADD",
    "MUL",
    "SELECT",
    "x",
]
_FLOATS = [0.0, -0.0, 5e-324, 1e38, -1e38, 1.7e308, -1.7e308, np.inf, -np.inf, np.nan]


def places(value):
    """Every (container, key) within a JSON value."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


def _changed(rng, value):
    if rng.random() < 0.2:
        return rng.choice(_JUNK)
    match value:
        case bool():
            return not value
        case int():
            return rng.choice([value + 1, value - 1, 2 * value, 0, None])
        case None:
            return rng.choice([0, 1, "1", "1/2"])
        case str() if re.fullmatch(r"-?[0-9]{1,2000}(/[1-9][0-9]{0,1999})?", value):
            return str(Fraction(value) + Fraction(rng.choice([-1, 1]), rng.choice([1, 7, 10**9])))
        case str():
            return rng.choice(_WORDS)
        case list():
            return rng.choice([value[1:], value[:-1], value[::-1], value + value[:1], []])
    return dict(list(value.items())[1:]) if isinstance(value, dict) else -value


def change_description(rng, part):
    container, key = rng.choice(list(places(part)))
    container[key] = _changed(rng, container[key])


def change_array(rng, arrays, prefix):
    name = rng.choice([name for name in arrays if name.startswith(prefix)])
    array = arrays[name] = arrays[name].copy()
    if array.size == 0 or rng.random() < 0.1:
        arrays[name] = rng.choice(
            [array[1:], array[::-1], np.concatenate([array, array]), array.astype(np.int32)]
        )
        return
    where = rng.choice([rng.randrange(array.size)] * 3 + [slice(None)])
    old = array.flat[where]
    others = (
        [old * 2, -old, old + rng.gauss(0, 1), *_FLOATS]
        if array.dtype.kind == "f"
        else [-2, -1, 0, 1, 2, 13, 255]
    )
    array.flat[where] = np.array(rng.choice(others)).astype(array.dtype)


def write_unchecked(path, description, arrays):
    """Unlike the product's writer, this lets NaN through."""
    listed = [
        {"name": name, "type": array.dtype.name, "shape": array.shape} for name, array in arrays.items()
    ]
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("certificate.json", json.dumps(description | {"arrays": listed}))
        for name, array in arrays.items():
            archive.writestr(name, array.tobytes())
