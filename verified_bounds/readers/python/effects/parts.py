"""Takes an object apart into holders."""

import io
import random
import sys
import weakref
import zlib
from collections.abc import Iterator
from contextvars import ContextVar
from functools import partial
from queue import SimpleQueue
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any
from zipfile import ZipFile

import numpy as np

from verified_bounds.readers.python.effects.holders import (
    NESTING,
    Attributes,
    Bulk,
    Cached,
    Cell,
    Checksum,
    Container,
    Contents,
    Defaults,
    Generator,
    Holder,
    Link,
    Stream,
    has_attributes,
)
from verified_bounds.readers.python.effects.libraries import is_bystander, is_library, package_of

_MOST_ITEMS = 2000
_MOST_BYTES = 1 << 18
_MOST_COPIED = 1 << 24


def _checksum(array: np.ndarray) -> int:
    flat = array.ravel(order="K")
    return zlib.crc32(flat.tobytes() if flat.dtype.hasobject else flat.view(np.uint8).data)


def _frame_checksum(frame: Any) -> list[Any]:
    columns = [column for _, column in frame.items()] if frame.ndim == 2 else [frame]
    numbers = [
        _checksum(c.to_numpy()) for c in columns if c.dtype.kind in "biufmM" and type(c.values) is np.ndarray
    ]
    return [frame.shape, numbers, repr(frame.to_numpy().tolist()) if frame.size <= _MOST_ITEMS else None]


def _polars_checksum(frame: Any) -> list[Any]:
    return [
        _checksum(column.to_numpy())
        if column.dtype.is_float() or column.dtype.is_integer()
        else repr(column[:_MOST_ITEMS].to_list())
        for column in (frame.get_columns() if len(frame.shape) == 2 else [frame])
    ]


def _array_holders(thing: np.ndarray, name: str) -> Iterator[Holder]:
    array = np.asarray(thing)
    if array.dtype == object:
        yield Link(thing, name, array.flat)
    if not array.flags.writeable and not isinstance(array.base, np.ndarray):
        return
    if array.nbytes <= _MOST_COPIED and array.flags.writeable:
        holder = Contents(thing, name, array.copy, partial(np.copyto, array))
        holder.slow = array.nbytes > _MOST_BYTES
        yield holder
    elif not isinstance(thing, np.memmap) or array.flags.writeable:
        yield Checksum(thing, name, partial(_checksum, array))


def _generator(thing: Any, name: str) -> Generator | None:
    if isinstance(thing, random.Random) and not isinstance(thing, random.SystemRandom):
        return Generator(thing, name, thing.getstate, thing.setstate)
    if isinstance(thing, np.random.RandomState):
        return Generator(thing, name, partial(thing.get_state, legacy=False), thing.set_state)
    if isinstance(thing, np.random.BitGenerator):
        return Generator(thing, name, lambda: thing.state, partial(setattr, thing, "state"))
    if isinstance(thing, np.random.SeedSequence):
        return Generator(thing, name, lambda: thing.n_children_spawned)
    if (torch := sys.modules.get("torch")) and isinstance(thing, torch.Generator):
        return Generator(
            thing, name, lambda: thing.get_state().numpy(), lambda state: thing.set_state(torch.tensor(state))
        )
    return None


def global_generators() -> Iterator[tuple[Any, str]]:
    yield random.random.__self__, "random"  # type: ignore[attr-defined]
    yield np.random.rand.__self__, "np.random"  # type: ignore[attr-defined]
    if hasattr(torch := sys.modules.get("torch"), "default_generator"):
        for generator in (torch.default_generator, *torch.cuda.default_generators):  # type: ignore[union-attr]
            yield generator, "torch.default_generator"


def _is_output(stream: io.IOBase) -> bool:
    return stream in (sys.stdout, sys.stderr) or stream.closed or not stream.readable()


def holders_of(thing: Any, name: str) -> Iterator[Holder]:
    """The parts of any object but a module."""
    kind = type(thing)
    if kind in NESTING:
        yield _container(thing, name)
    elif is_bystander(kind.__module__) or kind in (CodeType, FrameType, ZipFile):
        return  # an archive seeks as it reads
    elif kind in weakref.ProxyTypes:
        yield Link(thing, name, [thing.__repr__.__self__])
    elif kind is CellType:
        yield Cell(thing, name)
    elif kind is FunctionType:
        yield from (Defaults(thing, ""), Attributes(thing, thing.__name__))
    elif issubclass(kind, type):
        if not is_library(thing.__module__):
            yield from (Attributes(thing, thing.__name__), Link(thing, name, thing.__bases__))
    elif generator := _generator(thing, name):
        yield generator
        if isinstance(thing, np.random.BitGenerator):
            yield Link(thing, name, [thing.seed_seq])
    elif package_of(kind.__module__) == "pandas":
        if kind.__name__ in ("DataFrame", "Series"):
            yield Checksum(thing, name, partial(_frame_checksum, thing))
    elif package_of(kind.__module__) == "polars" and kind.__name__ in ("DataFrame", "Series"):
        yield Checksum(thing, name, partial(_polars_checksum, thing))
    elif not (isinstance(thing, io.IOBase) and _is_output(thing)):
        yield from _instance_holders(thing, name)


def _container(thing: Any, name: str) -> Holder:
    if isinstance(thing, tuple | frozenset):
        return Link(thing, name, [list(thing)] if len(thing) > _MOST_ITEMS else thing)
    return (Bulk if len(thing) > _MOST_ITEMS else Container)(thing, name)


def _instance_holders(thing: Any, name: str) -> Iterator[Holder]:
    kind = type(thing)
    if has_attributes(thing):
        yield Attributes(thing, name)
    if not is_library(kind.__module__):
        yield Link(thing, name, [kind])
    if isinstance(thing, tuple(NESTING)):
        yield _container(thing, name)
    elif isinstance(thing, np.ndarray):
        yield from _array_holders(thing, name)
    elif hasattr(kind, "__next__") and not isinstance(kind.__next__, FunctionType):
        yield Stream(thing, name)
    elif isinstance(thing, partial):
        yield Link(thing, name, [thing.func, thing.args, thing.keywords])
    elif isinstance(thing, weakref.ref):
        yield Link(thing, name, [thing()])
    elif isinstance(thing, ContextVar):
        yield Contents(thing, name, lambda: id(thing.get(None)))
    elif isinstance(thing, SimpleQueue):
        yield Contents(thing, name, thing.qsize)
    elif (torch := sys.modules.get("torch")) and isinstance(thing, torch.Tensor):
        yield Checksum(thing, name, lambda: _checksum(thing.detach().cpu().double().numpy()))
    elif _has_buffer(thing):
        yield Checksum(thing, name, lambda: zlib.crc32(memoryview(thing).tobytes()))
    elif hasattr(kind, "cache_info"):  # what `lru_cache` adds is no change, but what it holds can change
        yield Cached(thing, name)
    elif not has_attributes(thing) or hasattr(kind, "__func__"):
        yield Holder(thing, name)


def _has_buffer(thing: Any) -> bool:
    try:
        with memoryview(thing) as view:
            return not view.readonly
    except (TypeError, ValueError, BufferError):
        return False
