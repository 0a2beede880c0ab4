"""Every primitive's record, found in the files of primitives/."""

import importlib
import pkgutil

from verified_bounds.arithmetic import primitives
from verified_bounds.arithmetic.ops import Op
from verified_bounds.arithmetic.primitive import Primitive


def _gather() -> dict[Op, Primitive]:
    found: dict[Op, Primitive] = {}
    for file in pkgutil.iter_modules(primitives.__path__, f"{primitives.__name__}."):
        for record in vars(importlib.import_module(file.name)).values():
            if isinstance(record, Primitive) and found.setdefault(record.op, record) is not record:
                raise ImportError(f"{file.name} has a second record of {record.op.name}")
    return dict(sorted(found.items()))


PRIMITIVES = _gather()
BY_UFUNC = {name: op for op, record in PRIMITIVES.items() for name in record.ufuncs}
