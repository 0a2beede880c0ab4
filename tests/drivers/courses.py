"""All that two runs of `certify` must have in common, unless a limit stops one."""

import tempfile
from pathlib import Path
from unittest import mock

import verified_bounds as vb
from verified_bounds.api import certify


def course(problem, **options):
    with mock.patch.object(certify, "wrap_up", wraps=certify.wrap_up) as wrap_up:
        result = vb.certify(problem, **options)
    with tempfile.TemporaryDirectory() as folder:
        result.save(path := Path(folder) / "proof.vbc")
        certificate = path.read_bytes()
    return {
        "work": wrap_up.call_args.args[1].watch.nanoseconds,
        "rounds": [(point["bound"], point["run"]) for point in result.progress],
        "certificate": certificate,
        **{key: getattr(result, key) for key in ("stopped", "worst", "best", "boxes")},
    }
