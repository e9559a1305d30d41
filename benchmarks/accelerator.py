"""Time, memory and agreement with the CPU on whatever device JAX finds, beside a plain baseline. It needs no data."""

import argparse
import dataclasses
import functools
import json
import time

import jax
import jax.numpy as jnp
import numpy as np
from ott.geometry.geometry import Geometry
from ott.solvers.linear import solve

import jgalign
from benchmarks.process import environment
from jgalign.alignment import paper
from jgalign.evaluation.retrieval import translate
from jgalign.ops.compiling import UNTUNED

PROBE_WORDS = 1000


def planted(words, dimension):
    """A clustered cloud with a falling spectrum, and a noisy, rotated copy whose ranks are jittered."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(50, dimension))
    source = (centres[random.integers(50, size=words)] + random.normal(size=(words, dimension))) / np.arange(
        1, dimension + 1
    ) ** 0.5
    order = np.argsort(np.log(np.arange(words) + 20) + random.normal(0, 0.2, words))
    noisy = source + 0.1 * source.std() * random.normal(size=source.shape)
    return source.astype("f4"), (noisy @ np.linalg.qr(random.normal(size=(dimension, dimension)))[0])[order].astype(
        "f4"
    )


def timed(function, *arguments):
    """The result, and what compiling and one run after a warm-up cost."""
    began = time.perf_counter()
    compiled = jax.jit(function).lower(*arguments).compile(UNTUNED)
    ready = time.perf_counter()
    if jax.default_backend() != "cpu":
        jax.block_until_ready(compiled(*arguments))
    warm = time.perf_counter()
    result = jax.block_until_ready(compiled(*arguments))
    seconds, memory = time.perf_counter() - warm, compiled.memory_analysis()
    peak = memory.temp_size_in_bytes + memory.argument_size_in_bytes + memory.output_size_in_bytes
    return result, {"seconds": seconds, "compile_seconds": ready - began, "peak_gigabytes": peak / 1e9}


def schedule_of(config, words):
    return [(min(batch, words), steps) for batch, steps in paper.schedule(config)]


def ours(key, problem, config):
    state, done = paper.init(problem, config), 0
    for batch, steps in schedule_of(config, len(problem.source.mean)):
        done += steps
        state = paper.advance(key, state, done, problem, config, batch)
    return state.rotation


def baseline(key, problem, config):
    """The same schedule written plainly: whole Gram matrices, ott's Sinkhorn, and an SVD at each step."""
    x, y = problem.source.mean, problem.target.mean

    def plan(cost):
        ones = jnp.ones(len(cost))
        return solve(
            Geometry(cost_matrix=cost, epsilon=config.epsilon), ones, ones, threshold=1e-3, norm_error=2
        ).matrix

    def project(matrix):
        left, _, right = jnp.linalg.svd(matrix)
        return left @ right

    def root(rows):
        left, values, right = jnp.linalg.svd(rows[: config.start_words], full_matrices=False)
        return left * jnp.sqrt(values) @ right

    def relax(t, matching):
        gap = first @ matching - matching @ second
        return matching + 2 / (2 + t) * (plan(first @ gap - gap @ second) - matching)

    def step(batch, rotation, key):
        rows, columns = (jax.random.permutation(part, len(x))[:batch] for part in jax.random.split(key))
        return project(
            rotation + config.rate / batch * x[rows].T @ (plan(-x[rows] @ rotation @ y[columns].T) @ y[columns])
        ), None

    with jax.default_matmul_precision("highest"):
        a, b = root(x), root(y)
        first, second = a @ a.T, b @ b.T
        second *= jnp.linalg.norm(first) / jnp.linalg.norm(second)
        rotation = project(
            a.T @ jax.lax.fori_loop(1, config.start_steps + 1, relax, jnp.full_like(first, 1 / len(a))) @ b
        )
        for batch, steps in schedule_of(config, len(x)):
            keys = jax.random.split(jax.random.fold_in(key, batch), steps)
            rotation = jax.lax.scan(functools.partial(step, batch), rotation, keys)[0]
    return rotation


def agreement(mappings, source, target):
    """The share of the first words that two mappings translate alike."""
    rows = np.arange(min(PROBE_WORDS, len(source)))
    found = [
        translate(each.map_source(source), each.map_target(target), rows, 1, "nn").indices
        for each in jax.device_get(mappings)
    ]
    return float(np.mean(found[0] == found[1]))


def the_papers_schedule(source, target, config, size):
    problem = paper.prepare(jgalign.Embedding(source), jgalign.Embedding(target), config)
    cost = timed(functools.partial(ours, config=config), jax.random.key(0), problem)[1]
    # The baseline would take minutes on the whole schedule.
    tenth = dataclasses.replace(config, steps=config.steps // 10)
    runs = [timed(functools.partial(method, config=tenth), jax.random.key(0), problem) for method in (ours, baseline)]
    (_, short), (_, plain) = runs
    square = jnp.ones((size, size))
    peak = 2 * size**3 / timed(functools.partial(jnp.matmul, precision="highest"), square, square)[1]["seconds"]
    # The products that any program needs: the costs, the matches and the gradients.
    words, d = problem.source.mean.shape
    needed = 8 * min(words, config.start_words) ** 2 * d * config.start_steps
    needed += sum(4 * batch * d * (batch + d) * steps for batch, steps in schedule_of(config, words))
    return cost | {
        "a_tenth_of_the_steps": {"ours": short, "baseline": plain},
        "times_as_fast": plain["seconds"] / short["seconds"],
        "share_of_float32_matmul_peak": needed / cost["seconds"] / peak,
        "agreement_with_baseline": agreement([problem.mapping(rotation) for rotation, _ in runs], source, target),
    }


def the_default_pipeline(source, target, counts):
    with jax.default_device(jax.devices("cpu")[0]):
        reference = jgalign.align(jax.random.key(0), source, target).mapping
    seconds = []
    for _ in range(2):
        began = time.perf_counter()
        jax.block_until_ready(jgalign.align(jax.random.key(0), source, target))
        seconds.append(time.perf_counter() - began)
    yield {"plain_call": "first and second", "seconds": seconds}
    for count in counts:
        results, cost = timed(jgalign.sweep, jax.vmap(jax.random.key)(np.arange(count)), source, target)
        first = jax.tree.map(lambda leaf: leaf[0], results.mapping)
        yield cost | {
            "seeds": count,
            "seconds_a_seed": cost["seconds"] / count,
            "share_aligned": float(results.status.aligned.mean()),
            "agreement_with_cpu": agreement([first, reference], source, target),
        }


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a size that takes under a minute on a CPU")
    parser.add_argument("--seeds", type=int, nargs="+", default=[64], help="the sizes of the sweeps")
    options = parser.parse_args(arguments)
    small = options.small
    clouds = planted(300, 16) if small else planted(20_000, 300)
    config = jgalign.PaperConfig(epochs=1, steps=30, start_steps=20) if small else jgalign.PaperConfig()
    print(json.dumps(environment()))
    print(
        json.dumps({"run": "paper", **the_papers_schedule(*clouds, config, 512 if small else 8192)}),
        flush=True,
    )
    for row in the_default_pipeline(*clouds, [2] if small else options.seeds):
        print(json.dumps({"run": "default", **row}), flush=True)


if __name__ == "__main__":
    main()
