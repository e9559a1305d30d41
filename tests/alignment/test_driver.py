"""The options that all ways into the driver share."""

import dataclasses

import jax
import numpy as np
import pytest

import jgalign
from jgalign.alignment.refinement import fit_rotation, mutual_matches
from jgalign.alignment.starts import dictionary_start
from jgalign.alignment.state import Pairs
from jgalign.io.mapping import read_mapping
from jgalign.io.vectors import Table, write_table
from tests.planted import clustered, copy_of, normal, recovered, rotation

KEY = jax.random.key(0)
X = clustered(1, 300, 16)
Y, TRUTH = copy_of(X)
NAMES = ["".join(chr(97 + letter) for letter in word) for word in np.random.default_rng(0).integers(26, size=(300, 9))]
WORDS = NAMES, [NAMES[row] + "o" for row in TRUTH.argsort()]


def test_the_default_list_of_starts_can_be_passed_and_gives_the_default_result():
    starts = jgalign.default_starts(jgalign.prepare(X, Y))
    result, curves = jgalign.align(KEY, X, Y, starts=starts, return_curves=True)
    jax.tree.map(np.testing.assert_array_equal, result, jgalign.align(KEY, X, Y))
    assert (len(curves.made), curves.made.sum()) == (len(starts), result.status.starts)
    assert curves.contrast.max() > 0.9


def test_a_swapped_matcher_and_fit_make_the_map():
    def spoiled(moments):
        source, target = fit_rotation(moments)
        return jgalign.Mapping(source.then(rotation(0, 16)), target)

    problem, right = (
        jgalign.prepare(X, Y, jgalign.Config(geometry=jgalign.SPHERE._replace(matcher=mutual_matches, fit=spoiled))),
        jgalign.Mapping.from_matrix(rotation(1, 16)),
    )
    assert recovered(jgalign.refine(KEY, right, problem), X, Y, TRUTH) < 0.1


@pytest.mark.slow
def test_the_euclidean_geometry_tells_apart_rows_of_one_direction():
    x = np.r_[X[:150], 2 * X[:150]]
    y, truth = copy_of(x + 3, noise=0.01)
    mapping, status = jgalign.align(KEY, x, y, jgalign.Config(geometry=jgalign.EUCLIDEAN))
    assert status.aligned
    assert recovered(mapping, x, y, truth) == 1
    np.testing.assert_allclose(mapping.to_target(x), y[truth], atol=0.1)


@pytest.mark.slow
@pytest.mark.usefixtures("quick_compiling")
def test_a_sweep_takes_a_start_from_spelling_and_masks():
    x = normal(5, 300, 16)
    y, start = copy_of(x, noise=0.5)[0], jgalign.Start(dictionary_start, pairs=Pairs.SPELLED)
    options = {"starts": [start], "words": WORDS, "source_mask": np.arange(300) < 290}
    results = jgalign.sweep(jax.random.split(KEY, 2), x, y, **options)
    assert results.status.aligned.all()
    assert results.status.words.tolist() == [290, 290]
    assert recovered(jax.tree.map(lambda leaf: leaf[1], results.mapping), x, y, TRUTH) > 0.9


def test_every_default_start_traces_with_words_under_vmap():
    config = jgalign.Config(start_words=200)
    results = jax.eval_shape(jax.vmap(lambda key: jgalign.align_words(key, X, Y, WORDS, config)), KEY[None])
    assert results.target_mask.shape == (1, 300)


def test_a_start_from_spelling_needs_words():
    start = dataclasses.replace(jgalign.Start(dictionary_start), pairs=Pairs.SPELLED)
    with pytest.raises(ValueError, match="there are no words"):
        jgalign.align(KEY, X, Y, starts=[start])


def test_the_commands_give_what_the_functions_give(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table("a.npz", Table(WORDS[0], X))
    write_table("b.npz", Table(WORDS[1], Y))
    (tmp_path / "pairs.txt").write_text("".join(f"{name} {name}o\n" for name in NAMES[:100]))
    assert run("align", "a.npz", "b.npz", "--out", "aligned")[0] == 0
    assert run("fit", "a.npz", "b.npz", "--dictionary", "pairs.txt", "--out", "fitted")[0] == 0
    expected = {
        "aligned": jgalign.align(KEY, X, Y, words=WORDS).mapping,
        "fitted": jgalign.fit_dictionary(X, Y, np.c_[:100, TRUTH[:100]]).mapping,
    }
    for folder, mapping in expected.items():
        jax.tree.map(np.testing.assert_array_equal, read_mapping(tmp_path / folder / "mapping.npz"), mapping)
