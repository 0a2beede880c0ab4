"""The random system that pays a utility of X in place of X."""

from fractions import Fraction

from ..certificate.records import Utility
from ..laws.learned import Learned
from ..laws.system import RandomSystem
from ..learning.knowledge import Knowledge


class UtilitySystem(RandomSystem):
    def __init__(self, knowledge: Knowledge, learned: Learned, sign: int, utility: Utility) -> None:
        self._sign, self._miss, self._utility = sign, utility.kind == "miss", utility
        super().__init__(knowledge, learned)
        self.discount = Fraction(1)

    def _declare_tallies(self) -> None:
        if self.problem.combine == "sum":
            self._sum = self._declare("#sum so far", self.graph.zero, self.graph.zero, False)
        elif not self._miss:
            super()._declare_tallies()

    def _signed(self, node: int) -> int:
        return node if self._sign > 0 else self.graph.make("NEG", node)

    def _pay(self) -> tuple[int, list[int]]:
        graph, make, threshold = self.graph, self.graph.make, self.graph.number(self._utility.threshold)
        if self._miss and self.problem.combine != "sum":
            return self._pay_by_terms(threshold), []
        paid, tallies = super()._pay()
        x, earlier = self._signed(paid), graph.zero
        if self.problem.combine == "sum":
            x = make("ADD", self._sum, make("MUL", self._weight(), x))
            tallies = [x]
            if self._utility.kept:  # A shortfall rises with the sum, and by no more than the sum does.
                low, high = map(graph.number, self._utility.kept)
                tallies = [make("MIN", make("MAX", x, low), high)]
                earlier = make("MIN", make("SUB", x, low), graph.zero)
        if self._miss:
            utility = make("NEG", make("LT", x, threshold))
        else:
            utility = make("MIN", make("SUB", x, threshold), graph.zero)
        return make("SELECT", self._last, utility, earlier), tallies

    def _pay_by_terms(self, threshold: int) -> int:
        """The miss of a least or greatest term. A run ends at the term that settles it."""
        graph, make, problem = self.graph, self.graph.make, self.problem
        zero, one, least = graph.zero, graph.one, (problem.combine == "min") == (self._sign > 0)

        def settles(reward: int) -> int:
            below = make("LT", self._signed(make("MUL", self._weight(), reward)), threshold)
            return below if least else make("SELECT", below, zero, one)

        settled = settles(self.stored[problem.reward])
        self._terminal = make("SELECT", settled, one, self._terminal)
        if problem.final_reward is not None:
            final = make(
                "MUL", graph.number(problem.discount), self._at_the_end(self.stored[problem.final_reward])
            )
            settled = make("SELECT", settled, one, graph.both(self._last, settles(final)))
        missed = settled if least else make("SELECT", settled, zero, self._last)
        return make("SELECT", missed, graph.number(-1), zero)
