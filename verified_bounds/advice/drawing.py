"""Plausible draws from a problem's laws, by the sampler that proofs use. Nothing here is rigorous."""

import copy
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from verified_bounds.arithmetic.compiled.jit import Floats
from verified_bounds.claims.lowering.variables import index_of
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.knowledge.laws.bands import Bands
from verified_bounds.knowledge.laws.staircase import Staircase
from verified_bounds.model.logs.log import Key
from verified_bounds.model.problem import Variable
from verified_bounds.proof.laws.hints import Setting
from verified_bounds.proof.objective import Box
from verified_bounds.search.laws.pilot import Pilot, first_enclosing, placed_in, seed_of
from verified_bounds.search.runs.worst_run import fitted


class _AsLogged(Bands):
    """In place of all the laws that a band allows, the one that picks a logged draw."""

    def joined(self, key: Key, name: str) -> Staircase:
        draws = np.sort(self.samples.middles(name, self.samples.groups[key].members))
        if not len(draws):
            return super().joined(key, name)
        levels = np.linspace(0, 1, len(draws) + 1)
        return Staircase.of(draws[0], draws[-1], (levels[:-1], draws), (levels[1:], draws))


def pilot_of(knowledge: Knowledge) -> Pilot:
    """The rough runs that `certify` begins with. Raises `InputError` if they meet probabilities that are no law."""
    setting = Setting(knowledge, 1)
    return Pilot(setting, first_enclosing(setting.sampler, seed_of(knowledge.problem)))


class Draws:
    """The starts and disturbances of runs of `objective`."""

    def __init__(self, knowledge: Knowledge) -> None:
        self._enclosing, self._replay = pilot_of(knowledge).enclosing, knowledge.chances.replay
        plausible = copy.copy(knowledge)
        plausible.chances = copy.copy(knowledge.chances)
        plausible.chances.bands = [_AsLogged(**vars(bands)) for bands in knowledge.chances.bands]
        self._sampler = Setting(plausible, 1).sampler
        self.objective = self._sampler.objective

    def batches(self, count: int, random: np.random.Generator) -> Iterator[tuple[Floats, Floats]]:
        """No replayed run comes twice before every other has come once."""
        objective, replay = self.objective, self._replay
        size = min(count, self._sampler.batch) if replay is None else replay.count
        for _ in range(0, count, size) if size else ():
            enclosing = replace(self._enclosing, seed=int(random.integers(2**63)))
            (starts, noise), order = self._sampler.draw(enclosing, range(size)), random.permutation(size)
            yield (
                self._points(starts[order], objective.system.states, objective.start, random),
                self._points(noise[order], objective.system.disturbances, objective.noise, random),
            )

    def _points(
        self, ends: Floats, variables: tuple[Variable, ...], box: Box, random: np.random.Generator
    ) -> Floats:
        """Uniform within each draw's range."""
        position = random.random(ends.shape[:-1])
        indices = {index_of(name) for name in self.objective.problem.laws}
        for j, variable in enumerate(variables):
            if variable.name in indices:
                # Either extreme is an allowed law, and so is their mixture; the indices between need not make one.
                position[..., j] = position[..., j].round()
            elif variable.name.startswith("#position of #noise"):
                position[..., j] = 0.5  # the logged draws are measured from the middle of a learned mean
            elif box.whole[j]:
                # Rounding would give the ends half their chance.
                ends[..., j, :] += np.where(
                    np.isfinite(ends[..., j, :]).all(-1, keepdims=True), [-0.5, 0.5], 0
                )
        return fitted(box, placed_in(ends, position, box.whole))
