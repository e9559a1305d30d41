import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jgalign
from jgalign.alignment.schedule import CLUSTER_STARTS
from jgalign.alignment.starts import dictionary_start
from jgalign.alignment.starts.graph_matching import graduated_assignment
from jgalign.alignment.starts.skewed_axes import describe, skewed_components
from tests.planted import copy_of, normal, recovered, rotation, topics

KEY = jax.random.key(0)
# Clouds of this many words count as large, and their transport starts are crippled. Rows in no order get one of those.
CONFIG = jgalign.Config(start_words=300, max_starts=2, costly_starts=3, rate=0.0, epsilon=100.0, dispersion_weight=0.0)


def test_skewed_components_unmix_independent_sources_with_their_signs():
    sources = np.random.default_rng(0).exponential(size=(3000, 5)).astype("f4") - 1
    found = skewed_components(KEY, sources @ rotation(0, 5), jnp.ones(3000))
    assert np.corrcoef(sources.T, found.T)[:5, 5:].max(axis=1).min() > 0.99


def test_graduated_assignment_finds_a_planted_order_from_relations_alone():
    scores, order = topics(0), np.random.default_rng(0).permutation(24)
    scores = (scores - scores.mean(0)) / scores.std(0)
    first, second = (
        describe(scores[:, rows], normal(1, 24, 9)[rows], np.full(600, 1 / 600)).relations
        for rows in (order, np.arange(24))
    )
    assert graduated_assignment(first, second, jnp.zeros((24, 24))).argmax(axis=1).tolist() == order.tolist()


def test_a_dictionary_start_recovers_a_shifted_and_scaled_shape():
    x = normal(0, 40, 3) + 9
    y = 5 * x @ rotation(0, 3) - 3
    mapping = dictionary_start(KEY, jgalign.prepare(x, y, dictionary=[[row, row] for row in range(5)]))
    np.testing.assert_allclose(mapping.to_target(x), y, atol=0.01)


def align_without_clusters(source, target):
    """The default search, less the cluster starts, which would get there before the component starts."""
    starts = jgalign.default_starts(jgalign.prepare(source, target, CONFIG))
    return jgalign.align(KEY, source, target, CONFIG, starts=[each for each in starts if each not in CLUSTER_STARTS])


@pytest.mark.slow
def test_component_starts_align_shuffled_rows_where_transport_starts_fail():
    x = topics(5)
    y, truth = copy_of(x)
    mapping, status = align_without_clusters(x, y)
    assert status.starts > 1
    assert status.aligned
    assert recovered(mapping, x, y, truth) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("target", [topics(4), normal(4, 600, 24), np.ones((600, 24), "f4")])
@pytest.mark.long
def test_component_starts_confirm_nothing_unrelated(target):
    status = align_without_clusters(topics(3), target).status
    assert status.starts > CONFIG.costly_starts
    assert status.code in (1, 2)
