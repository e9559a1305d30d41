import jax
import numpy as np
import pytest

from jgalign.bitext.batches import prepare
from jgalign.bitext.config import FAST_ALIGN, Config
from jgalign.bitext.decoding import link
from jgalign.bitext.encoded import with_encoder
from jgalign.bitext.linker import Linker
from jgalign.bitext.similarity import Pieces, matrix_from, similarities
from jgalign.bitext.spans import project_spans
from jgalign.bitext.text import Bitext
from jgalign.bitext.training import train
from tests.planted import normal, parallel, unit

PAIRS, LINKS = parallel(0)
MEANINGS = normal(0, 25, 32)


def encode(sentences, noise=0.3):
    """Each word has two pieces that lie near its meaning, and each language has a centre of its own."""
    found = []
    for words in sentences:
        rows = [ord(word[0]) - 97 if word.isascii() else (ord(word[0]) - 0x4E00) // 97 for word in words]
        states = np.repeat(MEANINGS[rows], 2, axis=0) + noise * normal(
            2 * sum(rows) + words[0].isascii(), 2 * len(rows), 32
        )
        found.append(Pieces(states + words[0].isascii(), np.arange(2 * len(rows)) // 2))
    return found


@pytest.mark.parametrize("seed", range(3))
def test_similarities_equal_plain_loops_and_ignore_padding(seed):
    x, y, a, b = normal(seed, 5, 8), normal(seed + 9, 4, 8), np.array([0, 0, 1, 2, 2]), np.array([0, 1, 1, 1])
    found = similarities(Pieces(np.r_[x, np.full((2, 8), np.nan, "f4")], np.r_[a, -1, -1]), Pieces(y, b))
    x, y = x - x.sum(0) / 6, y - y.sum(0) / 5
    expected = [
        [(unit(x[a == i]) @ unit(y[b == j]).T).max() + unit(x[a == i].sum(0)) @ unit(y[b == j].sum(0)) for j in (0, 1)]
        for i in range(3)
    ]
    np.testing.assert_allclose(found, np.pad(expected, ((0, 4), (0, 2))) / 2, atol=1e-5)


def test_the_metric_shrinks_what_translations_differ_in_once_it_has_seen_enough():
    rows = normal(0, 2000, 16) * np.r_[10, np.ones(15)].astype("f4")
    many, few = (np.diag(matrix_from(part)) for part in (rows, rows[:1]))
    assert many[0] < many[1:].min() / 3
    assert few.min() > 0.95


def test_an_encoder_links_a_single_pair_whatever_its_order():
    source, order = [chr(97 + k) * 2 for k in range(8)], [5, 2, 7, 0, 3, 6, 1, 4]
    text = Bitext.from_pairs([(source, [chr(0x4E00 + 97 * k) for k in order])])
    prepared = with_encoder(prepare(text, Config()), encode)[0]
    assert next(link(train(prepared, Config()), prepared).sentences()) == list(enumerate(np.argsort(order).tolist()))


def test_a_weak_encoder_is_scaled_up():
    prepared = prepare(Bitext.from_pairs(PAIRS), Config())
    weak, metric = with_encoder(prepared, lambda sentences: encode(sentences, 1.5))
    assert metric.scale > 1.3 > with_encoder(prepared, encode)[1].scale
    found = link(train(weak, Config()), weak).sentences()
    assert np.mean([each == links for each, links in zip(found, LINKS, strict=True)]) > 0.9


@pytest.mark.parametrize("config", [Config(), FAST_ALIGN])
def test_a_linker_repeats_the_training_run_pair_by_pair_and_compiles_nothing_after_its_warm_up(config, caplog):
    prepared = prepare(Bitext.from_pairs(PAIRS), config)
    trained = train(prepared, config)
    expected, linker = link(trained, prepared), Linker(trained)
    linker.warm_up(64)
    with jax.log_compiles():
        found = [each for pair in PAIRS for each in linker(*pair)]
        assert linker("never seen " * 30, "jamais vu " * 25) is not None
        assert linker("", "rien") == []
    assert "Compiling" not in caplog.text
    np.testing.assert_allclose(found, np.column_stack(expected[1:4]), atol=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_projected_spans_never_overlap_and_end_on_their_own_links(seed):
    links = np.random.default_rng(seed).integers(9, size=(10, 2)).tolist()
    spans = [(0, 2, "a"), (3, 6, "b"), (6, 8, "c")]
    found = project_spans(spans, links)
    words = [j for start, end, _ in found for j in range(start, end)]
    assert len(words) == len(set(words))
    for start, end, label in found:
        first, last, _ = next(span for span in spans if span[2] == label)
        assert {start, end - 1} <= {j for i, j in links if first <= i < last}
