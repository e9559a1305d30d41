import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax

import jgalign
from jgalign.alignment import driver, patient, search, supervision, verdict
from jgalign.alignment.components import Graph, describe, graduated_assignment, skewed_components
from jgalign.alignment.matching import TEMPERATURE, SoftMatching, soft_match
from jgalign.alignment.regions import grow
from tests.planted import copy_of, normal, recovered, rotation, unit

KEY = jax.random.key(0)
# Clouds of this many words count as large, and their cheap starts are crippled.
CONFIG = jgalign.Config(start_words=300, max_starts=2, costly_starts=3, rate=0.0, epsilon=100.0)


def topics(seed, count=600, dimension=24):
    """Rows that mix a few of many topics, some of them rare."""
    random = np.random.default_rng(seed)
    amounts = random.gamma(np.geomspace(0.05, 0.5, dimension), size=(count, dimension))
    return (amounts @ (np.eye(dimension) + 0.15 * random.normal(size=(dimension, dimension)))).astype("f4")


def test_skewed_components_unmix_independent_sources_with_their_signs():
    sources = np.random.default_rng(0).exponential(size=(3000, 5)).astype("f4") - 1
    found = skewed_components(KEY, sources @ rotation(0, 5), jnp.ones(3000))
    assert np.corrcoef(sources.T, found.T)[:5, 5:].max(axis=1).min() > 0.99


def test_graduated_assignment_finds_a_planted_order_from_relations_alone():
    scores, order = topics(0), np.random.default_rng(0).permutation(24)
    scores = (scores - scores.mean(0)) / scores.std(0)
    first, second = (
        Graph(describe(scores[:, rows], normal(1, 24, 9)[rows], np.full(600, 1 / 600)).relations, jnp.zeros((24, 1)))
        for rows in (order, np.arange(24))
    )
    assert graduated_assignment(first, second).argmax(axis=1).tolist() == order.tolist()


@pytest.mark.parametrize("seed", range(3))
def test_a_soft_matching_equals_the_dense_plan(seed):
    x, y = unit(normal(seed, 30, 12)), unit(normal(seed + 9, 21, 12))
    rows, columns = normal(seed, 30).clip(0), normal(seed, 21) ** 2
    cosines = x.astype(float) @ y.T
    by_row, by_column = np.sort(cosines, axis=1)[:, -10:], np.sort(cosines, axis=0)[-10:]
    csls = 2 * cosines - by_row.mean(axis=1, keepdims=True) - by_column.mean(axis=0)
    there, back = np.where(cosines >= by_row[:, :1], csls, -np.inf), np.where(cosines >= by_column[0], csls, -np.inf)
    best = np.r_[there.max(axis=1), back.max(axis=0)]
    trust = np.maximum(best - np.quantile(best, 0.25), 0) ** 2 + 1e-6
    trust /= 2 * trust.mean()
    plan = trust[:30, None] * softmax(there / TEMPERATURE, axis=1) + trust[30:] * softmax(back / TEMPERATURE, axis=0)
    plan *= np.outer(rows, columns)
    matching = soft_match(x, y, 0.25, 2).scaled(jnp.array(rows), jnp.array(columns))
    np.testing.assert_allclose(matching.times(jnp.eye(21)), plan, atol=1e-4)
    np.testing.assert_allclose(np.concatenate(matching.masses()), np.r_[plan.sum(axis=1), plan.sum(axis=0)], atol=1e-4)


@pytest.mark.parametrize(("scatter", "ratio"), [(1000, 3.0), (1e9, 1.0)])
def test_rare_words_weigh_less_only_where_rows_are_in_order(scatter, ratio):
    partners = jnp.argsort(np.arange(16_000) + scatter * normal(0, 16_000))[:, None]
    ones = jnp.ones((16_000, 1))
    weighted = patient.by_frequency(SoftMatching(partners, ones, partners, ones))
    weights = weighted.forward_weights[:, 0] * (partners[:, 0] + 2000.0) ** (0.5 * (ratio > 1))
    assert weights[0] / weights[-1] == pytest.approx(ratio, rel=0.1)


def test_a_map_from_a_few_pairs_grows_into_the_planted_one():
    x = unit(topics(1) - topics(1).mean(0))
    y, truth = copy_of(x)
    first = x[:8].T @ y[truth[:8]]
    assert np.mean((x @ first @ y.T).argmax(1) == truth) < 0.2
    left, _, right = np.linalg.svd(grow(KEY, jnp.array(x), jnp.array(y), first, 0 * first, 40))
    assert np.mean((x @ left @ right @ y.T).argmax(1) == truth) > 0.95


def test_costly_starts_align_shuffled_rows_where_cheap_ones_disagree():
    x = topics(5)
    y, truth = copy_of(x)
    mapping, status = jgalign.align(KEY, x, y, CONFIG)
    assert status.starts > CONFIG.max_starts
    assert status.aligned
    assert recovered(mapping, x, y, truth) > 0.95


@pytest.mark.parametrize("target", [topics(4), normal(4, 600, 24), np.ones((600, 24), "f4")])
def test_costly_starts_confirm_nothing_unrelated(target):
    status = jgalign.align(KEY, topics(3), target, CONFIG).status
    assert status.starts == 5
    assert status.code in (verdict.UNCERTAIN, verdict.FAILED)


def test_the_patient_refinement_takes_a_dictionary_and_gives_a_pure_rotation():
    x, config = topics(2), dataclasses.replace(CONFIG, orthogonal=True)
    y, truth = copy_of(x)
    pairs = np.c_[np.arange(600), truth]
    problem, state = driver._begin(KEY, *driver._checked(x, y, config, pairs))
    anchors = supervision.anchors(*problem)
    state = search.add(state, search.Start(anchors, jnp.array(0), anchors), problem, config)
    state = state._replace(evidence=state.evidence._replace(cheap_starts=jnp.array(0)))
    mapping = patient.refine(state, problem, config)
    np.testing.assert_allclose(mapping.source.matrix, rotation(1, 24), atol=0.05)


def test_known_pairs_lead_a_costly_start_but_do_not_bend_its_map():
    x = topics(2)
    y, truth = copy_of(x)
    pairs = np.c_[np.arange(40), np.r_[truth[:25], truth[100:115]]]
    problem, state = driver._begin(KEY, *driver._checked(x, y, CONFIG, pairs))
    state = search.add(state, search.propose_costly(KEY, state, problem, CONFIG), problem, CONFIG)
    mapped, partners = problem.source.points(np.arange(600)) @ state.rotations[0], problem.target.points(truth)
    left, _, right = np.linalg.svd(mapped.T @ partners)
    np.testing.assert_allclose(left @ right, np.eye(24), atol=0.01)
