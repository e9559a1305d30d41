"""Gaussians with no pairs. All that are aligned here have one padded shape, so that they share their programs."""

import jax
import numpy as np
import pytest
from scipy.spatial.distance import pdist

import jgalign
from jgalign import GAUSSIAN, Config, Embedding, Mapping
from jgalign.alignment.rules import Rule
from jgalign.alignment.shapes import Shapes
from jgalign.alignment.starts import spectrum_start
from jgalign.retrieval.covariances import described
from tests.planted import clustered, copy_of, covariances, normal, rotation, unit

KEY = jax.random.key(0)
DIMENSION = 16
TURN = rotation(1, DIMENSION)
ONLY_COVARIANCES = Config(geometry=GAUSSIAN)


def estimated(seed, means, factors, draws=500):
    """Gaussians as they are estimated from their own draws."""
    samples = means[:, None] + normal(seed, len(means), draws, DIMENSION) @ factors.mT
    centred = samples - samples.mean(axis=1, keepdims=True)
    values, axes = np.linalg.eigh(centred.mT @ centred / draws)
    return Embedding(samples.mean(axis=1), None, axes * np.sqrt(np.maximum(values, 0))[:, None])


def planted(seed, count=100, rank=DIMENSION, spread=0.05):
    """Two estimates of the same Gaussians, the second turned and reversed, and each source row's partner."""
    means = spread * normal(seed, count, DIMENSION)
    factors = normal(seed + 1, count, DIMENSION, DIMENSION) * (np.arange(DIMENSION) < rank) / np.float32(rank**0.5)
    target = estimated(seed + 3, means[::-1] @ TURN, TURN.T @ factors[::-1])
    return estimated(seed + 2, means, factors), target, np.arange(count)[::-1]


def cosine(mapping):
    """How near new points come to where they belong."""
    new = normal(99, 50, DIMENSION)
    return np.mean(np.sum(unit(np.asarray(mapping.to_target(new))) * unit(new @ TURN), axis=1))


def test_weak_means_are_aligned_and_matched_by_their_covariances():
    source, target, truth = planted(0)
    mapping, status = jgalign.align(KEY, source, target)
    assert (status.verdict, status.open_directions) == ("aligned", 0)
    assert status.covariances > 0.9
    assert cosine(mapping) > 0.99
    matches = jgalign.match(mapping, source, target)
    np.testing.assert_array_equal(matches.indices, truth)
    assert matches.confidence.mean() > 0.9
    wrong = jgalign.match(Mapping(mapping.source.then(rotation(2, DIMENSION)), mapping.target), source, target)
    assert wrong.confidence.max() < 0.05


def test_few_gaussians_of_low_rank_determine_what_their_means_leave_open():
    source, target, _ = planted(10, count=15, rank=3, spread=1.0)
    mapping, status = jgalign.align(KEY, source, target)
    assert (status.verdict, status.open_directions) == ("aligned", 0)
    assert cosine(mapping) > 0.99


def test_an_empty_class_takes_no_part():
    source, target, truth = planted(70)
    source.mean[:3], source.factor[:3] = 0, 0
    mapping, status = jgalign.align(KEY, source, target)
    assert (status.verdict, status.words) == ("aligned", 97)
    np.testing.assert_array_equal(jgalign.match(mapping, source, target).indices, np.r_[-1, -1, -1, truth[3:]])


def test_zero_means_leave_the_sign_open():
    source, target, truth = planted(20)
    source, target = (side._replace(mean=0 * side.mean) for side in (source, target))
    mapping, status = jgalign.align(KEY, source, target, ONLY_COVARIANCES)
    assert (status.rule, status.verdict, status.open_directions) == (Rule.UNDETERMINED, "uncertain", 1)
    assert abs(cosine(mapping)) > 0.99
    np.testing.assert_array_equal(jgalign.match(mapping, source, target).indices, truth)


def test_assess_accepts_the_true_rotation_but_not_its_negative():
    source, target, _ = planted(30)
    maps = [Mapping.from_matrix(matrix) for matrix in (TURN, -TURN, rotation(2, DIMENSION))]
    rules = [jgalign.assess(KEY, mapping, source, target, ONLY_COVARIANCES).rule for mapping in maps]
    assert rules == [Rule.CLEAR, Rule.IMPROVABLE, Rule.CHANCE]
    assert jgalign.assess(KEY, maps[0], source, target).aligned


