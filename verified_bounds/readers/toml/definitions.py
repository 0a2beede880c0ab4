"""The named things of a problem file: `[tables]`, then `[define]`, `[networks]` and actions in any order."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from verified_bounds.model.language.formula import located
from verified_bounds.model.names import dependency_order
from verified_bounds.model.problem import NetworkFile, NetworkName
from verified_bounds.readers.environments import Completed
from verified_bounds.readers.namespace import Namespace
from verified_bounds.readers.section import Section, as_list

if TYPE_CHECKING:
    from verified_bounds.readers.onnx.training import Training


@dataclass(frozen=True)
class FrameSource:
    """A data frame in place of a table's file."""

    frame: object


class Definitions:
    """Binds every one of those names in the scope."""

    def __init__(self, top: Section, scope: Namespace, folder: Path, actions: Sequence[str]) -> None:
        self._top, self._scope, self._folder = top, scope, folder
        self._defines, self._networks = top.section("define"), top.section("networks")
        self._policy, self._choices = top.section("policy"), top.section("choices")
        self.labels: dict[str, int] = {}
        self.network_files: dict[str, NetworkFile] = {}
        self.files: dict[Path | None, str] = {}
        self._trainings: dict[str, Training] = {}
        self.policy: dict[str, int] = {}
        self.choices: dict[str, tuple[int, ...]] = {}

        for name in top.section("tables"):
            self._read_table(name)
        names = [*self._defines, *self._networks, *actions]
        for name in dependency_order({name: self._names_read(name) for name in names}):
            if name in self._defines:
                self._read_define(name)
            elif name in self._networks:
                self._read_network(name)
            else:
                self._read_action(name)
        for name in self._trainings:
            self._check_wiring(name)

    def _names_read(self, name: str) -> set[str]:
        if name in self._networks:
            network = self._network(name)
            return self._scope.names_read(network["inputs"], network.place("inputs"))
        read: set[str] = set()
        for section in (self._defines, self._policy, self._choices):
            value = section.get(name, [])
            formulas = list(value.values()) if isinstance(value, dict) else as_list(value)
            read |= self._scope.names_read(formulas, section.place(name))
        return read

    def _read_table(self, name: str) -> None:
        from verified_bounds.readers.logs.fresh_process import load_table
        from verified_bounds.readers.logs.sheets.sheet_frame import frame_sheet
        from verified_bounds.readers.logs.tables import table_columns

        table = self._top.section("tables").section(name).allow(("file", "sheet", "decimal"))
        sheet = table.text("sheet") if "sheet" in table else None
        decimal = table.option("decimal", (".", ",")) if "decimal" in table else None
        if isinstance(table["file"], FrameSource):
            columns = table_columns(frame_sheet(table["file"].frame, table.where))
        else:
            path = self._folder / table.text("file")
            with located(table.where):
                columns = load_table(path, sheet, decimal)
            self.files[path.absolute()] = "a table of the problem"
        for column, numbers in columns.items():
            self._scope.bind_column(f"{name}.{column}", numbers)

    def _read_define(self, name: str) -> None:
        value = self._scope.value(self._defines[name], self._defines.place(name))
        self._scope.bind(name, value)
        if isinstance(value, int):
            self.labels[name] = value

    def _network(self, name: str) -> Section:
        return self._networks.section(name).allow(("file", "inputs", "output", "arithmetic"))

    def _read_network(self, name: str) -> None:
        from verified_bounds.readers.onnx.file import import_onnx

        network = self._network(name)
        content = network["file"] if isinstance(network["file"], bytes) else None
        path = self._folder / (network.text("file") if content is None else f"{name}.onnx")
        inputs = self._scope.flat_list(network["inputs"], network.place("inputs"))
        output = network.text("output") if "output" in network else None
        real = network.option("arithmetic", ("float", "real"), "float") == "real"
        with located(network.where), _on_disk(path, content) as file:
            imported = import_onnx(self._scope.graph, file, inputs, output, real, self._scope.whole.so_far())
        shown = path.name if content is None else None
        named = NetworkName(name, shown, imported.output, imported.casts, tuple(imported.nodes))
        self._scope.bind(name, named.nodes)
        self.network_files[name] = NetworkFile(path.absolute(), inputs, output, real, named, content)
        if content is None:
            self.files[path.absolute()] = "a network of the problem"
        self._trainings[name] = imported.training

    def _check_wiring(self, name: str) -> None:
        from verified_bounds.readers.onnx.wiring import require_wired_as_trained

        ready = self._top.table.model if isinstance(self._top.table, Completed) else None
        actions = [*self.policy.values(), *(node for nodes in self.choices.values() for node in nodes)]
        network, states = self.network_files[name], list(self._top.section("start"))
        with located(self._networks.place(name)):
            require_wired_as_trained(self._trainings[name], network, states, actions, self._scope, ready)

    def _read_action(self, name: str) -> None:
        scope, possible = self._scope, []
        if name in self._policy:
            self.policy[name] = scope.formula(self._policy[name], self._policy.place(name))
            possible.append(self.policy[name])
        if name in self._choices:
            self.choices[name] = scope.finite_set(self._choices[name], self._choices.place(name))
            possible += self.choices[name]
        scope.bind_input(name, whole=bool(possible) and all(node in scope.whole for node in possible))


@contextmanager
def _on_disk(path: Path, content: bytes | None) -> Iterator[Path]:
    """A network in memory is read from the very bytes that saving the problem would write."""
    if content is None:
        yield path
        return
    with TemporaryDirectory() as folder:
        (file := Path(folder, path.name)).write_bytes(content)
        yield file
