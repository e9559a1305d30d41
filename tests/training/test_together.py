import jax
import numpy as np
import pytest

from jgalign import Embedding
from jgalign.retrieval.ranking import Translations
from jgalign.training import anchors, trainer
from jgalign.training.config import Config
from jgalign.training.schedule import side_by_side
from tests.planted import normal, rotation, unit

KEY = jax.random.key(0)


def state_of(words, contexts, config):
    state = trainer.init(KEY, np.ones(len(words)), config)
    logs = normal(9, len(words), state.words.parameters.shape[1] - config.dimension)
    words, contexts = (state.words._replace(parameters=np.hstack([means, logs])) for means in (words, contexts))
    return state._replace(words=words, contexts=contexts)


def pairs(partners, sure):
    return Translations(partners[:, None], np.float32(sure)[:, None], np.ones((len(partners), 1), bool))


@pytest.mark.slow
@pytest.mark.parametrize("covariance", ["spherical", "diagonal"])
def test_a_copy_lands_on_the_other_side_whatever_the_pairs_without_a_chance_say(covariance):
    config, rows = Config(dimension=4, covariance=covariance), np.arange(30)
    tables = normal(0, 30, 4), normal(1, 30, 4)
    moved = [table @ rotation(0, 4) + 2 for table in tables]
    own, other = state_of(*tables, config), state_of(moved[0][::-1], moved[1][::-1], config)
    copy = anchors.init(own, other, pairs(np.where(rows < 20, 29 - rows, 0), rows < 20), config)
    for old, new, expected in zip(own[:2], copy[:2], moved, strict=True):
        np.testing.assert_allclose(new.parameters[:, :4], expected, atol=1e-4)
        np.testing.assert_allclose(new.parameters[:, -1], old.parameters[:, 4:].mean(axis=1), atol=1e-5)


@pytest.mark.slow
def test_anchored_contexts_are_the_translations_and_stay_while_the_words_learn():
    config = Config(dimension=4, negatives=2)
    own, other = (state_of(normal(seed, 3, 4), normal(seed + 1, 3, 4), config) for seed in (0, 2))
    found = Translations(np.array([[2, 0], [1, -1], [-1, -1]]), np.float32([[0.3, 0.1], [0.01, 0], [0, 0]]), None)
    state = anchors.anchor(own, other, found, config)
    expected, theirs = own.contexts.parameters.copy(), other.contexts.parameters[:, :4]
    expected[:2, :4] = 0.75 * theirs[2] + 0.25 * theirs[0], theirs[1]
    np.testing.assert_allclose(state.contexts.parameters, expected, atol=1e-6)
    batch = trainer.Batch(np.array([[0, 1, 2, 1]]), np.zeros((1, 4), int))
    fixed, free = (
        jax.jit(trainer.step, static_argnums=4)(KEY, state, batch, config, each)[0] for each in (True, False)
    )
    np.testing.assert_array_equal(fixed.contexts.parameters, state.contexts.parameters)
    np.testing.assert_allclose(fixed.words.parameters, free.words.parameters, atol=1e-6)
    assert np.abs(fixed.words.parameters - state.words.parameters).max() > 0.01


@pytest.mark.slow
def test_realigning_two_noisy_views_beats_one_on_pairs_that_it_was_not_told():
    meanings, rows = normal(0, 600, 12), np.arange(600)
    views = [meanings @ rotation(seed % 2, 12) + 0.6 * normal(seed, 600, 12) for seed in range(1, 5)]
    apart = tuple(Embedding(view, np.ones((600, 1), np.float32)) for view in views[:2])
    x, y = anchors.realign(apart, (views[3], views[2]), pairs(np.where(rows < 400, rows, -1), rows < 400))

    def share(left, right):
        return np.mean((unit(left[400:]) @ unit(right).T).argmax(axis=1) == rows[400:])

    assert x.mean.shape == y.variance.shape == (600, 12)
    assert share(x.mean, y.mean) > share(views[0], views[2]) + 0.2


def test_runs_side_by_side_keep_their_order_wait_for_the_caller_and_pass_on_errors():
    made = [0, 0]

    def run(number, count):
        for made[number] in range(1, count + 1):
            yield made[number]

    seen = [[], []]
    for number, item in side_by_side([run(0, 50), run(1, 3)]):
        assert made[number] == item
        seen[number].append(item)
    assert seen == [list(range(1, 51)), [1, 2, 3]]
    with pytest.raises(ZeroDivisionError):
        list(side_by_side([run(0, 50), (1 / count for count in (1, 0))]))
