import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from jgalign import Embedding
from tests.planted import normal

SCALES = np.float32([6, 3, 1, 0.7, 0.5, 0.3])
# A large class, a small one, an empty one, a class of one row, and rows with no label.
LABELS = np.random.default_rng(0).permutation(np.repeat([0, 1, 3, -1], [1990, 4, 1, 5]))
ROWS = normal(0, 2000, 6) * SCALES + np.float32(LABELS)[:, None]
FORMS = pytest.mark.parametrize("form", [{}, {"rank": 2}, {"diagonal": True}], ids=["full", "low rank", "diagonal"])


@FORMS
def test_a_large_class_has_numpys_mean_and_covariance(form):
    gaussians, rows = Embedding.from_samples(ROWS, LABELS, **form), ROWS[LABELS == 0]
    expected = np.cov(rows.T)
    if "rank" in form:
        values, axes = np.linalg.eigh(expected)
        expected = (axes[:, -2:] * values[-2:]) @ axes[:, -2:].T + values[:-2].sum() / 6 * np.eye(6)
    if "diagonal" in form:
        expected = np.diag(np.diag(expected))
    np.testing.assert_allclose(gaussians.mean[0], rows.mean(axis=0), atol=1e-4)
    np.testing.assert_allclose(gaussians.covariance()[0], expected, rtol=0.01, atol=0.03)


@FORMS
def test_small_classes_are_positive_definite_and_an_empty_one_is_zero(form):
    gaussians = Embedding.from_samples(ROWS, LABELS, **form)
    smallest = np.linalg.eigvalsh(gaussians.covariance())[:, 0]
    assert (smallest[[0, 1, 3]] > 0.05).all()
    assert not any(np.any(part[2]) for part in jax.tree.leaves(gaussians))


@FORMS
def test_traced_labels_work_and_gradients_are_finite_for_small_classes(form):
    def size(rows, labels):
        return sum((part**2).sum() for part in jax.tree.leaves(Embedding.from_samples(rows, labels, classes=4, **form)))

    gradient = np.asarray(jax.jit(jax.grad(size))(ROWS, LABELS))
    assert np.isfinite(gradient).all()
    np.testing.assert_array_equal(gradient.any(axis=1), LABELS >= 0)


def test_shrinkage_beats_the_sample_covariance_of_few_rows():
    rows, labels = normal(0, 400, 6) * np.sqrt(SCALES), np.arange(400) % 80
    sample = np.stack([np.cov(rows[labels == label].T) for label in range(80)])
    errors = [
        np.sum((each - np.diag(SCALES)) ** 2) for each in (Embedding.from_samples(rows, labels).covariance(), sample)
    ]
    assert errors[0] < 0.6 * errors[1]


def test_a_row_that_is_not_finite_is_left_out():
    spoiled = np.where(LABELS[:, None] < 0, np.float32("nan"), ROWS)
    found, expected = Embedding.from_samples(spoiled, np.abs(LABELS)), Embedding.from_samples(ROWS, LABELS)
    jax.tree.map(np.testing.assert_array_equal, found, expected)


def test_bad_arguments_are_explained():
    for labels, options, message in [
        (LABELS[1:], {}, "2000 integers"),
        (LABELS.astype(str), {}, "np.unique"),
        (LABELS - 9, {}, "at least one class"),
        (LABELS, {"rank": 2, "diagonal": True}, "cannot go with"),
    ]:
        with pytest.raises(ValueError, match=message):
            Embedding.from_samples(ROWS, labels, **options)
    with pytest.raises(ValueError, match="classes="):
        jax.jit(Embedding.from_samples)(ROWS, LABELS)


def test_the_pooled_variance_of_millions_of_numbers_keeps_its_digits():
    """The suite's compiler flags would hide the stage's own, so this runs in a process without them."""
    program = (
        "import numpy as np, jgalign; x = np.random.default_rng(0).standard_normal((200_000, 300), 'f4'); "
        "labels = np.zeros(len(x), int); labels[0] = 1; "
        "print(jgalign.Embedding.from_samples(x, labels, diagonal=True).variance[1, 0])"
    )
    done = subprocess.run([sys.executable, "-c", program], env=os.environ | {"XLA_FLAGS": ""}, capture_output=True)
    assert float(done.stdout) == pytest.approx(1, abs=1e-3)
