import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial
from scipy.spatial.distance import pdist

import jgalign
from jgalign import Config, Embedding, PaperConfig
from jgalign.alignment.starts import Recipe, dictionary_start, transport_start
from tests.planted import clustered, copy_of, normal, recovered, rotation, unit

KEY = jax.random.key(0)
# Tests that share this shape share one compilation.
SHAPE = 300, 16


def align(source, target, config=None, **options):
    return jgalign.align(KEY, source, target, config, **options)


@pytest.mark.slow
def test_vmap_recovers_every_seed_but_the_one_that_is_not_finite():
    """Each run has a data set of another size, padded with NaN, and gives what it gives by itself."""
    sizes, rates = [300, 300, 240, 200], np.float32([500, np.nan, 500, 500])
    xs = [clustered(seed, size, 16) for seed, size in enumerate(sizes)]
    ys, truths = zip(*map(copy_of, xs[:3]), (clustered(9, 200, 16), None), strict=True)
    masks = np.stack([np.random.default_rng(0).permutation(300) < size for size in sizes])
    sides = np.full((2, 4, *SHAPE), np.nan, "f4")
    sides[0][masks], sides[1][masks] = np.concatenate(xs), np.concatenate(ys)

    # The whole batch waits for the unrelated pair, which makes every start.
    starts = jgalign.default_starts(jgalign.prepare(xs[0], ys[0]))[:3]

    def run(x, y, mask, rate):
        options = {"source_mask": mask, "target_mask": mask, "starts": starts}
        return jgalign.align(KEY, x, y, Config(rate=rate), return_curves=True, **options)

    results, curves = jax.vmap(run)(*sides, masks, rates)
    assert curves.made.sum(axis=1).tolist() == results.status.starts.tolist()
    assert np.array_equal(curves.distance[..., 0] > 0, curves.made)
    assert results.status.code.tolist()[:3] == [0, 3, 0]
    runs = [jax.tree.map(lambda leaf, index=index: leaf[index], results) for index in range(4)]
    assert "not finite" in runs[1].status.message
    assert not runs[3].status.aligned
    assert [recovered(runs[index].mapping, xs[index], ys[index], truths[index]) for index in (0, 2)] == [1, 1]
    alone = align(xs[0], ys[0])
    assert (alone.status.starts, alone.status.rule) == (runs[0].status.starts, runs[0].status.rule)
    np.testing.assert_allclose(alone.mapping.to_target(xs[0]), runs[0].mapping.to_target(xs[0]), atol=1e-2)


@pytest.mark.slow
def test_own_starts_replace_the_default_ones_and_initial_goes_first():
    x = normal(5, *SHAPE)
    y, truth = copy_of(x, noise=0.62)
    right, wrong = (jgalign.Mapping.from_matrix(rotation(seed, 16)) for seed in (1, 2))
    assert not align(x, y).status.aligned
    for options, starts in (({"initial": right}, 1), ({"initial": wrong, "starts": [lambda *_: right] * 2}, 2)):
        mapping, status = align(x, y, **options)
        assert (status.verdict, status.starts) == ("aligned", starts)
        assert recovered(mapping, x, y, truth) > 0.8
    status = align(x, y, starts=[lambda *_: wrong]).status
    assert (status.aligned, status.starts) == (False, 1)


def test_another_size_in_the_same_bucket_compiles_nothing_and_a_start_sees_no_padding(caplog):
    # With one start, both runs reach the same stages.
    starts = [jgalign.Start(Partial(transport_start, recipe=Recipe(rank=0.0, profile=3.0, share=1.0)))]
    for rows in (300, 311):
        x = clustered(1, rows, 16)
        caplog.clear()
        with jax.log_compiles():
            assert jgalign.align(jax.random.key(0), x, copy_of(x)[0], starts=starts).status.aligned
    assert "Compiling" not in caplog.text

    def start(_, problem):
        np.testing.assert_array_equal(problem.source.embedding.mean, x)
        assert problem.heads(4000)[0].present.all()
        return jgalign.Mapping.from_matrix(np.eye(16))

    assert jgalign.align(jax.random.key(0), x, x, starts=[start]).status.aligned


def test_the_verdict_is_that_of_assess():
    x = clustered(1, *SHAPE)
    y, _ = copy_of(x)
    mapping, status = align(x, y)
    np.testing.assert_array_equal(jgalign.assess(KEY, mapping, x, y), status._replace(starts=0))


