"""The exact worst, best and worst mean return of a problem with few, whole values."""

from functools import cache, reduce
from itertools import product

from oracles.exact_formulas import evaluate
from oracles.exact_runs import COMBINE, Names


class BruteForce:
    """Least values of sign·return. With `mean`, the experts' `alpha` is the chance that they hold at a step."""

    def __init__(self, case, sign=1, excursions=0, mean=False):
        self.case, self.table, self.sign, self.excursions = case, case.table, sign, excursions
        self.alpha = min(evaluate(e.get("alpha", 1), {}) for e in case.table["expert"]) if mean else None
        self.discount = evaluate(self.table.get("discount", 1), {})
        self._future, self._outcomes = cache(self._future), cache(self._outcomes)

    def by_start(self):
        """For every start and parameter value: (their values by name, the least), or None if `assume` excludes it."""
        return [
            (
                start,
                self._future(tuple(start.items()), 0, self.excursions, None)
                if self.case.admits(start)
                else None,
            )
            for start in self._every("start", "parameter")
        ]

    def least(self):
        return min(value for _, value in self.by_start() if value is not None)

    def _every(self, *sections):
        ranges = {name: given for section in sections for name, given in self.table.get(section, {}).items()}
        options = [self.case.choices(name, [given], {}) for name, given in ranges.items()]
        return [dict(zip(ranges, values, strict=True)) for values in product(*options)]

    def _moves(self, values, states, likely):
        if not states:
            yield Names(self.case, values)
            return
        names, (state, *rest) = Names(self.case, values), states
        for reached in self.case.choices(state, self.case.allowed(state, names, likely), names):
            yield from self._moves(values | {f"next.{state}": reached}, rest, likely)

    def _outcomes(self, held, step, likely):
        """What a step can do: what is then held, what is paid, and whether the run ends."""
        table, found = self.table, {}
        for noise in self._every("disturbance"):
            for names in self._moves(dict(held) | noise | {"step": step}, list(table["start"]), likely):
                reached = dict(held) | {state: names[f"next.{state}"] for state in table["start"]}
                paid = [self.discount**step * evaluate(table["reward"], names)]
                ends = step + 1 == table["horizon"] or evaluate(table.get("terminal", 0), names)
                if ends and "final_reward" in table:
                    last = Names(self.case, reached | {"step": step + 1})
                    paid.append(self.discount ** (step + 1) * evaluate(table["final_reward"], last))
                found[tuple(reached.items()), tuple(paid), bool(ends)] = None
        return list(found)

    def _future(self, held, step, budget, extreme):
        def least(likely, left):
            outcomes = self._outcomes(held, step, likely)
            return min(self._after(*outcome, step, left, extreme) for outcome in outcomes)

        if self.alpha is not None:
            return self.alpha * least(True, 0) + (1 - self.alpha) * least(False, 0)
        return min(least(True, budget), least(False, budget - 1)) if budget else least(True, 0)

    def _after(self, held, paid, ends, step, budget, extreme):
        if "return" not in self.table:
            return self.sign * sum(paid) + (0 if ends else self._future(held, step + 1, budget, None))
        extreme = reduce(COMBINE[self.table["return"]], paid if extreme is None else [extreme, *paid])
        return self.sign * extreme if ends else self._future(held, step + 1, budget, extreme)
