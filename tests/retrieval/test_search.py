import jax
import numpy as np
import pytest
from jax.sharding import PartitionSpec
from scipy.spatial.distance import cdist

from jgalign import Embedding
from jgalign.evaluation.retrieval import translate
from jgalign.parallel.mesh import AXIS, device_mesh
from jgalign.retrieval import bounds
from jgalign.retrieval.criteria import searched_sides
from tests.planted import clustered, normal

SOURCES, TARGETS = 2500, 4200
ROWS = np.arange(0, SOURCES, 210)


@pytest.fixture(autouse=True)
def bounds_on_small_inputs(monkeypatch):
    """The pools are small too, so that some have to be drawn again."""
    monkeypatch.setattr(bounds, "MIN_PAIRS", 0)
    monkeypatch.setattr(bounds, "POOL_MARGIN", 0)
    assert bounds.bounds_pay(len(ROWS), 5, SOURCES, TARGETS)


def whole_csls(x, y):
    """The scores of `ROWS`, and each target's hubness. Rows that are zero or not finite take no part."""
    cosines = np.nan_to_num(1 - cdist(x, y, "cosine"), nan=-np.inf)
    own, hubs = (np.partition(side, -10, axis=1)[:, -10:].mean(axis=1) for side in (cosines[ROWS], cosines.T))
    return 2 * cosines[ROWS] - own[:, None] - np.where(np.isfinite(hubs), hubs, 0), hubs


@pytest.mark.parametrize("seed", range(4))
def test_a_few_words_get_what_whole_csls_gives(seed):
    make = clustered if seed % 2 else normal
    x, y = make(seed, SOURCES, 12) + seed / 2, make(seed + 9, TARGETS, 12) + seed / 2
    y[::7], x[5::10], x[6] = 0, 0, np.nan
    scores = whole_csls(x, y)[0]
    found = translate(x, y, ROWS, 5)
    np.testing.assert_array_equal(found.indices, np.argsort(-scores, axis=1)[:, :5])
    np.testing.assert_allclose(found.scores, -np.sort(-scores, axis=1)[:, :5], atol=1e-5)


def test_gaussians_lose_the_squared_difference_of_their_dispersions():
    x, y = (
        Embedding(normal(seed, size, 12), np.exp(normal(seed + 1, size, 1)))
        for seed, size in ((0, SOURCES), (2, TARGETS))
    )
    left, right = ((logs - logs.mean()) / logs.std() for logs in (np.log(x.variance), np.log(y.variance)))
    scores = whole_csls(x.mean, y.mean)[0] - 0.04 * (left[ROWS] - right.T) ** 2
    np.testing.assert_allclose(translate(x, y, ROWS, 5).scores, -np.sort(-scores, axis=1)[:, :5], atol=1e-5)


def test_later_places_have_a_close_lower_bound_on_their_hubness():
    x, y = clustered(0, SOURCES, 12), clustered(0, TARGETS, 12)
    scores, hubs = whole_csls(x, y)

    @jax.jit
    def search(x, y):
        source, target = searched_sides(Embedding(x), Embedding(y), "csls")
        return bounds.bounded_search(source.take(ROWS), source, target, 30, 1)

    found, hubness = jax.device_get(search(x, y))
    np.testing.assert_array_equal(found.indices[:, 0], scores.argmax(axis=1))
    assert np.all(hubness <= hubs + 1e-5)
    assert np.mean((hubs - hubness)[found.indices]) < 0.005


def test_absent_queries_and_too_few_candidates_end_the_search():
    x, y = normal(0, SOURCES, 12), np.zeros((TARGETS, 12), "f4")
    y[:3], x[0] = x[:3], np.nan
    assert np.isfinite(translate(x, y, ROWS, 5).scores).sum(axis=1).tolist() == [0] + [3] * 11


def test_shard_map_accepts_the_search_with_a_split_target():
    mesh, whole, split = device_mesh(jax.devices()[:1]), PartitionSpec(), PartitionSpec(AXIS)
    mapped = jax.shard_map(lambda x, y: translate(x, y, ROWS, 5), mesh=mesh, in_specs=(whole, split), out_specs=split)
    assert jax.eval_shape(mapped, normal(0, SOURCES, 12), normal(1, TARGETS, 12)).indices.shape == (len(ROWS), 5)
