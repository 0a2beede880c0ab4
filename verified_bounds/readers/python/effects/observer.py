"""Watches a call as a profiler would: which code runs, and whether it asks for entropy or the time."""

import datetime
import dis
import gc
import io
import os
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial, wraps
from types import BuiltinFunctionType, CodeType, FrameType, ModuleType
from typing import Any, ParamSpec, TypeVar

from verified_bounds.readers.python.effects.libraries import OURS, is_bystander, is_library, package_of
from verified_bounds.readers.python.effects.memory import Memory, names_in
from verified_bounds.readers.python.paths.exploring import users_line

DRAWS = (
    "it must give the same result for the same arguments: make the draw a disturbance, with its range, and take "
    "that as a parameter"
)
_TIME = "take `step` as a parameter, or make the time a state"
_ENTROPY = {os.urandom, getattr(os, "getrandom", os.urandom)}
_CLOCKS = {
    *(getattr(time, name + unit, None) for unit in ("", "_ns") for name in ("time", "clock_gettime")),
    *(getattr(time, name + unit) for unit in ("", "_ns") for name in ("monotonic", "perf_counter")),
    *(getattr(time, name + unit, None) for unit in ("", "_ns") for name in ("process_time", "thread_time")),
    *(time.localtime, time.gmtime, time.ctime, time.asctime, time.strftime, os.times),
}
_NOW = {"now", "today", "utcnow"}
_COMPILED_CLOCKS = {"Timestamp", "datetime64", "to_datetime"}  # a profiler is not told of their calls
# Functions that seed a generator in compiled code, by package and name, with their parameter for the seed.
_UNSEEDED = {("random", "seed"): "a", ("polars", "sample"): "seed", ("polars", "shuffle"): "seed"}
_ELSEWHERE = {("threading", "start"), ("concurrent", "submit"), ("subprocess", "_execute_child")}
_ON_FILES = {"read", "readline", "readlines", "write", "writelines", "close", "__exit__"}
_WORTH_A_LOOK = (
    {call.__name__ for call in (*_ENTROPY, *_CLOCKS, print, input) if call} | {"seed"} | _NOW | _ON_FILES
)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Observer:
    def __init__(self, memory: Memory) -> None:
        self.fault: str | None = None
        self.users_code: list[CodeType] = []
        self._memory, self._inspected = memory, 0
        self._met: dict[tuple[int, int], tuple[CodeType, dict[str, Any]]] = {}
        self._files: dict[str, set[bool]] = {}  # whether each was opened to read
        self._ignoring: FrameType | None = None  # until this frame, or its call of `print`, returns

    def observed(self, call: Callable[[], Result]) -> Result:
        earlier: Any = sys.getprofile()
        self._ignoring, collecting = None, gc.isenabled()
        gc.disable()  # a collection would run other people's code
        sys.setprofile(self)
        try:
            return call()
        finally:
            sys.setprofile(earlier if callable(earlier) else None)
            if collecting:
                gc.enable()
            if hasattr(earlier, "enable"):  # cProfile
                earlier.enable()
            self._inspect_new_things()

    def _inspect_new_things(self) -> None:
        """A profiler is not told of the calls that compiled code makes."""
        if len(self._memory) == self._inspected:
            return
        for thing in self._memory.things_since(self._inspected):
            if type(thing) is partial and type(thing.func) is BuiltinFunctionType:
                self.fault = self.fault or _cause_of(thing.func)
            elif _is_compiled_draw(thing):
                self.fault = self.fault or f"`{thing.__name__}` draws random numbers; {DRAWS}"
        self._inspected = len(self._memory)

    def __call__(self, frame: FrameType, event: str, argument: Any) -> None:
        if self._ignoring is not None:
            if frame is self._ignoring and (event == "return" or argument is print):
                self._ignoring = None
                if issubclass(type(argument), ModuleType):
                    self._memory.watch(argument, argument.__name__)
                    self._memory.watch_generators()
        elif event == "call":
            self._entered(frame)
        elif event == "c_call" and argument.__name__ in _WORTH_A_LOOK:
            self._called(frame, argument)

    def _entered(self, frame: FrameType) -> None:
        code, variables = frame.f_code, getattr(frame.f_globals, "original", frame.f_globals)
        if (key := (id(code), id(variables))) in self._met:
            return
        module = variables.get("__name__")
        if is_bystander(module):
            self._ignoring = frame
        elif (place := (package_of(module), code.co_name)) in _UNSEEDED and is_library(module):
            if frame.f_locals.get(_UNSEEDED[place], True) is None:
                self._found(frame, f"this draws random numbers without a seed; {DRAWS}")
        elif place == ("uuid", "uuid1"):
            self._found(frame, f"this reads the clock; {_TIME}")
        elif place in _ELSEWHERE:
            self._found(
                frame, "another thread or process cannot be traced; do that work before, or do it here"
            )
        else:
            self._met[key] = code, variables
            if package_of(module) != OURS:
                self._memory.meet(code, variables)
            if not is_library(module):
                self.users_code.append(code)
                if (names := names_in(code)) & _NOW and names & _COMPILED_CLOCKS:
                    self._found(frame, f"`{min(names & _NOW)}` reads the clock; {_TIME}")

    def _called(self, frame: FrameType, function: Any) -> None:
        if function is print:
            self._ignoring = frame
        elif isinstance(function.__self__, io.IOBase):
            self._used_file(frame, function.__self__)
        elif cause := _cause_of(function):
            harmless = (
                _is_discarded(frame) if function in _ENTROPY else is_library(frame.f_globals.get("__name__"))
            )
            if not harmless:
                self._found(frame, cause)

    def _used_file(self, frame: FrameType, file: io.IOBase) -> None:
        name, mode = getattr(file, "name", None), getattr(file, "mode", None)
        if isinstance(name, str | os.PathLike) and isinstance(mode, str):
            uses = self._files.setdefault(os.fspath(name), set())
            uses.add(mode.startswith("r"))
            if len(uses) > 1:
                self._found(frame, f"the file `{name}` is both written and read; make what it holds a state")

    def _found(self, frame: FrameType, cause: str) -> None:
        self.fault = self.fault or f"{users_line(traceback.extract_stack(frame))}: {cause}"


