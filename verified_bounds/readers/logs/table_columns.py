"""The columns of a table, as exact numbers that cost nothing until they are read."""

import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from verified_bounds.errors import InputError
from verified_bounds.model.language.long_lists import Numbers
from verified_bounds.model.logs.column import LIMB, Exact


class TableColumn(Numbers):
    def __init__(self, content: Exact | str) -> None:
        """The values, or else the message for whoever reads the column."""
        self.content = content

    @property
    def _values(self) -> Exact:
        if isinstance(self.content, str):
            raise InputError(self.content)
        return self.content

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, key: Any) -> Any:
        rows = range(len(self))[key]
        return self._values.value(rows) if isinstance(rows, int) else tuple(map(self._values.value, rows))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)

    def multiples(self) -> tuple[list[int], Fraction]:
        values = self._values
        wholes: Any = sum(limbs.astype(object) * LIMB**k for k, limbs in enumerate(values.digits.T))
        unit = Fraction(1)
        for base, exponents in ((2, values.twos), (10, values.tens)):
            least = int(exponents.min())
            powers = np.array([base**k for k in range(int(exponents.max()) - least + 1)], object)
            wholes, unit = wholes * powers[exponents - least], unit * Fraction(base) ** least
        return wholes.tolist(), unit


def with_plain_names(columns: Mapping[str, TableColumn]) -> dict[str, TableColumn]:
    """`Price (EUR)` is also `price_eur`."""
    plain = {heading: re.sub(r"\W+", "_", heading.lower()).strip("_") for heading in columns}
    names = list(plain.values())
    return {name: columns[heading] for heading, name in plain.items() if names.count(name) == 1} | dict(
        columns
    )
