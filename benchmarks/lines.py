"""Counts the package's lines, and those that each checker runs on: all that it imports, directly or not.

    python benchmarks/lines.py

It needs the `dev` extra.
"""

from pathlib import Path

import grimp
from command import heading, row

PACKAGE = "verified_bounds"
ROOTS = {"`check`": f"{PACKAGE}.proof.certificate.check", "the auditor": f"{PACKAGE}.auditor.__main__"}


def lines_of(module: str) -> int:
    path = Path(__file__).resolve().parents[1].joinpath(*module.split("."))
    return len((path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes().splitlines())


def main() -> None:
    graph = grimp.build_graph(PACKAGE, cache_dir=None, exclude_type_checking_imports=True)
    parts = {name: {root, *graph.find_upstream_modules(root)} for name, root in ROOTS.items()}
    heading("Part", "Lines")
    for name, modules in ({"the package": graph.modules} | parts).items():
        row(name, f"{sum(map(lines_of, modules)):,}")


if __name__ == "__main__":
    main()
