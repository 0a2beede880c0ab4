"""Writes files as private as their sources, and so that a failure or a kill leaves the earlier one whole."""

import contextlib
import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from verified_bounds.errors import InputError


def require_writable(path: str | os.PathLike[str]) -> None:
    """So that a long computation does not end in a refusal."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not an ordinary file. Give a file's name")
    if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise InputError(f"cannot write {path}: its folder is missing or read-only. Choose another place")


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], sources: Iterable[Path | None] = ()) -> Iterator[BinaryIO]:
    """`sources` are the files whose content it tells of. None stands for data of unknown origin, which is private."""
    require_writable(path)
    target = Path(path).resolve()
    partial = target.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with open(partial, "xb") as empty:  # to learn the mode and the group that a new file gets here
            usual = os.fstat(empty.fileno())
        partial.unlink()
        mode = stat.S_IMODE((target.stat() if target.exists() else usual).st_mode)
        for source in (*sources, *[target] * target.exists()):
            mode &= _shared_bits(source, target, usual.st_gid)
        # Private from the first, since whoever opens it now could read all that follows.
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            with contextlib.suppress(OSError):  # some file systems have no modes
                partial.chmod(mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror}. Free some space, or choose another place"
        ) from None
    finally:
        partial.unlink(missing_ok=True)


def _shared_bits(source: Path | None, target: Path, group: int) -> int:
    """The permissions that a file at `target` may have, without letting in anyone who cannot read `source`."""
    if source is None or not source.exists():
        return stat.S_IRWXU
    source, allowed = source.resolve(), 0o777
    # A closed folder protects the source, and the target too if it is in there.
    gates = [(folder, stat.S_IXOTH) for folder in source.parents if folder not in target.parents]
    for place, right in [(source, stat.S_IROTH), *gates]:
        found = place.stat()
        if not found.st_mode & right:
            allowed &= ~stat.S_IRWXO
        if not found.st_mode & (right << 3 if found.st_gid == group else right):
            allowed &= ~stat.S_IRWXG
    return allowed