def test_a_gradient_through_the_search_is_refused_with_advice():
    x = clustered(1, *SHAPE)

    def loss(x, cut):
        return jgalign.align(KEY, cut(x), x if cut is jnp.asarray else cut(x)).mapping.map_source(x).sum()

    with pytest.raises(TypeError, match=r"stop_gradient.*jgalign\.fit"):
        jax.grad(loss)(x, jnp.asarray)
    assert jax.eval_shape(jax.grad(lambda x: loss(x, jax.lax.stop_gradient)), x).shape == SHAPE


@pytest.mark.slow
@pytest.mark.long
def test_an_exact_copy_in_one_dimension():
    x = normal(0, 200, 1)
    mapping, status = align(x, 2 - 3 * x[::-1])
    assert status.aligned
    np.testing.assert_allclose(mapping.to_target(x), 2 - 3 * x, atol=1e-3)


@pytest.mark.slow
@pytest.mark.long
def test_thirty_noisy_points_in_a_hundred_dimensions():
    for seed in range(3):
        x = normal(seed, 30, 100)
        y, truth = copy_of(x, seed + 1, noise=0.1)
        mapping, status = align(x, y)
        assert (status.verdict, status.matched, status.open_directions) == ("uncertain", True, 71)
        assert recovered(mapping, x, y, truth) == 1
        assert not align(x, normal(seed + 7, 30, 100)).status.matched


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_cropped_or_partly_noisy_shape_is_mended_or_refused(seed):
    x = normal(seed, 200, 3) * np.float32([1, 0.7, 0.5])
    y, truth = copy_of(x, noise=0.001)
    kept = x[:, 0] < np.quantile(x[:, 0], 0.9)
    for source, mask, rows in (
        (x, kept, kept),
        (np.r_[x[:60] + normal(9, 60, 3) / 2, x[60:]], kept | True, slice(60, None)),
    ):
        mapping, status = align(source, y, source_mask=mask)
        assert status.aligned == (recovered(mapping, x[rows], y, truth[rows]) > 0.95)
        shifted = jgalign.fit(x, y[truth] + 0.1)
        mapping, status = align(source, y, source_mask=mask, initial=shifted, starts=[])
        assert status.aligned
        assert recovered(mapping, x[rows], y, truth[rows]) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("dimension", [pytest.param(2, marks=pytest.mark.long), 3])
def test_toys_align_and_unrelated_toys_do_not(dimension):
    for seed in range(3):
        x = normal(seed, 200, dimension) + 5
        y, truth = copy_of(x, seed, noise=0.001)
        mapping, status = align(x, 7 * y)
        assert status.verdict == "aligned"
        assert recovered(mapping, x, 7 * y, truth) > 0.98
        assert not align(x, normal(seed + 9, 200, dimension)).status.aligned


@pytest.mark.parametrize("kind", ["noise", "clusters", "same spectrum and trend", "ordered", "constant"])
def test_unrelated_clouds_are_not_called_aligned(kind):
    def cloud(seed):
        trend = np.log(np.arange(SHAPE[0]) + 20)[:, None] * np.eye(SHAPE[1])[0]
        skewed = np.random.default_rng(seed).exponential(size=SHAPE) / np.arange(1, SHAPE[1] + 1) + trend
        clouds = {"noise": normal(seed, *SHAPE), "clusters": clustered(seed, *SHAPE), "constant": np.ones(SHAPE)}
        # The trend is too weak to show an order on the sphere, unless the cloud is centred.
        clouds["ordered"] = skewed - skewed.mean(axis=0)
        return clouds.get(kind, skewed) @ rotation(seed, SHAPE[1])

    status = align(cloud(1), cloud(2)).status
    assert status.verdict in ("failed", "uncertain")
    # Rows in no order skip the starts that rely on one.
    assert (status.starts >= Config.max_starts) == (kind == "ordered")
    assert "Try" in status.message


def test_zero_and_repeated_vectors_do_no_harm():
    x = clustered(2, *SHAPE)
    y, truth = copy_of(x)
    x[:20], x[20:30], y[truth[:20]] = 0, x[30], 0
    mapping, status = align(x, y)
    assert status.aligned
    assert recovered(mapping, x[31:], y, truth[31:]) > 0.98
    assert not np.any(mapping.map_source(x[:20]))


