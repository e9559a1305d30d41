"""Every model of positions against the enumeration of all alignments, in float64."""

import functools
import inspect
import itertools
import math

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jgalign.bitext import hmm, mixture
from jgalign.bitext.model import POSITIONS
from jgalign.bitext.scores import Scores
from tests.planted import normal

NULL_RATE = 0.2


def mixture_chance(name, weights, path, positions):
    chance = 1
    for j, i in enumerate(path, 1):
        centre, each = j * positions / len(path), np.arange(1, positions + 1)
        if name == "ibm1":
            chance /= positions + 1
            continue
        if name == "ibm2":
            offered = weights[each - math.floor(centre + 0.5) + mixture.REACH]
        else:
            offered = np.exp(-weights * np.abs(each - centre) / positions)
        chance *= NULL_RATE if i < 0 else (1 - NULL_RATE) * offered[i] / offered.sum()
    return chance


def hmm_chance(weights, path, positions):
    def weight(row, width):
        return weights[row, min(max(width, -hmm.REACH), hmm.REACH) + hmm.REACH]

    chance, last = 1, -1
    for i in path:
        offered = [weight(hmm.FIRST if last < 0 else hmm.INNER, each - last) for each in range(positions)]
        chance *= NULL_RATE if i < 0 else (1 - NULL_RATE) * offered[i] / sum(offered)
        last = last if i < 0 else i
    return chance * weight(hmm.LAST, positions - last) / sum(weight(hmm.LAST, 1 + k) for k in range(positions + 1))


@functools.cache
def compiled(name):
    model = POSITIONS[name]
    return jax.jit(lambda *each: (model.forward_backward(*each, NULL_RATE), model.viterbi(*each, NULL_RATE)))


@pytest.mark.parametrize("name", POSITIONS)
@given(st.integers(0, 1000), st.sampled_from([(1, 1), (1, 4), (4, 1), (3, 3), (4, 3), (2, 17)]))
def test_inference_equals_enumeration_whatever_the_padding(name, seed, shape):
    words, positions = shape
    weights = np.exp(normal(seed, *POSITIONS[name].init().shape))
    table = np.exp(2 * normal(seed + 1, words, positions + 1).astype(float))
    paths = list(itertools.product(range(-1, positions), repeat=words))
    prior = hmm_chance if name == "hmm" else functools.partial(mixture_chance, name)
    chances = np.array([prior(weights, path, positions) * table[range(words), path].prod() for path in paths])
    expected = np.zeros((5, 19))
    for path, chance in zip(paths, chances, strict=True):
        expected[range(words), path] += chance / chances.sum()

    emissions, null = np.full((5, 18), np.nan, "f4"), np.full(5, np.nan, "f4")
    emissions[:words, :positions], null[:words] = table[:, :-1], table[:, -1]
    posterior, best = compiled(name)(weights, Scores(emissions, null, np.int32(words), np.int32(positions)))
    np.testing.assert_allclose(posterior.links, expected[:, :-1], atol=1e-5)
    assert posterior.log_likelihood == pytest.approx(np.log(chances.sum()), abs=1e-4)
    assert best.tolist() == [*paths[chances.argmax()], *[-1] * (5 - words)]
    assert np.isfinite(posterior.statistics).all()


def test_the_gradient_in_the_logits_is_the_posterior_at_any_scale():
    def infer(logits):
        scores, shift = Scores.from_logits(logits, np.full(6, 300, "f4"), 5, 3)
        posterior = hmm.forward_backward(hmm.init(), scores, NULL_RATE)
        return posterior.log_likelihood + shift, posterior.links

    (value, links), gradient = jax.value_and_grad(infer, has_aux=True)(300 + normal(0, 6, 4))
    np.testing.assert_allclose(gradient, links, atol=1e-5)
    assert value == pytest.approx(1500, abs=10)


def test_a_long_sentence_does_not_underflow():
    scores = Scores(np.eye(400, dtype="f4") * 1e-6 + 1e-12, np.full(400, 1e-12, "f4"), np.int32(400), np.int32(400))
    posterior, best = compiled("hmm")(hmm.init(), scores)
    np.testing.assert_allclose(posterior.links, np.eye(400), atol=1e-3)
    assert best.tolist() == list(range(400))


def test_a_long_sentence_in_blocks_gets_what_the_dense_product_gives(monkeypatch):
    scores = Scores(np.exp(normal(0, 9, 275, 2)), np.exp(normal(1, 9, 2)), np.array([9, 7]), np.array([275, 100]))
    arguments = np.exp(normal(2, *hmm.init().shape)), scores, NULL_RATE
    blocked = hmm.forward_backward(*arguments)
    monkeypatch.setattr(hmm, "MAX_DENSE", 275)
    dense = jax.jit(inspect.unwrap(hmm.forward_backward))(*arguments)
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-7), blocked, dense)
