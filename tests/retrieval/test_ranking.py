import jax
import numpy as np
import pytest

import jgalign
from jgalign.evaluation.retrieval import translate
from jgalign.retrieval import ranking, spelling
from tests.planted import normal

COUNT = 1000
X = normal(0, COUNT, 16)
Y = X + 0.9 * normal(1, COUNT, 16)
ORDER = np.random.default_rng(0).permutation(COUNT)
TRUTH = ORDER.argsort()


def spelled(seed, alphabet="abcdefghijklmnopqrstuvwxyz"):
    return ["".join(alphabet[i] for i in word) for word in np.random.default_rng(seed).integers(26, size=(COUNT, 7))]


def right(found, truth=TRUTH):
    return np.mean(found.indices[:, 0] == truth)


def by_csls():
    return right(translate(X, Y[ORDER], np.arange(COUNT)))


@pytest.mark.parametrize("alphabet", ["abcdefghijklmnopqrstuvwxyz", "qwertyuiopasdfghjklzxcvbnm"])
def test_spelling_is_learned_even_under_a_cipher(alphabet):
    words = spelled(0), np.array(spelled(0, alphabet))[ORDER].tolist()
    assert right(jgalign.rank_translations(X, Y[ORDER], words=words)) > by_csls() + 0.3


def test_unrelated_words_in_no_order_do_no_harm():
    plain = jgalign.rank_translations(X, Y[ORDER])
    found = jgalign.rank_translations(X, Y[ORDER], words=(spelled(0), spelled(1)))
    assert min(right(found), right(plain)) >= by_csls() - 0.01
    assert np.mean(found.indices == plain.indices) > 0.9


def test_the_order_of_rows_and_dispersion_help_where_they_hold():
    assert right(jgalign.rank_translations(X, Y), np.arange(COUNT)) > by_csls() + 0.05
    variances = np.exp(normal(2, COUNT, 1))
    sides = jgalign.Embedding(X, variances), jgalign.Embedding(Y[ORDER], variances[ORDER])
    assert right(jgalign.rank_translations(*sides)) > by_csls() + 0.05


@pytest.mark.parametrize(("dimension", "noise"), [(3, 0.05), (16, 0.6)])
def test_confidence_is_near_the_share_that_is_right(dimension, noise):
    x = normal(0, COUNT, dimension)
    found = jax.device_get(jgalign.rank_translations(x, (x + noise * normal(1, COUNT, dimension))[ORDER], k=3))
    hits, confidence = found.indices[:, 0] == TRUTH, found.confidence[:, 0]
    assert abs(hits.mean() - confidence.mean()) < 0.1
    assert hits[confidence >= 0.8].mean() >= 0.8
    assert found.confidence.sum(axis=1).max() <= 1 + 1e-5
    assert np.all(np.diff(found.confidence) <= 0)
    mutual = found.indices[found.mutual]
    assert len(set(mutual)) == len(mutual) > COUNT / 2


def test_a_few_words_of_a_large_vocabulary_are_looked_up_among_all_targets(monkeypatch):
    monkeypatch.setattr(ranking, "MAX_PAIRS", 0)
    monkeypatch.setattr(ranking, "HEAD_WORDS", 300)
    rows = np.array([5, 700, 999])
    found = jgalign.rank_translations(X, X + 0.1 * Y, rows, words=(spelled(0), spelled(0)))
    assert found.indices[:, 0].tolist() == rows.tolist()
    assert found.confidence.min() > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_common_letters_equal_a_plain_dynamic_program(seed):
    def longest(a, b):
        if not a or not b:
            return 0
        return 1 + longest(a[1:], b[1:]) if a[0] == b[0] else max(longest(a[1:], b), longest(a, b[1:]))

    random = np.random.default_rng(seed)
    first, *others = ("".join(random.choice(list("abc"), random.integers(1, 8))) for _ in range(9))
    table = np.diag(np.arange(spelling.ALPHABET) > 0).astype("f4")
    found = spelling._common_letters(
        jax.numpy.asarray(table), spelling.letters([first]), spelling.letters(others)[None]
    )
    assert found[0].tolist() == [longest(first, other) for other in others]


def test_words_must_be_one_a_row():
    with pytest.raises(ValueError, match="1000 and 1000 words"):
        jgalign.rank_translations(X, Y, words=(["a"], ["b"]))


def test_a_long_list_begins_with_the_short_one_and_goes_on_by_csls():
    rows, words = np.array([7]), (spelled(0), spelled(0))
    short, long = (jgalign.rank_translations(X, Y, rows, k, words=words) for k in (30, COUNT))
    np.testing.assert_array_equal(long.indices[:, :30], short.indices)
    np.testing.assert_allclose(long.confidence[:, :30], short.confidence, atol=0.02)
    np.testing.assert_array_equal(long.indices[:, 30:], translate(X, Y, rows, COUNT).indices[:, 30:])
    program = jax.jit(lambda x, y: jgalign.rank_translations(x, y, rows, COUNT, words=words)).lower(X, Y).compile()
    assert program.memory_analysis().temp_size_in_bytes < 2**27
