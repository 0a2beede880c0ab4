"""What a name may be, and the order in which named things can be worked out."""

import keyword
import unicodedata
from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from verified_bounds.errors import InputError
from verified_bounds.model.spelling import quoted
from verified_bounds.model.whole import STEP

RESERVED = {"pi", STEP, "next", *keyword.kwlist}
_MOST_SHOWN = 12


def check_names(sections: Mapping[str, Iterable[str]]) -> None:
    """Every name must be one that a formula can spell, and be declared once."""
    declared: dict[str, str] = {}
    for section, names in sections.items():
        for name in names:
            if fault := name_fault(name):
                raise InputError(f"{section}: the name {quoted(name)} {fault}")
            if name in declared:
                raise InputError(f"`{name}` is declared in both {declared[name]} and {section}; rename one")
            declared[name] = section


def name_fault(name: str) -> str | None:
    if name in RESERVED:
        return "is reserved; choose another"
    if not name.isidentifier():
        return "cannot appear in a formula; use letters, digits and `_`, and start with a letter"
    if (plain := unicodedata.normalize("NFKC", name)) != name:
        return f"would be read in a formula as `{plain}`; spell it so"
    return None


def dependency_order(reads: Mapping[str, Iterable[str]]) -> list[str]:
    """The keys, each after the other keys that it reads."""
    sorter = TopologicalSorter(
        {name: sorted(other for other in read if other in reads) for name, read in reads.items()}
    )
    try:
        return list(sorter.static_order())
    except CycleError as error:
        cycle = [f"`{name}`" for name in reversed(error.args[1])]
        shown = cycle if len(cycle) <= _MOST_SHOWN else [*cycle[:_MOST_SHOWN], "…"]
        raise InputError(
            f"the formulas form a cycle: {' needs '.join(shown)}; rewrite one without the other"
        ) from None
