import collections

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jgalign.training import ngrams
from tests.planted import normal, unit


def kernel(words):
    """The products of the words' rows, from sets of substrings."""
    marked = [("start", *word, "end") for word in words]
    sets = [{word[at : at + size] for size in (3, 4, 5) for at in range(len(word) - size + 1)} for word in marked]
    uses = collections.Counter(gram for each in sets for gram in each)
    rows = np.array([[(gram in each and n > 1) * n**-0.25 for gram, n in uses.items()] for each in sets])
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)
    return rows @ rows.T


def inflected(seed):
    """Four forms of each stem, their shared meaning, their counts, and means with an error that goes by those."""
    stems = ["".join(map(chr, row)) for row in np.random.default_rng(seed).integers(0x430, 0x450, (60, 5))]
    meanings, counts = np.repeat(normal(seed, 60, 16), 4, axis=0), np.tile([2000.0, 200, 20, 5], 60)
    means = meanings + normal(seed + 1, 240, 16) * (10 / counts[:, None].astype(np.float32)) ** 0.5
    return [stem + ending for stem in stems for ending in ("", "a", "om", "ami")], meanings, counts, means


@given(st.lists(st.text("ab<>\0я𝄞", min_size=1, max_size=8), min_size=1, max_size=12, unique=True))
def test_the_matrix_is_that_of_shared_substrings(words):
    rows, grams, values, columns = map(np.asarray, ngrams.ngrams(words))
    matrix = np.zeros((len(words), len(columns)))
    np.add.at(matrix, (rows, grams), values)
    np.testing.assert_allclose(matrix @ matrix.T, kernel(words), atol=1e-5)


@pytest.mark.slow
def test_smoothing_is_the_posterior_of_a_dense_solve_and_mends_rare_forms():
    words, meanings, counts, means = inflected(0)
    shared, centred = kernel(words), means - means.mean(axis=0)
    likeness = np.sum(unit((shared - np.eye(240)) @ centred) * unit(centred), axis=1).mean()
    prior = (likeness / 0.3) ** 2 * shared + 0.3 * np.eye(240)
    posterior = prior @ np.linalg.solve(prior + np.diag((100 / counts) ** 0.4), centred)
    expected = means.mean(axis=0) + unit(posterior) * np.linalg.norm(centred, axis=1, keepdims=True)
    smoothed = np.asarray(ngrams.smooth(means, counts, ngrams.ngrams(words)))
    assert np.linalg.norm(smoothed - expected) < 0.03 * np.linalg.norm(expected)
    before, after = (np.sum(unit(each) * unit(meanings), axis=1).reshape(-1, 4).mean(0) for each in (means, smoothed))
    assert after[3] > before[3] + 0.15
    assert after[0] > 0.97


@pytest.mark.slow
@pytest.mark.parametrize("name", [lambda row: f"item_{row}", lambda row: chr(0x4E00 + row)])
def test_ids_and_words_that_share_nothing_stay_as_they_are(name):
    _, _, counts, means = inflected(1)
    words = list(map(name, np.random.default_rng(0).permutation(240)))
    np.testing.assert_allclose(ngrams.smooth(means, counts, ngrams.ngrams(words)), means, atol=0.02)
