"""What a cluster costs: each job on one machine, then on a local cluster with the same cores.

python benchmarks/cluster.py [--scheduler ADDRESS]

With as many cores on both sides, the difference is the overhead. With --scheduler, it is the gain.
"""

import argparse
import contextlib
import tempfile
import time
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster

import verified_bounds as vb
from verified_bounds.arithmetic.compiled.threads import thread_count
from verified_bounds.claims.scope import Runs
from verified_bounds.knowledge.knowledge import Knowledge
from verified_bounds.proof.certificate.claim import Claim
from verified_bounds.proof.certificate.contents import Certificate
from verified_bounds.proof.objective import Objective
from verified_bounds.proof.tubes.propagation import TubeHints
from verified_bounds.search.trees import grid, grid_counts


def save_tubes(problem, tubes: int, path: Path) -> Path:
    """A fixed amount of work, which a search would not be."""
    knowledge, scope = Knowledge(problem), Runs("lower")
    objective = Objective.of(scope, knowledge)
    box = objective.start[:3]
    hints = TubeHints(grid(*box, grid_counts(*box, tubes)), order=16, pieces=4)
    with np.errstate(all="ignore"):
        claim = Claim(scope, (hints,)).established_by(objective, hints.prove(objective))
    assert claim.bound is not None
    Certificate(knowledge, (claim,)).save(path)
    return path


def jobs(folder: Path) -> dict:
    tank, pendulum = (vb.load(vb.example_path(name)) for name in ("tank", "pendulum"))
    cartpole = vb.load(Path(__file__).with_name("problems") / "cartpole.toml")
    many, few = (save_tubes(pendulum, count, folder / f"{count}.vbc") for count in (20_000, 40))
    return {
        "certify, too small to send": lambda client: vb.certify(tank, client=client),
        "certify by tubes": lambda client: vb.certify(
            cartpole, method="tubes", gap=1e-6, side="lower", time_limit=20, client=client
        ),
        "check 20,000 tubes": lambda client: vb.check(many, client=client),
        "audit 40 tubes": lambda client: vb.check(few, exact=True, client=client),
        "sweep of 20 small problems": lambda client: vb.certify_many([tank] * 20, client=client),
    }


def seconds(job, client) -> float:
    """The better of two, since the first loads kernels."""
    times = []
    for _ in range(2):
        began = time.perf_counter()
        job(client)
        times.append(time.perf_counter() - began)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scheduler", metavar="ADDRESS")
    address = parser.parse_args().scheduler
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = address or stack.enter_context(
            LocalCluster(
                n_workers=thread_count(), threads_per_worker=1, host="127.0.0.1",
                dashboard_address="127.0.0.1:0", scheduler_kwargs={"dashboard": False},
                env={"VERIFIED_BOUNDS_THREADS": "1"},
            )
        )  # fmt: skip
        client = stack.enter_context(Client(cluster))
        print(f"| Job | {thread_count()} cores here | {len(client.nthreads())} workers |\n|---|---|---|")
        for name, job in jobs(folder).items():
            print(f"| {name} | {seconds(job, None):.2f} s | {seconds(job, client):.2f} s |", flush=True)


if __name__ == "__main__":
    main()
