"""Slack for NumPy's arithmetic in float32.

`x / np.float32(3)` is rounded to float32 if `x` is Python's float, and not if it is NumPy's. A slack covers both.
"""

from fractions import Fraction

from verified_bounds.arithmetic.ops import Op
from verified_bounds.model.graph import Graph
from verified_bounds.readers.onnx.operators.runtime import Arithmetic

_CORRECTLY_ROUNDED = ("multiply", "divide", "square", "sqrt", "reciprocal")
# Every rounding counts twice: the spare one is for a constant that the result is compared with.
_ROUNDINGS = 2
_RATE = Fraction(_ROUNDINGS, 2**24)


class Rounding:
    """Of one call. What is computed from a float32 is taken to be one too, since NumPy often keeps it so."""

    def __init__(self, graph: Graph) -> None:
        self.narrow: set[int] = set()
        self._graph = graph
        self._sums: dict[int, tuple[int, int]] = {}  # the number of terms, and their total size

    def inherited(self, node: int, operands: list[int]) -> int:
        if self._graph.value(node) is None and not self.narrow.isdisjoint(operands):
            self.narrow.add(node)
        return node

    def rounded(self, node: int) -> int:
        return self._marked(int(Arithmetic(self._graph, "float32").round(node, _ROUNDINGS)))

    def result(self, name: str, node: int, operands: list[int]) -> int:
        """`node` is the named ufunc's exact value."""
        if name in ("add", "subtract"):
            return self._sum(node, operands)
        if name in _CORRECTLY_ROUNDED:
            return self.rounded(node)
        return self._marked(int(Arithmetic(self._graph, "float32").smooth(node)))

    def _sum(self, node: int, operands: list[int]) -> int:
        """NumPy adds n terms in its own order, and errs by up to n − 1 roundings of their total size.

        Each addition brings the slack of its two parts up to that.
        """
        graph = self._graph
        (m, left), (n, right) = (self._sums.get(x) or (1, graph.add(Op.ABS, x)) for x in operands)
        shares = (graph.add(Op.MUL, size, graph.constant(k * _RATE)) for k, size in ((n, left), (m, right)))
        total = self.rounded(graph.add(Op.SLACK, node, graph.add(Op.ADD, *shares)))
        self._sums[total] = m + n, graph.add(Op.ADD, left, right)
        return total

    def _marked(self, node: int) -> int:
        self.narrow.add(node)
        return node
