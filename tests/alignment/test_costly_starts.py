import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jgalign
from jgalign.alignment import cloud
from jgalign.alignment.clusters import graduated_assignment
from jgalign.alignment.consensus import consensus_start
from tests.planted import normal, rotation, unit

KEY = jax.random.key(0)
# Clouds of this many words count as large.
CONFIG = jgalign.Config(start_words=300, max_starts=2, costly_starts=3)
start = jax.jit(consensus_start)


def test_graduated_assignment_finds_a_planted_order():
    x, order = unit(normal(0, 12, 6)), np.random.default_rng(0).permutation(12)
    plan = graduated_assignment(KEY, x[order] @ x[order].T, x @ x.T)
    assert plan.argmax(axis=1).tolist() == order.tolist()


@pytest.mark.parametrize("from_clusters", [False, True])
def test_a_rough_parent_or_none_grows_into_the_planted_map(from_clusters):
    x = np.exp(normal(2, 300, 16) / 2) * np.linspace(2, 0.5, 16, dtype="f4")
    source, target = cloud.prepare(
        jgalign.Embedding(x), jgalign.Embedding(x @ rotation(0, 16) + normal(1, 300, 16) / 20), 300
    )
    x, y = (np.asarray(side.points(jnp.arange(300))) for side in (source, target))
    parent = x[:5].T @ y[:5] * (not from_clusters)
    assert np.mean((x @ parent @ y.T).argmax(1) == np.arange(300)) < 0.2
    matrix = start(KEY, source, target, parent, jnp.array(from_clusters), 0 * parent, CONFIG)
    assert np.mean((x @ matrix @ y.T).argmax(1) == np.arange(300)) > 0.95


def test_costly_starts_follow_failed_cheap_ones_and_confirm_nothing_unrelated():
    status = jgalign.align(KEY, normal(1, 300, 16), normal(2, 300, 16), CONFIG).status
    assert (status.starts, status.verdict) == (5, "failed")
