"""The kernels inside a loop of your own: momentum, a decaying rate, and a cost that prefers like ranks."""

from importlib import resources

import jax
import jax.numpy as jnp
import optax

from jgalign.alignment import wasserstein
from jgalign.alignment.relaxation import relaxation_start
from jgalign.io.vectors import read_table
from jgalign.mapping import sphere_map
from jgalign.ops.neighbours import csls_neighbours, hubness

WORDS, STEPS = 2000, 600


@jax.jit
def fit(key, source, target):
    rank = jnp.log(jnp.arange(WORDS) + 20.0)
    rank_cost = 0.05 * (rank[:, None] - rank) ** 2
    optimiser = optax.sgd(optax.cosine_decay_schedule(500.0, STEPS), momentum=0.3)

    def step(state, key):
        rows, columns = wasserstein.sample_batches(key, WORDS, WORDS, 500)
        cost = rank_cost[rows][:, columns]
        state, info, _ = wasserstein.update(state, source[rows], target[columns], optimiser, extra_cost=cost)
        return state, info.similarity

    start = relaxation_start(source, target, steps=20, extra_cost=rank_cost)
    state, similarity = jax.lax.scan(step, wasserstein.init(start, optimiser), jax.random.split(key, STEPS))
    return state.rotation, similarity


def main():
    english, french = (read_table(resources.files("jgalign") / f"data/novels.{side}.npz") for side in ("en", "fr"))
    source, target = (sphere_map(table.vectors).apply(table.vectors[:WORDS]) for table in (english, french))
    rotation, similarity = fit(jax.random.key(0), source, target)
    before, after = float(similarity[0]), float(similarity[-50:].mean())
    print(f"mean similarity of matched words: {before:.2f} after the start, {after:.2f} at the end")
    best = csls_neighbours(source @ rotation, target, hubness(target, source @ rotation)).indices[:, 0]
    for word in ("house", "night", "king"):
        print(word, french.words[best[english.words.index(word)]])


if __name__ == "__main__":
    main()
