"""Our scaling loop beside ott's solvers, on batches of the paper's first epochs, at the same tolerance."""

import argparse
import timeit

import jax
import jax.numpy as jnp
from ott.geometry.geometry import Geometry
from ott.solvers import linear

from benchmarks.data import add_data_argument, as_rows, load_pair
from jgalign.mapping import sphere_map
from jgalign.ops.orthogonal import procrustes
from jgalign.ops.transport import sinkhorn


def by_ott(cost, lse_mode):
    ones = jnp.ones(len(cost))
    return linear.solve(Geometry(cost_matrix=cost, epsilon=0.05), ones, ones, lse_mode=lse_mode, norm_error=2).matrix


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    pair = load_pair(parser.parse_args().data, "web-en-fr")
    x, y = (sphere_map(table.vectors).apply(table.vectors) for table in pair[:2])
    known = as_rows(pair.train)
    x = x @ procrustes(x[known[:, 0]], y[known[:, 1]])
    solvers = {
        "sinkhorn": lambda cost: sinkhorn(cost, 0.05).plan,
        "ott, kernel mode": lambda cost: by_ott(cost, False),
        "ott, log domain": lambda cost: by_ott(cost, True),
    }
    for size in (500, 2000):
        cost = -x[::7][:size] @ y[::8][:size].T
        for name, solver in solvers.items():
            compiled = jax.jit(solver)
            seconds = min(timeit.repeat(lambda f=compiled, cost=cost: f(cost).block_until_ready(), number=1, repeat=8))
            print(f"batch {size}, {name}: {1000 * seconds:.1f} ms")


if __name__ == "__main__":
    main()
