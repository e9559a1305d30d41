import numpy as np
import pytest

from jgalign.bitext.batches import prepare
from jgalign.bitext.config import Config
from jgalign.bitext.context import in_context, sentence_edges
from jgalign.bitext.decoding import link
from jgalign.bitext.encoded import with_encoder
from jgalign.bitext.similarity import Pieces
from jgalign.bitext.text import Bitext
from jgalign.bitext.training import train
from tests.planted import normal


def test_only_long_pairs_are_cut_and_only_after_whole_sentences():
    words = [
        "Mr",
        ".",
        "Li",
        "left",
        "?",
        "!",
        "»",
        "他",
        "走",
        "了",
        "。",
        "it",
        "is",
        "3.5",
        "▁.",
        "a",
        "b",
        "c",
        ".",
        "d",
    ]
    assert sentence_edges(words, words) == ([0, 20], [0, 20])
    assert sentence_edges(words, ["x"] * 70) == ([0, 20], [0, 70])
    assert sentence_edges(words, ["x"] * 60 + ["."] + ["x"] * 9) == ([0, 7, 11, 15, 20], [0, 61, 70])


def test_a_sentence_that_is_translated_as_two_keeps_its_similarities_with_both():
    source, target = np.repeat([0, 1], [8, 4]), np.repeat([0, 1, 0], 4)
    similarities = np.eye(12)[:, np.r_[:4, 8:12, 4:8]]
    lowered = in_context(similarities, [0, 8, 12], [0, 4, 8, 12]) < similarities
    np.testing.assert_array_equal(lowered, source[:, None] != target)


def test_unpunctuated_text_loses_similarity_only_far_from_its_translation():
    similarities = np.eye(300) + np.eye(300, k=200) * (np.arange(300) == 220)
    found = in_context(similarities, [0, 300], [0, 300])
    assert (found.diagonal().min(), found[20, 220] < 0.1) == (1, True)


@pytest.mark.parametrize("order", [range(12), [5, 0, 9, 3, 11, 1, 7, 2, 10, 4, 8, 6]])
def test_a_passage_that_repeats_its_words_is_linked_sentence_by_sentence(order):
    rng, meanings, longest = np.random.default_rng(0), normal(0, 26, 32), []

    def encode(sentences):
        longest.append(max(map(len, sentences)))
        rows = [[25 if word == "." else int(word[1:]) for word in words] for words in sentences]
        return [Pieces(meanings[each] + rng.normal(0, 0.3, (len(each), 32)), np.arange(len(each))) for each in rows]

    sentences = [rng.choice(25, 8, replace=False) for _ in order]
    source = [word for each in sentences for word in (*(f"s{n}" for n in each), ".")]
    target = [word for place in order for word in (*(f"t{n}" for n in rng.permutation(sentences[place])), ".")]
    prepared = with_encoder(prepare(Bitext.from_pairs([(source, target)]), Config()), encode)[0]
    links = next(link(train(prepared, Config()), prepared).sentences())
    right = sum(i // 9 == order[j // 9] and source[i][1:] == target[j][1:] for i, j in links)
    assert (longest, right) == ([9], len(source))
    assert right > 0.98 * len(links)
