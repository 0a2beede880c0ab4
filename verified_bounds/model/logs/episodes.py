"""Which episode each row of a sheet belongs to."""

import numpy as np

from verified_bounds.arithmetic.jit import Ints
from verified_bounds.model.logs.sheet import Sheet, as_text
from verified_bounds.model.spelling import quoted


def episode_numbers(sheet: Sheet, heading: str | None) -> Ints:
    """Numbered from 0, in order of first appearance."""
    if heading is None:
        return np.zeros(len(sheet), np.int64)
    labels = as_text(sheet.column(heading)).str.replace(r"^(-?\d+)\.0+$", "${1}")
    missing = labels.is_null() | labels.is_in(["", "NaN", "<NA>"])
    if missing.any():
        raise sheet.refusal(
            missing.arg_true()[0], f"the episode column {quoted(heading)} is empty; fill it in"
        )
    ranks = labels.rank("dense").to_numpy() - 1
    first_rows = np.unique(ranks, return_index=True)[1]
    return np.argsort(np.argsort(first_rows))[ranks]
