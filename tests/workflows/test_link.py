import json
from pathlib import Path

import numpy as np
import pytest

import jgalign
from jgalign.bitext.similarity import Pieces
from jgalign.io.lexicon import read_lexicon
from tests.planted import parallel

TOKENS, LINKS = parallel(0)
PAIRS = [(" ".join(source), " ".join(target)) for source, target in TOKENS]
UNUSUAL = [("", "x"), ("aa wait", "aa wait"), ("Please wait , aa", "please wait aa ."), ("a " * 2049, "b")]
AMBIGUOUS = [("Sun moon", "луна солнце")] * 2


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(pairs):
    Path("text").write_text("".join(f"{source} ||| {target}\n" for source, target in pairs), "utf-8")


def ends(links):
    return [[(i, j) for i, j, _ in pair] for pair in links]


def as_printed(links):
    return [json.dumps([[i, j, round(probability, 3)] for i, j, probability in pair]) for pair in links]


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ("", {}),
        ("--raw --threshold 0.9 --rounds 1", {"raw": True, "threshold": 0.9, "rounds": 1}),
        ("--format words --backoff 0", {"format": "words", "backoff": 0.0}),
    ],
)
def test_the_command_and_the_function_agree(run, arguments, options):
    write(PAIRS + UNUSUAL)
    _, output, _ = run("links", "text", "--json", "--scores", "scores", "--lexicon", "words", *arguments.split())
    links = jgalign.link(PAIRS + UNUSUAL, **options)
    assert as_printed(links) == output.splitlines()
    np.testing.assert_allclose(links.scores, np.loadtxt("scores"), atol=1e-4)
    assert [entry[:2] for entry in links.model.lexicon()] == read_lexicon("words")
    assert links.unusual == {"empty": (1, 150), "copies": (1, 151), "too_long": (1, 153)}


def test_every_form_of_the_text_gives_the_planted_links():
    write(PAIRS)
    sources, targets = zip(*PAIRS, strict=True)
    for text in ([PAIRS], [iter(TOKENS)], [sources, [f"{line}\n" for line in targets]], ["text"]):
        assert ends(jgalign.link(*text)) == list(map(list, LINKS))


def test_a_model_links_new_text_from_memory_or_from_its_file_and_in_parts():
    first, parts = jgalign.link(PAIRS, save="model.npz"), []
    again = jgalign.link(PAIRS[:3], load=first.model, posteriors_of=2)
    assert ends(again) == ends(first[:3])
    assert again.posteriors[1:] == tuple(map(list, TOKENS[2]))
    assert list(zip(*np.nonzero(again.posteriors.matrix > 0.4), strict=True)) == list(LINKS[2])
    assert jgalign.link(PAIRS[:3], load="model.npz", on_part=parts.append) == []
    assert [pair for part in parts for pair in part.pairs()] == again
    assert jgalign.link([], load=first.model) == []


@pytest.mark.parametrize(
    "prior",
    [
        {"dictionary": {"sun": "солнце", "moon": "луна"}},
        {"dictionary": [("sun", "солнце"), ("moon", "луна")]},
        {"gold": [[(0, 1), (1, 0)]]},
        {"vectors": ({"sun": [1, 0], "moon": [0, 1]}, {"солнце": [1, 0], "луна": [0, 1]})},
    ],
)
def test_a_prior_in_memory_settles_what_the_text_cannot(prior):
    assert ends(jgalign.link(AMBIGUOUS, **prior)) == [[(0, 1), (1, 0)]] * 2


def test_a_model_that_was_trained_with_a_function_as_its_encoder_asks_for_it():
    def encode(sentences):
        rows = [[ord(word[0]) % 32 for word in words] for words in sentences]
        return [Pieces(np.eye(32)[each], np.arange(len(each))) for each in rows]

    pairs = [("blue music", "musique bleue")]
    assert ends(jgalign.link(pairs, encoder=encode, save="model.npz")) == [[(0, 1), (1, 0)]]
    assert ends(jgalign.link(pairs, encoder=encode, load="model.npz")) == [[(0, 1), (1, 0)]]
    with pytest.raises(ValueError, match="pass that encoder again"):
        jgalign.link(pairs, load="model.npz")


@pytest.mark.parametrize(
    ("pairs", "options", "message"),
    [
        (["a ||| b"], {}, r"expected \(source, target\)"),
        ([("a", None)], {}, "expected a string or a list"),
        ([(["a"], ["b"])], {"raw": True}, "expected a string, but"),
        ([], {}, "holds no pair"),
        (PAIRS, {"mode": "best"}, "mode must be one of"),
        (PAIRS, {"threshold": float("nan")}, "threshold must be"),
        (PAIRS, {"rounds": 0}, "rounds must be"),
        (PAIRS, {"load": "model.npz", "rounds": 2}, "belongs to training"),
        (PAIRS, {"gold": [[(-1, 0)]]}, "lies outside pair 1"),
        (PAIRS, {"dictionary": ["ab"]}, "pairs of words"),
        (PAIRS, {"posteriors_of": 150}, "has no pair here"),
        (PAIRS, {"save": "."}, "is a folder"),
    ],
)
def test_bad_input_is_refused_before_any_training(pairs, options, message):
    stages = []
    with pytest.raises(ValueError, match=message):
        jgalign.link(pairs, progress=lambda stage, done, total: stages.append(stage), **options)
    assert not stages
