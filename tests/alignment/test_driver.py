import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import pdist

import jgalign
from jgalign import Config, Embedding, PaperConfig
from tests.planted import clustered, copy_of, normal, recovered, rotation

KEY = jax.random.key(0)
# Tests that share this shape share one compilation.
SHAPE = 300, 16


def hosted(source, target, config=None, **options):
    return jgalign.align_with_progress(KEY, source, target, config, progress=lambda *_: None, **options)


def test_vmap_recovers_every_seed_but_the_one_that_is_not_finite():
    x = clustered(0, 900, 24)
    y, truth = copy_of(x)
    sweep = jax.jit(jax.vmap(lambda key, rate: jgalign.align(key, x, y, Config(rate=rate))))
    results = sweep(jax.random.split(KEY, 3), jnp.array([500.0, jnp.nan, 500.0]))
    assert results.status.aligned.tolist() == [True, False, True]
    runs = [jax.tree.map(lambda leaf, index=index: leaf[index], results) for index in range(3)]
    assert "not finite" in runs[1].status.message
    assert recovered(runs[0].mapping, x, y, truth) == recovered(runs[2].mapping, x, y, truth) == 1


def test_the_host_loop_gives_what_the_pure_function_does():
    x = clustered(1, *SHAPE)
    y, _ = copy_of(x)
    pure, host = jgalign.align(KEY, x, y), hosted(x, y)
    np.testing.assert_allclose(pure.status, host.status, rtol=1e-2)
    scores = [mapping.map_source(x) @ mapping.map_target(y).T for mapping, _ in (pure, host)]
    np.testing.assert_allclose(*scores, atol=1e-2)


@pytest.mark.parametrize("dimension", [2, 3])
def test_toys_align_and_unrelated_toys_do_not(dimension):
    for seed in range(3):
        x = normal(seed, 200, dimension) + 5
        y, truth = copy_of(x, seed, noise=0.001)
        mapping, status = hosted(x, 7 * y)
        assert status.verdict == "aligned"
        assert recovered(mapping, x, 7 * y, truth) > 0.98
        assert not hosted(x, normal(seed + 9, 200, dimension)).status.aligned


@pytest.mark.parametrize("kind", ["noise", "clusters", "same spectrum and trend", "constant"])
def test_unrelated_clouds_are_not_called_aligned(kind):
    def cloud(seed):
        trend = np.log(np.arange(SHAPE[0]) + 20)[:, None] * np.eye(SHAPE[1])[0]
        skewed = np.random.default_rng(seed).exponential(size=SHAPE) / np.arange(1, SHAPE[1] + 1) + trend
        clouds = {"noise": normal(seed, *SHAPE), "clusters": clustered(seed, *SHAPE), "constant": np.ones(SHAPE)}
        return clouds.get(kind, skewed) @ rotation(seed, SHAPE[1])

    status = hosted(cloud(1), cloud(2)).status
    assert status.verdict in ("failed", "uncertain")
    assert status.starts == Config.max_starts
    assert "Try" in status.message


def test_zero_and_repeated_vectors_do_no_harm():
    x = clustered(2, *SHAPE)
    y, truth = copy_of(x)
    x[:20], x[20:30], y[truth[:20]] = 0, x[30], 0
    mapping, status = hosted(x, y)
    assert status.aligned
    assert recovered(mapping, x[31:], y, truth[31:]) > 0.98
    assert not np.any(mapping.map_source(x[:20]))


def test_input_that_is_not_finite_ends_at_once():
    x = clustered(2, *SHAPE)
    y = x.copy()
    y[7, 3] = np.inf
    mapping, status = hosted(x, y)
    assert (status.verdict, status.starts) == ("failed", 0)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((mapping, status)))


def test_sides_of_different_size_and_dimension():
    x = clustered(3, 400, 12)
    y = x[:330] @ rotation(0, 20)[:12] + 0.02 * normal(1, 330, 20)
    mapping, status = hosted(x, y)
    assert status.aligned
    assert recovered(mapping, x[:330], y, np.arange(330)) > 0.98


def test_orthogonal_keeps_distances_and_lengths():
    x = clustered(4, *SHAPE)
    y, truth = copy_of(x)
    mapping, status = hosted(x, y, Config(orthogonal=True))
    assert status.aligned
    assert recovered(mapping, x, y, truth) == 1
    np.testing.assert_allclose(pdist(mapping.map_source(x)), pdist(x), rtol=1e-3)
    np.testing.assert_allclose(np.linalg.norm(mapping.map_source(x), axis=1), np.linalg.norm(x, axis=1), rtol=1e-4)
    np.testing.assert_array_equal(mapping.map_target(y), y)


def padded(pairs):
    return np.pad(pairs, ((0, 200 - len(pairs)), (0, 0)), constant_values=-1)


def test_a_few_known_pairs_solve_what_geometry_cannot():
    x = normal(5, *SHAPE)
    y, truth = copy_of(x, noise=0.62)
    pairs = np.column_stack([np.arange(300), truth])
    assert not hosted(x, y, dictionary=padded(pairs[:0])).status.aligned
    for count in (40, 200):
        mapping, status = hosted(x, y, dictionary=padded(pairs[:count]))
        assert status.aligned
        assert recovered(mapping, x[200:], y, truth[200:]) > 0.8
    assert status.held_out > 0.6


def test_a_dictionary_of_wrong_pairs_proves_nothing():
    pairs = np.column_stack([np.arange(200)] * 2)
    assert not hosted(clustered(1, *SHAPE), clustered(2, *SHAPE), dictionary=pairs).status.aligned


def test_covariances_guide_a_search_that_has_no_rank():
    x, widths = normal(6, *SHAPE), np.exp(normal(7, SHAPE[0], 1))
    y, truth = copy_of(x, noise=0.3)
    full = Embedding.from_covariance(y, 3 * widths[truth.argsort(), None] * (np.eye(SHAPE[1], dtype="f4") + 1))
    mapping, status = hosted(Embedding(x, widths, normal(8, *SHAPE, 1) / 9), full)
    assert status.aligned
    assert recovered(mapping, x, y, truth) > 0.95


@pytest.mark.parametrize("config", [Config(), PaperConfig()])
@pytest.mark.parametrize(
    "shapes", [((1, 1), (1, 1)), ((2, 300), (5, 3)), ((30_000, 40), (9, 50)), ((2000, 200), (9000, 20))]
)
def test_any_size_traces_and_keeps_its_dtype(config, shapes):
    with jax.enable_x64():
        source, target = (Embedding(*[jax.ShapeDtypeStruct(shape, "float32")] * 2) for shape in shapes)
        result = jax.eval_shape(jgalign.align, KEY, source, target, config)
    assert {leaf.dtype for leaf in jax.tree.leaves(result) if leaf.dtype.kind == "f"} == {np.dtype("float32")}
    assert result.mapping.source.matrix.shape[1] == result.mapping.target.matrix.shape[1]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (np.ones(4), {}, r"source must have shape \(words, dimension\)"),
        (Embedding(np.ones((4, 3)), np.ones((4, 2))), {}, "variances of shape"),
        (np.ones((4, 3)), {"dictionary": np.ones((2, 2))}, "dictionary must be integers"),
        (np.ones((4, 3)), {"config": Config(max_starts=0)}, "max_starts must be"),
    ],
)
def test_bad_arguments_are_named(source, options, message):
    with pytest.raises(ValueError, match=message):
        jgalign.align(KEY, source, np.ones((4, 3)), **options)
