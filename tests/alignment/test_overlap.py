"""Spaces that only partly correspond."""

import jax
import numpy as np
import pytest

import jgalign
from jgalign.alignment.copies import fitted_part
from jgalign.alignment.rules import Rule
from jgalign.alignment.state import Pairs
from tests.planted import clustered, copy_of, normal, recovered, rotation, topics, unit

KEY = jax.random.key(0)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("harm", ["cropped", "outliers", "one far point"])
def test_a_rigid_copy_is_found_whatever_it_lacks_or_adds(seed, harm):
    x = normal(seed, 500, 3)
    shared = np.argsort(x[:, 0] + x[:, 1])[: 375 if harm == "cropped" else 500]
    more = {"cropped": x[:0], "outliers": 4 * normal(9, 50, 3), "one far point": np.float32([[1e5, 0, 2e5]])}[harm]
    y, truth = copy_of(3 * np.r_[x[shared], more] + 7, seed, noise=0)
    mapping, status = jgalign.align(KEY, x, y)
    assert status.aligned
    assert np.asarray(jgalign.match(mapping, x, y).indices)[shared].tolist() == truth[: len(shared)].tolist()
    back = np.asarray(jgalign.match(jgalign.Mapping(*mapping[::-1]), y, x).indices)
    assert np.sum(back[truth[len(shared) :]] >= 0) <= 0.1 * len(more)


def test_other_samples_of_the_same_clusters_match_as_clusters():
    random = np.random.default_rng(0)
    labels = random.choice(5, (2, 300), p=[0.35, 0.25, 0.2, 0.12, 0.08])
    centres = np.float32([[3, 0, 0], [2, 2, 0], [-1, 3, 2], [0, -3, 1], [-3, 0, -1]])
    x, y = np.pad(centres, ((0, 0), (0, 13)))[labels] + 0.1 * normal(1, 2, 300, 16)
    mapping, status = jgalign.align(KEY, x, y @ rotation(0, 16))
    assert (status.verdict, Rule(int(status.rule))) == ("uncertain", Rule.CLUSTERS)
    assert jgalign.assess(KEY, mapping, x, y @ rotation(0, 16)).contrast == status.contrast
    nearest = (unit(mapping.map_source(x)) @ unit(mapping.map_target(y @ rotation(0, 16))).T).argmax(axis=1)
    assert np.mean(labels[1][nearest] == labels[0]) > 0.95


def test_the_part_that_a_map_fits_is_told_from_the_rest():
    x, other = clustered(0, 300, 16) + 3, clustered(1, 400, 16) - 3
    problem = jgalign.prepare(x, np.r_[x, other])
    assert fitted_part(jgalign.Mapping.from_matrix(np.eye(16)), problem, 1).tolist() == [True] * 300 + [False] * 400


@pytest.mark.slow
@pytest.mark.parametrize("mixed", [False, pytest.param(True, marks=pytest.mark.long)])
def test_like_spellings_start_a_search_that_fails_and_a_copied_part_is_left_out(mixed):
    x = topics(0, 600)
    y, truth = copy_of(x, noise=0.05)
    names = ["".join(chr(97 + i) for i in word) for word in np.random.default_rng(0).integers(26, size=(600, 9))]
    words = [names[row] + "o" if row % 4 == 0 else "" for row in truth.argsort()]
    if mixed:
        y, words = np.r_[y + 5 * y.mean(0), x[:500] - 5 * y.mean(0)], words + names[:500]
    config = jgalign.Config(max_starts=1, costly_starts=1, start_words=400)
    default = jgalign.default_starts(jgalign.prepare(x, y, config), words=True)
    starts = [start for start in default if start.pairs == Pairs.SPELLED]
    result = jgalign.align_words(KEY, x, y, (names, words), config, starts=starts)
    assert result.status.aligned
    assert result.target_mask.tolist() == [True] * 600 + [False] * 500 * mixed
    assert recovered(result.mapping, x, y[:600], truth) > 0.9


def test_words_change_nothing_on_an_easy_pair():
    x = clustered(1, 300, 16)
    y, words = copy_of(x)[0], (["a"] * 300, ["b"] * 300)
    jax.tree.map(
        np.testing.assert_array_equal, jgalign.align_words(KEY, x, y, words)[:2], tuple(jgalign.align(KEY, x, y))
    )
