import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes
from scipy.special import softmax

import jgalign
from jgalign import Mapping
from jgalign.alignment import refinement
from jgalign.alignment.matchers import SOFTNESS
from jgalign.alignment.problem import Points
from jgalign.alignment.refinement import Moments
from jgalign.mapping import SpaceMap
from tests.planted import copy_of, normal, recovered, rotation, topics, unit

KEY = jax.random.key(0)


def points(vectors):
    return Points(jnp.asarray(vectors), jnp.ones(len(vectors), bool), SpaceMap.affine(jnp.eye(vectors.shape[1])))


@pytest.mark.parametrize("seed", range(3))
def test_soft_matches_equal_the_dense_plan(seed):
    x, y = unit(normal(seed, 30, 12)), unit(normal(seed + 9, 21, 12))
    rows, columns = normal(seed, 30).clip(0), normal(seed, 21) ** 2
    cosines = x.astype(float) @ y.T
    by_row, by_column = np.sort(cosines, axis=1)[:, -10:], np.sort(cosines, axis=0)[-10:]
    csls = 2 * cosines - by_row.mean(axis=1, keepdims=True) - by_column.mean(axis=0)
    there, back = np.where(cosines >= by_row[:, :1], csls, -np.inf), np.where(cosines >= by_column[0], csls, -np.inf)
    best, heat = (
        np.r_[there.max(axis=1), back.max(axis=0)],
        SOFTNESS * np.mean(2 - 2 * np.r_[by_row[:, -1], by_column[-1]]),
    )
    trust = np.maximum((best - best.mean()) / best.std() + 0.5, 0)
    trust /= 2 * trust.mean()
    dense = trust[:30, None] * softmax(there / heat, axis=1) + trust[30:] * softmax(back / heat, axis=0)
    dense *= np.outer(rows, columns)
    plan = jax.jit(refinement.soft_matches)(points(x), points(y)).scaled(jnp.array(rows), jnp.array(columns))
    np.testing.assert_allclose(plan.times(jnp.eye(21)), dense, atol=1e-4)
    np.testing.assert_allclose(np.concatenate(plan.masses()), np.r_[dense.sum(axis=1), dense.sum(axis=0)], atol=1e-4)


@pytest.mark.parametrize("ordered", [True, False])
def test_rare_words_weigh_less_only_where_rows_are_in_order(ordered):
    x = unit(normal(0, 2000, 12))
    sides = points(x), points(x if ordered else np.random.default_rng(0).permutation(x))
    weighted, plain = (
        jax.jit(matcher)(*sides).forward_weights[:, 0]
        for matcher in (refinement.frequency_matches, lambda *two: refinement.soft_matches(*two, doubt=1, boldness=0.5))
    )
    assert (weighted / plain)[0] / (weighted / plain)[-1] == pytest.approx(2 if ordered else 1, rel=0.01)


def test_a_similarity_fit_is_procrustes_with_a_shift_and_a_scale():
    x = normal(0, 50, 3) + 2
    y = 3 * x @ rotation(0, 3) + 0.3 * normal(1, 50, 3) - 1
    u, v = x - x.mean(0), y - y.mean(0)
    expected = u @ orthogonal_procrustes(u, v)[0] * np.linalg.norm(v) / np.linalg.norm(u) + y.mean(0)
    np.testing.assert_allclose(
        refinement.fit_similarity(Moments.of(x, y, jnp.ones(50))).to_target(x), expected, atol=1e-3
    )


def test_a_joint_fit_of_two_spaces_is_reweighting():
    x = normal(0, 200, 10)
    moments = Moments.of(x, np.column_stack([x + normal(1, 200, 10) / 3, normal(2, 200, 2)]), jnp.ones(200))
    (a, b), (c, d) = jax.jit(refinement.fit_jointly)(moments), jax.jit(refinement.fit_reweighted)(moments)
    np.testing.assert_allclose(a.matrix @ b.matrix.T, c.matrix @ d.matrix.T, atol=1e-3)


def test_a_step_takes_a_fit_and_a_split_of_ones_own_and_maps_each_half_by_the_other():
    x = normal(0, 60, 2)
    y = np.r_[x[:30] + np.float32([0.01, 0]), x[30:] + np.float32([0, 0.01])]

    def shift(moments):
        means, same = moments.means(), jnp.eye(2)
        return Mapping(SpaceMap.affine(same, means.source_sum - means.target_sum), SpaceMap.affine(same))

    raw = Mapping.from_matrix(np.eye(2))
    state = refinement.init(raw, jgalign.prepare(x, y), 60, raw)
    state, info = refinement.step(KEY, state, refinement.mutual_matches, shift, lambda *_: jnp.arange(60) < 30)
    np.testing.assert_allclose(state.mapped[0] - x, np.repeat([[0, 0.01], [0.01, 0]], 30, axis=0), atol=1e-4)
    np.testing.assert_allclose(info.mapping.to_target(x) - x, 0.005, atol=1e-4)


@pytest.mark.slow
def test_a_map_from_a_few_pairs_grows_into_the_planted_one():
    x = unit(topics(1) - topics(1).mean(0))
    y, truth = copy_of(x)
    first = Mapping.from_matrix(x[:8].T @ y[truth[:8]])
    assert recovered(first, x, y, truth) < 0.2
    state = refinement.init(first, jgalign.prepare(x, y), 600)
    for key in jax.random.split(KEY, 40):
        state, info = refinement.step(
            key, state, refinement.soft_matches, refinement.fit_rotation, refinement.split_regions
        )
    assert recovered(info.mapping, x, y, truth) > 0.95


@pytest.mark.slow
def test_a_thorough_refinement_takes_a_dictionary_and_gives_a_pure_rotation():
    x = topics(2)
    y, truth = copy_of(x)
    problem = jgalign.prepare(x, y, jgalign.Config(orthogonal=True), dictionary=np.c_[np.arange(600), truth])
    mapping = jgalign.refine(KEY, Mapping.from_matrix(np.eye(24)), problem, thorough=True)
    np.testing.assert_allclose(mapping.source.matrix, rotation(1, 24), atol=0.05)
