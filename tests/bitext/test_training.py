import collections
import dataclasses
import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import digamma

from jgalign.bitext import model, shapes
from jgalign.bitext.batches import prepare
from jgalign.bitext.config import Config
from jgalign.bitext.decoding import link
from jgalign.bitext.symmetrise import symmetrise
from jgalign.bitext.text import Bitext
from jgalign.bitext.training import train
from jgalign.bitext.vector_prior import with_vectors
from tests.planted import normal, parallel

PAIRS, LINKS = parallel(0)
TEXT = Bitext.from_pairs(PAIRS)
PLAIN = Config(joint=False, backoff=0.0, spelling=0.0, first_rounds=0)


@pytest.mark.parametrize("name", model.POSITIONS)
def test_plain_em_never_lowers_the_likelihood(name):
    config = dataclasses.replace(PLAIN, model=name)
    _, table, parts, _ = prepare(TEXT, config)
    first = model.init(table, config)
    last, history = jax.lax.scan(lambda state, _: model.step(state, parts, table, config), first, length=12)
    assert (np.diff(history, axis=0) > -1e-2).all()
    assert (history[-1] > history[0] + 500).all()
    assert name == "ibm1" or not np.allclose(last.positions, first.positions)


@pytest.mark.parametrize("sparse", [False, True])
def test_ibm_1_equals_the_textbook_loop(sparse):
    chances = collections.defaultdict(lambda: 1.0)
    for _ in range(3):
        counts, totals = collections.Counter(), collections.Counter()
        for source, target in PAIRS:
            for f, e in itertools.product(target, [*source, None]):
                counts[e, f] += chances[e, f] / sum(chances[each, f] for each in [*source, None])
        for (e, _), count in counts.items():
            totals[e] += count + 0.01 * sparse
        chances = {
            (e, f): np.exp(digamma(count + 0.01) - digamma(totals[e])) if sparse else count / totals[e]
            for (e, f), count in counts.items()
        }
    config = dataclasses.replace(PLAIN, model="ibm1", rounds=3, sparse=sparse)
    trained = train(prepare(TEXT, config), config)
    pairs = zip(
        *(np.array(side.words)[part.words] for side, part in zip(TEXT, trained.table, strict=False)), strict=True
    )
    np.testing.assert_allclose(trained.state().translation[:, 0], [chances[pair] for pair in pairs], atol=1e-5)


def test_the_host_loop_gives_what_pure_steps_do_however_the_text_is_cut(monkeypatch):
    config = Config(first_rounds=0, rounds=2)
    _, table, parts, _ = prepare(TEXT, config)
    state = jax.lax.scan(lambda state, _: model.step(state, parts, table, config), model.init(table, config), length=2)[
        0
    ]
    monkeypatch.setattr(shapes, "SHAPE_CELLS", 500)
    monkeypatch.setattr(shapes, "BATCH_CELLS", (1000, 1000))
    cut = prepare(TEXT, config)
    assert len(cut.batches) > len({batch.cells.shape for batch in cut.batches}) > 1
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), train(cut, config).state(), state)


@given(st.lists(st.tuples(*[st.lists(st.sampled_from("abcdefg"), max_size=6)] * 2), min_size=1, max_size=9))
def test_batches_hold_each_pair_once_and_the_table_just_the_words_that_meet(pairs):
    text, table, parts, lines = jax.device_get(prepare(Bitext.from_pairs(pairs), Config(learn_copies=True)))
    named = [
        (text.source.words[i], text.target.words[j])
        for i, j in zip(table.source.words, table.target.words, strict=True)
    ]
    assert sorted(named) == sorted({pair for left, right in pairs for pair in itertools.product(left, right)})
    assert sorted(line for part in lines for line in part if line >= 0) == [
        k for k, pair in enumerate(pairs) if all(pair)
    ]
    for batch, part in zip(parts, lines, strict=True):
        for column, line in enumerate(part[part >= 0]):
            for (i, e), (j, f) in itertools.product(*map(enumerate, pairs[line])):
                assert named[batch.cells[j, i, column]] == (e, f)


def test_another_small_text_compiles_nothing(caplog):
    for seed, count in ((1, 150), (2, 97)):
        caplog.clear()
        with jax.log_compiles():
            prepared = prepare(Bitext.from_pairs(parallel(seed, count)[0]), Config())
            link(train(prepared, Config()), prepared)
    assert "Compiling" not in caplog.text


def test_a_lopsided_pair_is_not_padded_to_a_square():
    source, target = np.array([1024, 5, *[20] * 99]), np.array([5, 1024, *[22] * 99])
    assert {(rows, columns) for _, rows, columns in shapes.groups(source, target)} == {(1024, 64), (64, 1024), (64, 64)}


def test_planted_links_and_words_are_found():
    prepared = prepare(TEXT, Config())
    trained = train(prepared, Config())
    for mode in ("posterior", "forward", "reverse", "grow-diag-final-and"):
        assert list(link(trained, prepared, mode).sentences()) == LINKS
    truth = {(source[i], target[j]) for (source, target), links in zip(PAIRS, LINKS, strict=True) for i, j in links}
    assert {entry[:2] for entry in trained.lexicon()} == truth


def test_new_text_is_linked_by_prefix_and_spelling():
    trained = train(prepare(TEXT, Config(prefix=2)), Config(prefix=2))
    (source, target), links = PAIRS[0], LINKS[0]
    new = [([word + "s" for word in source], target), (["aa", "paris", "berlin"], ["一", "berlino", "pariso"])]
    prepared = prepare(Bitext.from_pairs(new), Config(prefix=2))
    assert list(link(trained, prepared).sentences()) == [links, [(0, 0), (1, 2), (2, 1)]]


def test_vectors_link_words_that_the_text_cannot():
    source, target, vectors = (
        [chr(97 + k) for k in range(12)],
        [chr(0x4E00 + 97 * k) for k in range(12)],
        normal(0, 12, 50),
    )
    prepared = prepare(Bitext.from_pairs([(source, target)]), Config())
    prepared = prepared._replace(table=with_vectors(prepared.table, vectors, vectors[np.arange(12) ^ 1]))
    assert next(link(train(prepared, Config()), prepared).sentences()) == [(k, k ^ 1) for k in range(12)]


def test_each_heuristic_on_a_worked_example():
    both = {(0, 0), (1, 1)}
    forward, reverse = both | {(1, 2), (0, 1), (5, 5), (0, 7)}, both | {(2, 3), (5, 8)}
    grown = both | {(1, 2), (2, 3)}
    expected = {
        "intersection": both,
        "union": forward | reverse,
        "grow-diag": grown,
        "grow-diag-final": grown | {(0, 7), (5, 5), (5, 8)},
        "grow-diag-final-and": grown | {(5, 5)},
    }
    assert {name: set(symmetrise(forward, reverse, name)) for name in expected} == expected


def test_settings_at_their_bounds_give_finite_scores():
    config = dataclasses.replace(PLAIN, sparse=True, concentration=0.0, null_rate=0.0, rounds=8)
    prepared = prepare(TEXT, config)
    assert np.isfinite(link(train(prepared, config), prepared).scores).all()
