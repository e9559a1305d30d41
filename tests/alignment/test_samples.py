"""Two samples with no item in common."""

import json

import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import jgalign
from jgalign.alignment.class_pairs import pairs_within_classes
from jgalign.alignment.refinement import refine_mixture
from jgalign.alignment.rules import Rule
from jgalign.io.vectors import Table, write_table
from jgalign.ops.clustering import clusters_of
from tests.planted import normal, rotation, unit

KEY, TURN = jax.random.key(0), rotation(0, 16)


def mixture(seed, count=300, classes=5):
    """Rows of one mixture whose classes each spread in two directions of their own, and the rows' classes."""
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=count)
    spread = np.einsum("nr,nrd->nd", random.normal(size=(count, 2)), normal(1, classes, 2, 16)[labels])
    return (normal(2, classes, 16)[labels] + 0.3 * spread + 0.02 * random.normal(size=(count, 16))).astype("f4"), labels


def cosine(mapping, rows):
    return np.sum(unit(mapping.map_source(rows)) * unit(mapping.map_target(rows @ TURN)), axis=1).mean()


def test_clusters_are_numpys_means_and_scatters_of_their_first_rows():
    x, labels = mixture(0)
    sizes, means, deviations = clusters_of(x, labels, 4, 50)
    for label in range(4):
        rows = x[labels == label][:50]
        np.testing.assert_allclose(means[label], rows.mean(0), atol=1e-5)
        np.testing.assert_allclose(
            deviations[label].T @ deviations[label] / (sizes[label] - 1), np.cov(rows.T), atol=1e-4
        )


def test_a_mixture_finds_the_map_within_clusters_from_rows_beyond_the_head():
    (x, _), (y, _) = mixture(3, 1600), mixture(4, 1600)
    rough = jgalign.Mapping.from_matrix(TURN + 0.15 * normal(5, 16, 16))
    problem = jgalign.prepare(x, y @ TURN, jgalign.Config(start_words=100, search_words=100, refine_words=200))
    assert cosine(rough, x) < 0.9
    assert cosine(refine_mixture(KEY, rough, problem), x) > 0.97


def test_regions_name_the_class_whose_rows_were_replaced():
    (x, source_labels), (y, labels) = mixture(3, 1600), mixture(4, 1600)
    centre = y[labels == 0].mean(0)
    y[labels == 0] = centre + (y[labels == 0] - centre) @ rotation(7, 16)
    found = jgalign.regions(KEY, jgalign.Mapping.from_matrix(TURN), x, y @ TURN)
    bad = np.asarray(found.source) < 0.4
    assert bad[source_labels == 0].mean() > 0.8
    assert bad[source_labels != 0].mean() < 0.15
    assert (
        jgalign.regions(KEY, jgalign.Mapping.from_matrix(rotation(3, 16)), x, y @ TURN).quality
        < 0.15
        < 0.5
        < found.quality
    )


def test_class_pairs_share_their_class_and_leave_out_unknown_ones():
    source, target = ["b", "", "a", "c", "b"], ["a", "b", "", "b"]
    pairs = np.asarray(pairs_within_classes((source, target), (5, 4)))
    pairs = pairs[pairs[:, 0] >= 0]
    assert sorted(pairs[:, 0]) == [0, 2, 4]
    assert all(source[row] == target[column] for row, column in pairs)
    with pytest.raises(ValueError, match="with 5 and 3 entries"):
        pairs_within_classes((source, target), (5, 3))


def test_a_map_fitted_to_the_first_rows_does_not_fake_an_order():
    x, y = normal(0, 300, 16), normal(1, 300, 16)
    status = jgalign.assess(KEY, jgalign.fit(x[:20], y[:20]), x, y)
    assert (status.ordered, status.ranks) == (False, 0)


@pytest.mark.slow
def test_only_held_out_labels_confirm_clusters_that_geometry_cannot_tell_apart(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = np.random.default_rng(0).integers(6, size=(2, 300))
    x, y = np.eye(16, dtype="f4")[labels] + 0.05 * normal(1, 2, 300, 16)
    assert not jgalign.align(KEY, x, y @ TURN).status.aligned
    shuffled = np.random.default_rng(1).permutation(labels[1])
    assert not jgalign.align(KEY, x, y @ TURN, labels=(labels[0], shuffled)).status.aligned
    mapping, status = jgalign.align(KEY, x, y @ TURN, labels=tuple(labels))
    assert (status.verdict, status.rule) == ("aligned", Rule.CONFIRMED)
    nearest = cdist(mapping.map_source(x), mapping.map_target(y @ TURN), "cosine").argmin(axis=1)
    assert np.mean(labels[1][nearest] == labels[0]) > 0.95

    for name, vectors, own in (("a", x, labels[0]), ("b", y @ TURN, labels[1])):
        write_table(f"{name}.npz", Table(list(map(str, range(300))), vectors))
        (tmp_path / f"{name}.txt").write_text("".join(f"type {label}\n" for label in own))
    assert run("align", "a.npz", "b.npz", "--labels", "a.txt", "b.txt", "--out", "out")[0] == 0
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert report["rule"] == "confirmed"
    assert 0 <= report["quality"] <= 1


@pytest.mark.slow
def test_samples_that_are_sorted_by_class_still_get_a_cluster_start():
    (x, source_labels), (y, labels) = mixture(3), mixture(4)
    x, y = x[source_labels.argsort()], y[(-labels).argsort()] @ TURN
    assert jgalign.prepare(x, y).ordered
    starts = jgalign.default_starts(jgalign.prepare(x, y))[-1:]
    mapping, status = jgalign.align(KEY, x, y, starts=starts)
    assert status.starts == 1
    assert cosine(mapping, x) > 0.9
