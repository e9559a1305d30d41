import itertools

import jax
import numpy as np
import pytest

from jgalign import Embedding
from jgalign.ops.gaussian import kl_divergence, log_expected_likelihood
from jgalign.text.corpus import END_OF_LINE, UNKNOWN
from jgalign.training import batches, trainer
from jgalign.training.config import Config
from jgalign.training.energy import stretch_loss
from jgalign.training.trainer import Batch
from tests.planted import normal, unit

pytestmark = pytest.mark.slow
KEY = jax.random.key(0)
every_model = pytest.mark.parametrize("energy", ["kl", "likelihood"])
every_covariance = pytest.mark.parametrize("covariance", ["spherical", "diagonal"])
step = jax.jit(trainer.step)


@every_model
@every_covariance
@pytest.mark.parametrize("margin", [None, 5.0])
def test_the_loss_equals_a_loop_over_pairs(energy, covariance, margin):
    config = Config(dimension=3, energy=energy, covariance=covariance, window=2, margin=margin)
    width = 4 if covariance == "spherical" else 6
    words, contexts, lines = normal(0, 7, width) / 2, normal(1, 9, width) / 2, np.array([0, 0, 0, 0, 1, 1, -1])
    word, context = (
        Embedding(words[:, None, :3], np.exp(words[:, None, 3:])),
        Embedding(contexts[:, :3], np.exp(contexts[:, 3:])),
    )
    scores = np.array(-kl_divergence(context, word) if energy == "kl" else log_expected_likelihood(word, context))

    def loss(true, negatives):
        if margin is None:
            return -np.log(np.exp(true) / (np.exp(true) + np.exp(negatives).sum()))
        return np.maximum(0, margin - true + negatives).mean()

    expected = sum(
        (3 - abs(i - j)) / 2 * loss(scores[i, j], scores[i, 7:])
        for i, j in itertools.product(range(6), range(6))
        if 0 < abs(i - j) <= 2 and lines[i] == lines[j]
    )
    assert stretch_loss(words, contexts, lines, config)[0] == pytest.approx(expected, rel=1e-4)


def test_a_step_is_dense_adagrad_and_leaves_other_rows_alone():
    config, counts = Config(dimension=3, negatives=2), np.eye(20)[9]
    tokens = np.array([[1, 2, 1, 3], [3, 3, 4, 1]])
    state = trainer.init(KEY, counts, config)

    def loss(words, contexts):
        return sum(stretch_loss(words[row], contexts[np.r_[row, 9, 9]], np.zeros(4, int), config)[0] for row in tokens)

    gradients = jax.grad(loss, (0, 1))(state.words.parameters, state.contexts.parameters)
    after, _ = step(KEY, state, Batch(tokens, 0 * tokens), config)
    for old, new, gradient in zip(state[:2], after[:2], gradients, strict=True):
        change = (
            np.array([*[config.rate] * 3, config.variance_rate])
            * gradient
            / np.sqrt(trainer.INITIAL_ACCUMULATOR + gradient**2)
        )
        np.testing.assert_allclose(new.parameters, old.parameters - change, atol=1e-5)
        np.testing.assert_array_equal(new.parameters[10:], old.parameters[10:])


def test_padding_changes_nothing():
    config, lines = Config(dimension=3), np.array([[0, 0, 0, -1, -1]])
    state = trainer.init(KEY, np.ones(9), config)
    first, second = (step(KEY, state, Batch(np.array([[1, 2, 3, pad, 8]]), lines), config) for pad in (0, 2))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), first, second)


def test_a_step_copies_no_table():
    config, tokens = Config(), np.zeros((2, 4, 32), np.int32)

    def scratch(words):
        state = jax.eval_shape(trainer.init, KEY, np.ones(words), config)
        return (
            jax.jit(trainer.advance, donate_argnums=1)
            .lower(KEY, state, Batch(tokens, tokens), 2, config)
            .compile()
            .memory_analysis()
        )

    assert scratch(1_000_000).temp_size_in_bytes < 2 * scratch(1000).temp_size_in_bytes


@every_model
@every_covariance
def test_topics_separate_within_the_bounds(energy, covariance):
    config = Config(
        dimension=8,
        energy=energy,
        covariance=covariance,
        margin=2.0,
        max_length=2.0,
        min_variance=0.9,
        max_variance=1.1,
    )
    random = np.random.default_rng(0)
    tokens = random.integers(10, size=(60, 8, 16)) + 10 * random.integers(3, size=(60, 8, 1))
    state, _ = trainer.advance(
        KEY, trainer.init(KEY, np.ones(30), config, variance=1.0), Batch(tokens, 0 * tokens), 60, config
    )
    mean, variance, _ = trainer.embedding(state, config)
    cosine, same = unit(mean) @ unit(mean).T, np.arange(30)[:, None] // 10 == np.arange(30) // 10
    assert cosine[same].min() > cosine[~same].max()
    assert np.linalg.norm(mean, axis=1).max() <= 2.001
    assert 0.899 <= variance.min() < variance.max() <= 1.101


def test_given_means_keep_their_directions():
    means, config = normal(0, 5, 4), Config(dimension=4)
    means[3] = 0
    mean = trainer.embedding(trainer.init(KEY, np.ones(5), config, means), config).mean
    np.testing.assert_allclose(unit(mean[:3]), unit(means[:3]), atol=1e-5)
    assert mean[3].any()


def test_an_epoch_holds_each_token_once_and_no_line_crosses_an_end():
    text = np.arange(batches.CHUNK_TOKENS + 5000, dtype=np.int32)
    text[::7], text[3::11] = END_OF_LINE, UNKNOWN
    seen = []
    for index in range(batches.chunks_an_epoch(len(text))):
        stack, count = batches.chunk(lambda first, size: text[first:][:size], len(text), np.ones(len(text)), 0, index)
        tokens, lines = np.array(stack.tokens[:count]), np.array(stack.lines[:count])
        seen.append(tokens[lines >= 0])
        together = (lines[..., 1:] == lines[..., :-1]) & (lines[..., 1:] >= 0)
        low, high = tokens[..., :-1][together], tokens[..., 1:][together]
        assert np.all((high > low) & (high - low <= 2))
        assert not np.any(text[low + 1] == END_OF_LINE)
    np.testing.assert_array_equal(np.sort(np.concatenate(seen)), text[text >= 0])


def test_subsampling_thins_only_frequent_words():
    np.testing.assert_allclose(batches.keep_chances(np.array([9990, 10]), 0.00999), [0.11, 1])
