import numpy as np
import pytest

import jgalign
from jgalign import Embedding
from tests.planted import labelled_samples, normal, rotation, unit

TURN = rotation(0, 12)
(X, A), (DRAWN, B) = labelled_samples(0), labelled_samples(1)
Y = 40 * DRAWN @ TURN + 7
SOURCE, TARGET = Embedding.from_samples(X, A), Embedding.from_samples(Y, B)
NEW = 3 * normal(5, 200, 12)


def cosine(mapping):
    """How near new points come to their true places."""
    return np.mean(np.sum(unit(np.asarray(mapping.to_target(NEW)) - 7) * unit(NEW @ TURN), axis=1))


def test_five_classes_map_raw_samples_in_twelve_dimensions_where_their_means_cannot():
    assert cosine(jgalign.fit(SOURCE, TARGET)) > 0.97
    assert cosine(jgalign.fit(SOURCE.mean, TARGET.mean)) < 0.7


def test_shuffled_covariances_do_no_harm():
    shuffled = TARGET.take(np.roll(np.arange(5), 1))._replace(mean=TARGET.mean)
    assert cosine(jgalign.fit(SOURCE, shuffled)) > cosine(jgalign.fit(SOURCE.mean, TARGET.mean)) - 0.01


def test_of_diagonal_gaussians_only_the_means_count():
    sides = [Embedding(side.mean, 1 + side.mean**2) for side in (SOURCE, TARGET)]
    np.testing.assert_array_equal(jgalign.fit(*sides).to_target(X), jgalign.fit(SOURCE.mean, TARGET.mean).to_target(X))


def test_an_empty_class_is_left_out_as_one_of_no_weight_is():
    empty = Embedding.from_samples(Y, np.where(B == 2, -1, B))
    expected = jgalign.fit(SOURCE, empty._replace(mean=TARGET.mean), np.arange(5) != 2)
    np.testing.assert_allclose(jgalign.fit(SOURCE, empty).to_target(X), expected.to_target(X), atol=0.05)


@pytest.mark.parametrize(("source", "target"), [(12, 20), (5, 3)])
def test_exact_gaussians_map_exactly_between_unequal_dimensions(source, target):
    size = min(source, target)
    mean, factor, new = normal(0, 4, size), normal(1, 4, size, size), normal(2, 50, size)
    into = [rotation(0, source)[:size], 0.01 * rotation(1, target)[:size]]
    mapping = jgalign.fit(*(Embedding(mean @ each, None, each.T @ factor) for each in into))
    np.testing.assert_allclose(mapping.to_target(new @ into[0]), new @ into[1], atol=1e-4)


def test_fit_labels_counts_odd_classes_and_passes_its_test():
    source_labels, target_labels = (np.array(list("abcde"), object)[side] for side in (A, B))
    source_labels[:6], target_labels[:2] = ["only", "only", None, "", float("nan"), "tiny"], "tiny"
    source_labels[source_labels == "e"] = "renamed"
    fitted = jgalign.fit_labels(X, Y, source_labels, target_labels)
    assert fitted.counts[:4] == (5, 1, 2, 1)
    assert fitted.counts.source_rows == np.sum(A[6:] < 4) + 1
    assert (fitted.passed, fitted.open_directions, fitted.trust) == (True, 0, 1)
    assert fitted.held_out[0].accuracy > 0.95 > 0.3 > fitted.held_out[0].chance
    assert cosine(fitted.mapping) > 0.9


def test_random_labels_on_either_side_fail():
    for seed in range(5):
        wrong = np.random.default_rng(seed).permutation(B)
        assert not jgalign.fit_labels(X, Y, A, wrong).passed
        assert not jgalign.fit_labels(X, Y, wrong, B).passed


def test_classes_whose_covariances_say_nothing_leave_directions_open():
    means = 3 * normal(0, 5, 12)
    fitted = jgalign.fit_labels(means[A] + normal(1, 1500, 12), means[B] @ TURN + normal(2, 1500, 12), A, B)
    assert (fitted.passed, fitted.trust, fitted.open_directions) == (True, 0, 8)


def test_a_dictionary_of_gaussians_determines_more_than_one_of_points():
    pairs = np.column_stack([np.arange(5)] * 2)
    assert jgalign.fit_dictionary(SOURCE, TARGET, pairs).open_directions == 0
    assert jgalign.fit_dictionary(SOURCE.mean, TARGET.mean, pairs).open_directions == 8


def test_directions_that_a_space_does_not_use_are_not_open():
    flat, rows = X - X.mean(axis=1, keepdims=True), np.arange(12)
    assert jgalign.fit_dictionary(flat, flat, np.column_stack([rows, rows])).open_directions == 0
    assert jgalign.fit_dictionary(flat, flat, np.column_stack([rows, rows])[:10]).open_directions == 2