def _is_compiled_draw(thing: Any) -> bool:
    is_compiled = package_of(type(thing).__module__) == "numba" and hasattr(thing, "py_func")
    return is_compiled and "random" in thing.py_func.__code__.co_names


def _cause_of(function: Any) -> str | None:
    if function is input:
        return "`input` can give another answer at each call; make the answer a disturbance"
    if function in _ENTROPY:
        return f"`{function.__name__}` draws random numbers from the operating system; {DRAWS}"
    if function.__name__ == "seed" and package_of(type(function.__self__).__module__) == "torch":
        return f"`seed` draws random numbers from the operating system; {DRAWS}"
    is_of_dates = isinstance(function.__self__, type) and issubclass(function.__self__, datetime.date)
    if function in _CLOCKS or (is_of_dates and function.__name__ in _NOW):
        return f"`{function.__name__}` reads the clock; {_TIME}"
    return None


def unobserved(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For our own busy code, which calls none of the user's."""

    @wraps(function)
    def quickly(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        if not isinstance(observer := sys.getprofile(), Observer):
            return function(*arguments, **options)
        sys.setprofile(None)
        try:
            return function(*arguments, **options)
        finally:
            sys.setprofile(observer)

    return quickly


def _is_discarded(frame: FrameType) -> bool:
    """A copy of a generator, and `RandomState(seed)`, first seed themselves from the operating system."""
    callers = [caller for caller, _ in traceback.walk_stack(frame)]
    modules = [caller.f_globals.get("__name__") for caller in callers]
    return "copy" in modules or (modules[0] == "random" and _makes_seeded_state(callers[1]))


def _makes_seeded_state(frame: FrameType) -> bool:
    def start(step: dis.Instruction) -> Any:
        return step.positions and (step.positions.lineno, step.positions.col_offset)

    steps = [step for step in dis.get_instructions(frame.f_code) if step.offset <= frame.f_lasti]
    named = [k for k, step in enumerate(steps) if step.argval == "RandomState"]
    if not named or start(steps[named[-1]]) != start(steps[-1]):
        return False
    loads = [step for step in steps[named[-1] + 1 :] if step.opname.startswith("LOAD_")]
    seed = None
    for step in loads:
        if step.opname == "LOAD_ATTR":
            seed = getattr(seed, step.argval, True)
        elif step.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
            seed = step.argval
        else:
            seed = frame.f_locals.get(step.argval, frame.f_globals.get(step.argval, True))
    return seed is not None
