"""The packaged examples: each is NAME.toml in the examples folder, or in a folder NAME beside its files."""

import os
import shutil
import tomllib
from pathlib import Path

from verified_bounds.errors import InputError

_PACKAGE = Path(__file__).parent
# A wheel carries a copy of the checkout's folder.
FOLDER = _PACKAGE / "_examples" if (_PACKAGE / "_examples").is_dir() else _PACKAGE.parent / "examples"


def _paths() -> dict[str, Path]:
    nested = (path for path in FOLDER.glob("*/*.toml") if path.stem == path.parent.name)
    return dict(sorted((path.stem, path) for path in [*FOLDER.glob("*.toml"), *nested]))


def example_titles() -> dict[str, str]:
    return {name: tomllib.loads(path.read_text("utf-8")).get("title", "") for name, path in _paths().items()}


def example_path(name: str) -> Path:
    """The problem file of a packaged example, for `load`."""
    paths = _paths()
    if name not in paths:
        raise InputError(f"there is no example called {name}: choose one of {', '.join(paths)}")
    return paths[name]


def copy_example(name: str, folder: Path) -> Path:
    """Copy an example and its files into `folder`, overwriting nothing. Returns the new problem file."""
    problem = example_path(name)
    source = problem if problem.parent == FOLDER else problem.parent
    target = folder / source.name
    if os.path.lexists(target):
        raise InputError(f"{target} already exists: move it away, or choose another folder with -o")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Contents only: an installed package may be read-only.
        for file in [source] if source.is_file() else filter(Path.is_file, source.iterdir()):
            copy = folder / file.relative_to(FOLDER)
            copy.parent.mkdir(exist_ok=True)
            shutil.copyfile(file, copy)
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror}. Choose another folder with -o") from None
    return folder / problem.relative_to(FOLDER)
