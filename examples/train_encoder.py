"""An encoder trained through the alignment loss, with no pair ever given.

Each bag holds the same few words twice, in unrelated orders: as scrambled features, and as their real vectors.
"""

from importlib import resources

import jax
import jax.numpy as jnp
import optax

from jgalign.io.vectors import read_table
from jgalign.ops.loss import alignment_loss
from jgalign.ops.neighbours import nearest_neighbours
from jgalign.ops.normalise import unit

TRAINING_WORDS, TEST_WORDS, FEATURES, BAGS, BAG_WORDS, STEPS = 4000, 1000, 256, 8, 16, 600


def encode(weights, features):
    return unit(features @ weights)


@jax.jit
def train(key, weights, features, vectors):
    optimiser = optax.adam(optax.cosine_decay_schedule(0.01, STEPS))

    def bag_loss(weights, key):
        draw, shuffle = jax.random.split(key)
        rows = jax.random.randint(draw, (BAG_WORDS,), 0, len(vectors))
        targets = jax.random.permutation(shuffle, vectors[rows])
        return alignment_loss(encode(weights, features[rows]), targets, 0.1, tolerance=0.01, max_iterations=50)

    def step(carry, keys):
        weights, state = carry
        gradient = jax.grad(lambda weights: jax.vmap(bag_loss, (None, 0))(weights, keys).mean())(weights)
        changes, state = optimiser.update(gradient, state)
        return (optax.apply_updates(weights, changes), state), None

    return jax.lax.scan(step, (weights, optimiser.init(weights)), jax.random.split(key, (STEPS, BAGS)))[0][0]


def main():
    scramble, start, bags = jax.random.split(jax.random.key(0), 3)
    raw = read_table(resources.files("jgalign") / "data/novels.en.npz", TRAINING_WORDS + TEST_WORDS).vectors
    vectors = unit(raw - raw.mean(0))
    features = jnp.tanh(vectors @ jax.random.normal(scramble, (vectors.shape[1], FEATURES)))
    first = jax.random.normal(start, (FEATURES, vectors.shape[1])) / FEATURES**0.5
    last = train(bags, first, features[:TRAINING_WORDS], vectors[:TRAINING_WORDS])
    for name, weights in (("before", first), ("after", last)):
        found = nearest_neighbours(encode(weights, features[TRAINING_WORDS:]), vectors[TRAINING_WORDS:]).indices[:, 0]
        print(f"{name}: {jnp.mean(found == jnp.arange(TEST_WORDS)):.1%} of {TEST_WORDS} unseen words find their vector")


if __name__ == "__main__":
    main()
