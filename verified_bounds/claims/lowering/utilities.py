"""The pass that pays a function of the return, so that a bound on the mean says something of the tail."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from verified_bounds.arithmetic.ops import Op
from verified_bounds.claims.lowering.draft import Draft
from verified_bounds.claims.lowering.returns import discounted, final_of, is_last, track_extreme
from verified_bounds.model.language.builders import clip, logical_and, logical_not, logical_or, select

SO_FAR = "#sum so far"


@dataclass(frozen=True)
class Utility:
    """Takes the place of `track_extreme`. For X = sign·return, a miss pays −1 if X < threshold, and a shortfall
    pays min(X − threshold, 0). The new return is `sign` times that."""

    kind: Literal["miss", "shortfall"]
    sign: int
    threshold: Fraction
    # A shortfall's sum so far is clipped to this, and what the low end cuts off is paid at once. That pays no more,
    # and spares a grid its outer cells.
    kept: tuple[Fraction, Fraction] | None = None

    def __call__(self, draft: Draft) -> None:
        graph, combine = draft.graph, draft.problem.combine
        if self.kind == "miss" and combine != "sum":
            paid = graph.add(Op.NEG, self._term_by_term(draft))
        else:
            track_extreme(draft)
            total, zero = self._signed(draft, draft.reward), graph.constant(0)
            meanwhile = zero
            if combine == "sum":
                total = draft.next[SO_FAR] = graph.add(
                    Op.ADD, graph.variable(SO_FAR), discounted(draft, total)
                )
                draft.states.append(draft.helper(SO_FAR, 0, 0))
                if self.kept is not None:
                    low, high = map(graph.constant, self.kept)
                    draft.next[SO_FAR] = clip(graph, total, low, high)
                    meanwhile = graph.add(Op.MIN, graph.add(Op.SUB, total, low), zero)
            threshold = graph.constant(self.threshold)
            if self.kind == "miss":
                paid = graph.add(Op.NEG, graph.add(Op.LT, total, threshold))
            else:
                paid = graph.add(Op.MIN, graph.add(Op.SUB, total, threshold), zero)
            paid = select(graph, is_last(draft), paid, meanwhile)
        draft.reward, draft.discount = self._signed(draft, paid), Fraction(1)

    def _signed(self, draft: Draft, node: int) -> int:
        return node if self.sign > 0 else draft.graph.add(Op.NEG, node)

    def _term_by_term(self, draft: Draft) -> int:
        """One term settles an extreme's side of the threshold, and then the run may end."""
        graph, formula, last = draft.graph, draft.problem.final_reward, is_last(draft)
        is_least = (draft.problem.combine == "min") == (self.sign > 0)

        def settles(term: int) -> int:
            below = graph.add(
                Op.LT, self._signed(draft, discounted(draft, term)), graph.constant(self.threshold)
            )
            return below if is_least else logical_not(graph, below)

        settled = settles(draft.reward)
        if formula is not None:
            settled = logical_or(graph, settled, logical_and(graph, last, settles(final_of(draft, formula))))
        draft.terminal = logical_or(graph, settled, draft.terminal)
        return settled if is_least else logical_and(graph, last, logical_not(graph, settled))
