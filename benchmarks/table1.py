"""The paper's Table 1 with its missing controls, from text to P@1, over seeds.

Trained embeddings and finished runs are kept in --work, so the command resumes where it stopped.
"""

import argparse
import dataclasses
import json
from pathlib import Path

import jax
import numpy as np
import optax
from scipy import stats

import jgalign
from benchmarks.data import accuracy, add_data_argument, with_lexicons
from benchmarks.process import JGALIGN, measure
from jgalign import Embedding
from jgalign.alignment import paper, wasserstein
from jgalign.io.vectors import read_table
from jgalign.ops.orthogonal import procrustes
from jgalign.ops.products import matmul

ROWS = ("μ", "μ, Σ", "μ, extra steps", "μ, shuffled Σ")
GOOD_START_PAIRS = 500


def trained(options, language):
    path = options.work / f"{language}.npz"
    if not path.exists():
        corpus, vectors = (options.data / name.format(language) for name in (options.corpus, options.vectors))
        measure([*JGALIGN, "train", corpus, "--preset", "paper", "--init", vectors, "--out", path])
    return read_table(path)


def shuffled(embedding, seed):
    return embedding._replace(variance=np.random.default_rng(seed).permutation(embedding.variance))


@jax.jit(static_argnames="batch_size")
def extra_steps(key, state, until, problem, config, batch_size):
    """`paper.advance` with the nested steps taken on the means' own plan, so that no variance enters."""

    def step(index, state):
        rows, columns = wasserstein.sample_batches(
            jax.random.fold_in(key, index), len(problem.source.mean), len(problem.target.mean), batch_size
        )
        x, y, optimiser = problem.source.mean[rows], problem.target.mean[columns], optax.sgd(config.rate)
        begun = wasserstein.init(state.rotation, optimiser)
        (rotation, _), _, transport = wasserstein.update(begun, x, y, optimiser, epsilon=config.epsilon)
        change = config.covariance_rate * config.rate / len(x) * matmul(x.T, transport.match(y))
        rotation = jax.lax.fori_loop(0, config.covariance_steps, lambda _, r: wasserstein.move(r, change), rotation)
        return paper.State(rotation, state.steps + 1)

    return jax.lax.fori_loop(state.steps, until, step, state)


def papers_method(row, seed, start, source, target, config):
    if row == "μ, shuffled Σ":
        source, target = shuffled(source, [seed, 0]), shuffled(target, [seed, 1])
    config = dataclasses.replace(config, covariance_steps=0) if row == "μ" else config
    problem, state = paper.prepare(source, target, config), start
    advance = extra_steps if row == "μ, extra steps" else paper.advance
    for batch_size, steps in paper.schedule(config):
        state = advance(jax.random.key(seed), state, state.steps + steps, problem, config, batch_size)
    return problem.mapping(state.rotation)


def direction(options, languages, config, done):
    """The runs of one direction that are not in `done`."""
    pair = with_lexicons(options.data, *(trained(options, side) for side in languages.split("-")), languages)
    source, target = (Embedding(table.vectors, table.variances) for table in pair[:2])
    problem = paper.prepare(source, target, config)
    known = np.array([(row, right[0]) for row, right in pair.train.items() if right[0] < config.words])
    left, right = known[:GOOD_START_PAIRS].T
    convex = paper.init(problem, config)
    good = convex._replace(rotation=procrustes(problem.source.mean[left], problem.target.mean[right]))
    for seed in range(options.seeds):
        for name, start in (("paper's start", convex), ("good start", good)):
            for row in ROWS:
                if (f"{name}: {row}", languages, seed) not in done:
                    mapping = papers_method(row, seed, start, source, target, config)
                    x, y = mapping.map_source(source.mean), mapping.map_target(target.mean)
                    yield f"{name}: {row}", seed, accuracy(x, y, pair.test, "nn")
        if ("default: aligned", languages, seed) not in done:
            mapping, status = jgalign.align_with_progress(
                jax.random.key(seed), source, target, jgalign.Config(costly_starts=0), progress=lambda *_: None
            )
            x, y = mapping.map_source(source), mapping.map_target(target)
            for criterion in ("nn", "csls", "dispersion"):
                yield f"default: {criterion}", seed, accuracy(x, y, pair.test, criterion)
            x, y = shuffled(x, [seed, 0]), shuffled(y, [seed, 1])
            yield "default: dispersion, shuffled Σ", seed, accuracy(x, y, pair.test, "dispersion")
            yield "default: aligned", seed, 100.0 * bool(status.aligned)


def summary(scores):
    """The mean, and half of its 95% interval by Student's t."""
    half = stats.t.ppf(0.975, len(scores) - 1) * stats.sem(scores) if len(scores) > 1 else np.nan
    return f"{np.mean(scores):.1f} ± {half:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--corpus", default="corpora/novels.{}.txt.xz", help="under --data; {} is the language")
    parser.add_argument("--vectors", default="vectors/novels.{}.npz", help="the first means, likewise")
    parser.add_argument("--languages", nargs="+", default=["fr", "es", "de", "ru"], help="each is paired with en")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=jgalign.PaperConfig.epochs)
    parser.add_argument("--steps", type=int, default=jgalign.PaperConfig.steps)
    options = parser.parse_args()
    config = jgalign.PaperConfig(epochs=options.epochs, steps=options.steps)
    options.work.mkdir(parents=True, exist_ok=True)
    log = options.work / f"runs-{options.epochs}-{options.steps}.jsonl"
    log.touch()
    done = {tuple(run[:3]): run[3] for run in map(json.loads, log.read_text().splitlines())}
    directions = [name for other in options.languages for name in (f"en-{other}", f"{other}-en")]
    for languages in directions:
        if ("default: aligned", languages, options.seeds - 1) not in done:
            for row, seed, score in direction(options, languages, config, done):
                done[row, languages, seed] = score
                with log.open("a") as file:
                    print(json.dumps([row, languages, seed, score]), file=file)
    print("| |", " | ".join(directions), "|\n" + "|---" * (len(directions) + 1) + "|")
    for row in dict.fromkeys(row for row, _, _ in done):
        cells = (summary([done[row, name, seed] for seed in range(options.seeds)]) for name in directions)
        print(f"| {row} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