def test_input_that_is_not_finite_ends_at_once():
    x = clustered(2, *SHAPE)
    y = x.copy()
    y[7, 3] = np.inf
    mapping, status = align(x, y)
    assert (status.verdict, status.starts) == ("failed", 0)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((mapping, status)))


@pytest.mark.slow
@pytest.mark.long
def test_sides_of_different_size_and_dimension():
    x = clustered(3, 400, 12)
    y = x[:330] @ rotation(0, 20)[:12] + 0.02 * normal(1, 330, 20)
    mapping, status = align(x, y)
    assert status.aligned
    assert recovered(mapping, x[:330], y, np.arange(330)) > 0.98


@pytest.mark.slow
def test_orthogonal_keeps_distances_and_lengths():
    x = clustered(4, *SHAPE)
    y, truth = copy_of(x)
    mapping, status = align(x, y, Config(orthogonal=True))
    assert status.aligned
    assert recovered(mapping, x, y, truth) == 1
    np.testing.assert_allclose(pdist(mapping.map_source(x)), pdist(x), rtol=1e-3)
    np.testing.assert_allclose(np.linalg.norm(mapping.map_source(x), axis=1), np.linalg.norm(x, axis=1), rtol=1e-4)
    np.testing.assert_array_equal(mapping.map_target(y), y)


def padded(pairs):
    return np.pad(pairs, ((0, 200 - len(pairs)), (0, 0)), constant_values=-1)


@pytest.mark.slow
def test_a_few_known_pairs_solve_what_geometry_cannot():
    x = normal(5, *SHAPE)
    y, truth = copy_of(x, noise=0.62)
    pairs = np.column_stack([np.arange(300), truth])
    assert not align(x, y, dictionary=padded(pairs[:0])).status.aligned
    for count in (40, 200):
        mapping, status = align(x, y, dictionary=padded(pairs[:count]))
        assert status.aligned
        assert recovered(mapping, x[200:], y, truth[200:]) > 0.8
    assert status.held_out > 0.6


@pytest.mark.slow
def test_pairs_mined_under_a_random_rotation_are_overruled():
    x = clustered(0, *SHAPE)
    y, truth = copy_of(x)
    mined = np.c_[np.arange(200), (unit(x @ rotation(9, 16)) @ unit(y).T).argmax(axis=1)[:200]]
    assert not align(x, y, dictionary=mined, starts=[dictionary_start]).status.aligned
    mapping, status = align(x, y, dictionary=mined)
    assert (status.verdict, recovered(mapping, x, y, truth)) == ("aligned", 1)
    assert "The dictionary disagrees" in status.message


@pytest.mark.slow
def test_a_dictionary_of_wrong_pairs_proves_nothing():
    pairs = np.column_stack([np.arange(200)] * 2)
    assert not align(clustered(1, *SHAPE), clustered(2, *SHAPE), dictionary=pairs).status.aligned


@pytest.mark.slow
@pytest.mark.long
def test_covariances_guide_a_search_that_has_no_rank():
    x, widths = normal(6, *SHAPE), np.exp(normal(7, SHAPE[0], 1))
    y, truth = copy_of(x, noise=0.3)
    full = Embedding.from_covariance(y, 3 * widths[truth.argsort(), None] * (np.eye(SHAPE[1], dtype="f4") + 1))
    mapping, status = align(Embedding(x, widths), full)
    assert status.aligned
    assert recovered(mapping, x, y, truth) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("config", [Config(), PaperConfig()])
@pytest.mark.parametrize(
    "shapes",
    [
        ((1, 1), (1, 1)),
        ((2, 300), (5, 3)),
        *(pytest.param(each, marks=pytest.mark.long) for each in (((30_000, 40), (9, 50)), ((2000, 200), (9000, 20)))),
    ],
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
        (np.ones((4, 3)), {"source_mask": np.ones(3, bool)}, "source_mask must be 4 booleans"),
        (np.ones((4, 3)), {"starts": []}, "starts is empty"),
        (np.ones((4, 3)), {"initial": np.eye(3)}, "from_matrix"),
        (np.ones((4, 3)), {"starts": [lambda *_: np.eye(3)]}, "what a start returns"),
    ],
)
def test_bad_arguments_are_named(source, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jgalign.align(KEY, source, np.ones((4, 3)), **options)
