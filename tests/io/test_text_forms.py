"""Text as people have it gives the words and contexts of the clean text."""

import io
import json
import textwrap
import unicodedata

import numpy as np
import pytest

from jgalign.io import documents
from jgalign.io.bitext import read_bitext
from jgalign.io.corpus import read_corpus
from jgalign.io.errors import InputError
from jgalign.io.tokens import tokenise, word_spans
from jgalign.text.corpus import UNKNOWN

WORDS = ["le", "père", "va", "au", "café", "déjà", "fermé", "à", "midi", "toujours", "et", "personne"]
RANDOM = np.random.default_rng(0)
PARAGRAPHS = [" ".join(RANDOM.choice(WORDS, length)) for length in RANDOM.geometric(1 / 60, 100)]


def decomposed(text):
    return unicodedata.normalize("NFD", text)


@pytest.fixture
def contexts(tmp_path):
    """The stretches of words within which training finds contexts."""

    def contexts(text, raw=False, **options):
        (tmp_path / "text").write_bytes(text.encode())
        split = (lambda line: tokenise(line)[0]) if raw else None
        corpus = read_corpus(tmp_path / "text", io.BytesIO(), 1, 1000, split=split, **options)
        words = ([*corpus.words, "\n"][row] for row in corpus.read(0, corpus.length) if row != UNKNOWN)
        return [line.strip() for line in " ".join(words).splitlines()]

    return contexts


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("L\u2019homme jusqu'à l'URL dell'acqua", "L'=L\u2019 homme jusqu' à l' URL dell' acqua"),
        ("aujourd'hui O'Brien don't Bill's I'll м'ясо", "aujourd'hui O'Brien don't Bill 's I 'll м'ясо"),
        ("de\u0301ja\u0300 mai\u00adson \ufb01n", "déjà=de\u0301ja\u0300 maison=mai\u00adson fin=\ufb01n"),
        ("_très bien_ snake_case ___", "très bien snake_case"),
        ("\u202bהבית גדול\u202c \u00ad \u2067😀\u2069 x", "הבית גדול 😀 x"),
        ("«\u202fOui\u202f!\u00a0» a\u200bb", "« Oui ! » a b"),
        ("می\u200cروم \u200c", "می\u200cروم"),
    ],
)
def test_raw_words_have_one_spelling_and_their_place_in_the_text(text, expected):
    """`expected` has each word and, after an equals sign where it differs, the text at its offsets."""
    found = [(word, text[start:end]) for word, start, end in word_spans(text)]
    assert found == [(each.split("=")[0], each.split("=")[-1]) for each in expected.split(" ")]


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "\n".join(decomposed(line) if number % 2 else line for number, line in enumerate(PARAGRAPHS)),
        "\n".join(line.replace(" ", "\u00a0") if len(line) > 99 else line for line in PARAGRAPHS),
        "\n\n".join(textwrap.fill(line, 70) for line in PARAGRAPHS),
        "\n\n".join(textwrap.fill(line, 40) for line in PARAGRAPHS).replace("\n", "\r\n"),
        "\n".join(json.dumps({"id": 1, "text": line}) for line in [None, *PARAGRAPHS]),
        "\n".join(json.dumps({"text": textwrap.fill(line, 70)}) for line in PARAGRAPHS),
    ],
    ids=["decomposed", "no-break", "wrapped", "narrow-windows", "json", "wrapped-json"],
)
def test_each_form_gives_the_contexts_of_the_clean_text(contexts, text, raw):
    assert contexts(text, raw) == PARAGRAPHS


def test_wrapped_paragraphs_need_no_blank_lines(contexts):
    found = contexts("\n".join(textwrap.fill(line, 70) for line in PARAGRAPHS))
    assert all(any(paragraph in stretch for stretch in found) for paragraph in PARAGRAPHS)
    assert len(found) > len(PARAGRAPHS) / 2


@pytest.mark.parametrize(
    "lines",
    [
        [" ".join(RANDOM.choice(WORDS, length)) for length in RANDOM.integers(3, 20, 300)],
        [" ".join(RANDOM.choice(WORDS, 12)) for _ in range(300)],
        [f"{line} ." for line in textwrap.wrap(" ".join(PARAGRAPHS), 70)],
    ],
    ids=["sentences", "random-walks", "sentences-of-one-length"],
)
def test_lines_that_stand_alone_are_not_joined(contexts, lines):
    assert contexts("\n".join(lines)) == lines


def test_chinese_is_read_whole_when_wrapped_or_without_line_ends(contexts, monkeypatch):
    text = "今天天气很好，我们去公园散步。" * 30
    assert contexts(textwrap.fill(text, 34), raw=True) == contexts(text, raw=True)
    monkeypatch.setattr(documents, "READ_BYTES", 100)
    assert "".join(contexts(text, raw=True)).replace(" ", "") == text
    with pytest.raises(InputError, match="pass --raw"):
        contexts(text)


def test_prose_is_refused_and_abbreviations_and_entities_are_not(contexts):
    prose = 'The house is old. Prices, he said, rise; "the house," she said.'
    with pytest.raises(InputError, match=r"is prose.*--raw"):
        contexts(prose)
    assert contexts(prose, tokenised=True) == [prose]
    tokens = "Mr. and Mrs. X of the U.S. said &quot; 1,000 &quot; &amp; etc. ,/, !!"
    assert contexts(tokens) == [tokens]


def test_json_lines_name_their_field_and_their_faults(contexts, tmp_path):
    records = '{"id": 1, "body": "a b\\nc \\ud83d"}\n{"id": 2, "body": "d"}\n'
    assert contexts(records, text_field="body") == ["a b", "c", "d"]
    for text, field, message in (
        (records, None, "line 1: has no field 'text', but 'id', 'body'.*--text-field"),
        (records, "id", "has no string"),
        (records + '{"body": "cut', "body", "line 3: is not one JSON object"),
        (json.dumps([{"text": "a b"}], indent=1), None, "give JSON Lines"),
    ):
        with pytest.raises(InputError, match=message):
            contexts(text, text_field=field)
    (tmp_path / "side").write_text(records)
    with pytest.raises(InputError, match="is JSON Lines"):
        read_bitext(tmp_path / "side", tmp_path / "side")