@pytest.mark.parametrize(("count", "rank"), [(100, DIMENSION), (15, 3)])
def test_unrelated_gaussians_are_not_matched(count, rank):
    source, target = planted(40, count, rank)[0], planted(50, count, rank)[1]
    assert not jgalign.align(KEY, source, target, ONLY_COVARIANCES).status.matched


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["unrelated", "shuffled", "equal", "two sizes"])
def test_covariances_that_say_nothing_do_no_harm(kind):
    x = clustered(1, 100, DIMENSION)
    y, truth = copy_of(x, noise=0.1)
    factors = normal(2, 2, 100, DIMENSION, DIMENSION)
    if kind == "shuffled":
        factors[1] = TURN.T @ factors[0]
    elif kind != "unrelated":
        sizes = 1 + (factors[..., :1, :1] > 0) * np.float32(kind == "two sizes")
        factors = sizes * np.eye(DIMENSION, dtype="f4")
    source, target = Embedding(x, None, factors[0]), Embedding(y, None, factors[1])
    mapping, status = jgalign.align(KEY, source, target)
    assert (status.verdict, status.covariances, mapping.source.on_sphere) == ("aligned", 0, True)
    np.testing.assert_array_equal(jgalign.match(mapping, source, target).indices, truth)


@pytest.mark.slow
@pytest.mark.long
def test_known_pairs_start_the_search_and_are_tested_by_their_covariances():
    source, target, truth = planted(60)
    pairs = np.column_stack([np.arange(10), truth[:10]])
    mapping, status = jgalign.align(KEY, source, target, Config(orthogonal=True), dictionary=pairs)
    assert (status.verdict, status.starts, status.held_out) == ("aligned", 1, 1)
    assert np.sum(mapping.source.matrix * TURN) / DIMENSION > 0.99
    np.testing.assert_allclose(mapping.source.matrix @ mapping.source.matrix.T, np.eye(DIMENSION), atol=1e-4)


@pytest.mark.slow
def test_any_two_kinds_of_factor_trace_and_keep_their_dtype():
    def shaped(*shapes):
        return Embedding(*(shape and jax.ShapeDtypeStruct(shape, "float32") for shape in shapes))

    source, target = shaped((2500, 90), (2500, 1), (2500, 90, 2)), shaped((2, 70), None, (2, 70, 70))
    with jax.enable_x64():
        result = jax.eval_shape(jgalign.align, KEY, source, target)
    assert {leaf.dtype for leaf in jax.tree.leaves(result) if leaf.dtype.kind == "f"} == {np.dtype("float32")}
    assert not result.mapping.source.on_sphere


@pytest.mark.parametrize(
    ("rows", "spanned", "expected"), [(10, 16, 7), (16, 16, 1), (17, 16, 0), (100, 15, 0), (12, 4, 0)]
)
def test_few_points_leave_directions_open_but_a_subspace_does_not(rows, spanned, expected):
    x = normal(0, rows, spanned) @ TURN[:spanned]
    assert jgalign.prepare(x, x, padded=True).open_directions == expected


@pytest.mark.parametrize("floor", [0.0, 0.1])
def test_a_spherical_part_determines_no_direction(floor):
    # Four centred means and four covariances of rank 2 span 11 directions.
    low_rank = normal(1, 4, DIMENSION, 2)
    values, axes = np.linalg.eigh(np.float64(low_rank) @ low_rank.mT + floor * np.eye(DIMENSION))
    side = Embedding(normal(0, 4, DIMENSION), None, np.float32(axes * np.sqrt(np.abs(values))[:, None]))
    assert jgalign.prepare(side, side, ONLY_COVARIANCES, padded=True).open_directions == 5


def test_a_singular_covariance_has_a_factor():
    low_rank = Embedding(np.zeros((6, 4)), None, normal(0, 6, 4, 2))
    full = jax.jit(Embedding.from_covariance)(low_rank.mean, np.float32(covariances(low_rank)))
    np.testing.assert_allclose(covariances(full), covariances(low_rank), atol=1e-4)


def test_descriptions_and_shapes_agree_with_whole_matrices():
    sides = [Embedding(np.zeros((6, 4)), None, normal(seed, 6, 4, 2)) for seed in (0, 1)]
    first, second = (covariances(side) for side in sides)
    expected = pdist((first / np.sqrt(np.trace(first.T, axis1=0, axis2=1))[:, None, None]).reshape(6, -1))
    found = pdist(jax.jit(described)(sides[0].factor, np.ones(6, bool)))
    np.testing.assert_allclose(unit(found), unit(expected), rtol=1e-4)

    def correlation(x, y, turn):
        return (Shapes.of(x, np.ones(6, "f4")).cross(Shapes.of(y, np.ones(6, "f4")), turn) * turn).sum()

    turn = rotation(3, 4)
    shapes = [side / np.trace(side.T, axis1=0, axis2=1)[:, None, None] for side in (turn.T @ first @ turn, second)]
    x, y = (unit((side - side.mean(axis=0)).ravel()) for side in shapes)
    assert jax.jit(correlation)(sides[0].factor, sides[1].factor, turn) == pytest.approx(x @ y, abs=1e-5)


def test_the_geometry_and_its_start_need_factors():
    x = normal(0, 100, DIMENSION)
    with pytest.raises(ValueError, match="a factor on both sides"):
        jgalign.align(KEY, x, x, ONLY_COVARIANCES)
    with pytest.raises(ValueError, match="GAUSSIAN"):
        spectrum_start(KEY, jgalign.prepare(x, x, padded=True))
