"""Nodes as formula text, with names for the parts that are shared or long."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import count

from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.graph import Graph
from verified_bounds.model.language.idioms import Binding, Form, Slot, form_of
from verified_bounds.model.names import name_fault

# Naming every longer part also keeps the text within the nesting limit.
LONGEST_PART = 200
_LEAVES = (Op.CONST, Op.PI, Op.INPUT, Op.UNDEFINED, Op.TIME)


class Phrasing:
    """The text of some roots, and of the `definitions` that it uses.

    A part gets a name if it has a label, is too long, or is used twice and is longer than `longest_repeat`.
    `lists` gives the outputs and inputs of networks that are known by name; `used_lists` has those used.
    """

    def __init__(
        self,
        graph: Graph,
        roots: Iterable[int],
        labels: Mapping[str, int],
        reserved: Iterable[str],
        longest_repeat: int,
        lists: Mapping[str, tuple[tuple[int, ...], tuple[int, ...]]] | None = None,
    ) -> None:
        self._graph = graph.copy()
        self._lists = dict(lists or {})
        self._taken = {*reserved, *self._lists}
        self._outputs = {
            node: (name, position)
            for name, (outputs, inputs) in self._lists.items()
            for position, node in enumerate(outputs)
            # A network that passes an input straight through has no output of its own.
            if graph[node].op not in _LEAVES and all(node > other for other in inputs)
        }
        self._labels = {
            node: name
            for name, node in reversed(list(labels.items()))
            if graph[node].op not in _LEAVES and name not in self._taken and name_fault(name) is None
        }
        self._taken.update(self._labels.values())
        self._named = self._labels.keys() | self._outputs.keys()
        self._numbers = count(1)
        self._forms: dict[int, Form] = {}
        self._texts: dict[int, tuple[str, int]] = {}
        self.definitions: dict[str, str] = {}
        self.used_lists: dict[str, None] = {}
        self.networks: dict[str, int] = {}  # calls of networks that are not in `lists`
        self._write(list(roots), longest_repeat)

    def text(self, node: int) -> str:
        return self._texts[node][0]

    def _write(self, roots: list[int], longest_repeat: int) -> None:
        order = list(self._parts_first(roots))
        inner = Counter(part for node in order for part in self._slots(node))
        uses = inner + Counter(roots)
        for node in order:
            if self._graph[node].op is Op.NETWORK:
                self.networks[name := self._fresh("network")] = node
                self._texts[node] = name, Binding.ATOM
                continue
            text = self._joined(self._forms[node])
            repeated = uses[node] > 1 and len(text) > longest_repeat and self._graph[node].op not in _LEAVES
            too_long = len(text) > LONGEST_PART and node in inner and self._graph[node].op is not Op.INPUT
            if node in self._labels or repeated or too_long:
                self.definitions[name := self._labels.get(node) or self._fresh("part")] = text
                self._texts[node] = name, Binding.ATOM
            else:
                self._texts[node] = text, self._forms[node].binding

    def _parts_first(self, roots: list[int]) -> Iterator[int]:
        pending = [(root, False) for root in reversed(roots)]
        while pending:
            node, finished = pending.pop()
            if finished:
                yield node
            elif node not in self._forms:
                self._forms[node] = self._form(node)
                pending += [(node, True), *((part, False) for part in reversed(self._slots(node)))]
                if node in self._outputs and (name := self._outputs[node][0]) not in self.used_lists:
                    self.used_lists[name] = None
                    pending += [(part, False) for part in self._lists[name][1]]

    def _form(self, node: int) -> Form:
        if node in self._outputs:
            return Form(Binding.ATOM, ["{}[{}]".format(*self._outputs[node])])
        return form_of(self._graph, node, self._named)

    def _slots(self, node: int) -> list[int]:
        return [piece.node for piece in self._forms[node].pieces if isinstance(piece, Slot)]

    def _joined(self, form: Form) -> str:
        texts = []
        for piece in form.pieces:
            if isinstance(piece, Slot):
                text, binding = self._texts[piece.node]
                texts.append(text if binding >= piece.binding else f"({text})")
            else:
                texts.append(piece)
        return "".join(texts)

    def _fresh(self, stem: str) -> str:
        return next(name for number in self._numbers if (name := f"{stem}{number}") not in self._taken)
