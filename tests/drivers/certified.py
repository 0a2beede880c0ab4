"""`certify`, with its certificate checked."""

import tempfile
from pathlib import Path

import verified_bounds as vb

_PUBLISHED = (
    "lower",
    "upper",
    "share",
    "probability",
    "confidence",
    "expected_lower",
    "curve",
    "verdict",
    "boxes",
)


def certified(problem, **options):
    result = vb.certify(problem, **options)
    with tempfile.TemporaryDirectory() as folder:
        result.save(Path(folder) / "proof.vbc")
        checked = vb.check(Path(folder) / "proof.vbc", problem)
    assert checked.valid == (result.lower is not None or result.upper is not None), checked.reason
    assert all(getattr(checked, key) == getattr(result, key) for key in _PUBLISHED)
    return result
