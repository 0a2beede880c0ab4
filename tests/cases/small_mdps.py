"""Random counted MDPs with interval probabilities, and their exact values."""

import functools
import itertools
import random
from collections import Counter
from fractions import Fraction

STATES, ACTIONS, OUTCOMES = 4, 2, 3


class SmallMdp:
    """Each probability, in twentieths, is known to within `doubt`."""

    def __init__(self, seed, doubt=0, horizon=4):
        rng, self.horizon = random.Random(seed), horizon
        self.cases = list(itertools.product(range(STATES), range(ACTIONS), range(OUTCOMES)))
        self.leads = {case: rng.randrange(STATES) for case in self.cases}
        self.pays = {case: rng.randrange(-9, 10) for case in self.cases}
        self.ends = [(Fraction(mass - doubt, 20), Fraction(mass + doubt, 20)) for mass in (3, 7, 10)]

    def text(self, policy="choices.u = [0, 1]"):
        case = f"[{ACTIONS * OUTCOMES}*s + {OUTCOMES}*u + w]"
        return f"""
            horizon = {self.horizon}
            integer = ["s", "w"]
            reward = "{list(self.pays.values())}{case}"
            start.s = 0
            disturbance.w = {{ values = [0, 1, 2], probabilities = {[list(map(float, own)) for own in self.ends]} }}
            next.s = "{list(self.leads.values())}{case}"
            {policy}
        """

    def mean(self, nature=min, options=lambda step, state: range(ACTIONS)):
        """Of the best policy among the options, when `nature` picks the probabilities."""

        def average(values):
            spare, total = 1 - sum(low for low, _ in self.ends), 0
            for value, (low, high) in sorted(zip(values, self.ends, strict=True), reverse=nature is max):
                extra = min(spare, high - low)
                spare, total = spare - extra, total + value * (low + extra)
            return total

        @functools.cache
        def value(step, state):
            if step == self.horizon:
                return 0
            return max(
                average(
                    [
                        self.pays[state, u, w] + value(step + 1, self.leads[state, u, w])
                        for w in range(OUTCOMES)
                    ]
                )
                for u in options(step, state)
            )

        return value(0, 0)

    def law(self, policy):
        """Of the return, by rising value, under precise probabilities."""
        runs = Counter({(0, 0): Fraction(1)})
        for step in range(self.horizon):
            runs, before = Counter(), runs
            for ((state, total), mass), w in itertools.product(before.items(), range(OUTCOMES)):
                case = state, policy(step, state), w
                runs[self.leads[case], total + self.pays[case]] += mass * self.ends[w][0]
        return sorted((total, mass) for (_, total), mass in runs.items())

    def cvar(self, policy, share):
        left, total = share, 0
        for value, mass in self.law(policy):
            left, total = left - min(left, mass), total + value * min(left, mass)
        return total / share

    def quantile(self, policy, share):
        """The greatest return that is missed at most so often."""
        law = self.law(policy)
        below = itertools.accumulate((mass for _, mass in law), initial=0)
        return max(value for (value, _), miss in zip(law, below, strict=False) if miss <= share)
