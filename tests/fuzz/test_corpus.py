"""A short, seeded replay of the fuzzers, without atheris. Anything but a reader's own refusal fails it."""

from collections import Counter
from random import Random

import pytest
from fuzz.certificates import Audits, Certificates
from fuzz.texts import Formulas, Problems


@pytest.mark.parametrize(
    ("kind", "count"), [(Formulas, 400), (Problems, 300), (Certificates, 250), (Audits, 150)]
)
def test_a_changed_input_is_read_or_refused(tmp_path, kind, count):
    target, rng, accepted = kind(tmp_path), Random(0), Counter()
    assert all(target.read(seed) for seed in target.seeds)
    for _ in range(count):
        data = target.mutate(rng, rng.choice(target.seeds))
        if data and rng.random() < 0.2:
            at = rng.randrange(len(data))
            data = data[:at] + rng.randbytes(rng.randint(0, 2)) + data[at + 1 :]
        accepted[bool(target.read(data))] += 1
    assert min(accepted[True], accepted[False]) > count / 50
