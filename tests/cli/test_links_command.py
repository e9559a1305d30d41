import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from jgalign.io.bitext import read_bitext
from jgalign.io.lexicon import read_lexicon
from tests.planted import parallel

PAIRS, LINKS = parallel(0)
LINES = [f"{' '.join(source)} ||| {' '.join(target)}\n" for source, target in PAIRS]
EXPECTED = [" ".join(f"{i}-{j}" for i, j in links) + "\n" for links in LINKS]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("text", *LINES)


def write(name, *lines):
    Path(name).write_bytes("".join(lines).encode())


def test_empty_sides_shift_nothing(run):
    write("holes", " ||| x\n", *LINES[:5], "aa |||\n", "\n", *LINES[5:])
    status, output, errors = run("links", "holes", "--quiet", "--scores", "scores")
    assert (status, output) == (0, "".join(["\n", *EXPECTED[:5], "\n", "\n", *EXPECTED[5:]]))
    assert "3 of 153 pairs" in errors
    scores = np.loadtxt("scores")
    assert (scores[0].tolist(), scores[1, 2], len(scores)) == ([-np.inf, -np.inf, 0], 1, 153)


@pytest.mark.parametrize("preset", ["default", "fast_align"])
def test_a_saved_model_repeats_its_run(run, preset):
    first = run("links", "text", "--preset", preset, "--probabilities", "--save", "m.npz", "--lexicon", "words.tsv")
    assert run("links", "text", "--load", "m.npz", "--probabilities")[:2] == first[:2]
    assert ("aa", "一") in read_lexicon("words.tsv")


def test_scores_tell_a_wrong_translation_and_unknown_words_do_no_harm(run):
    run("links", "text", "--save", "m.npz")
    write("new", LINES[0], f"{' '.join(PAIRS[0][0])} ||| {' '.join(PAIRS[1][1])}\n", "never seen ||| jamais vu\n")
    assert run("links", "new", "--load", "m.npz", "--scores", "scores", "--out", "out.gz")[:2] == (0, "")
    assert gzip.decompress(Path("out.gz").read_bytes()).decode().startswith(EXPECTED[0])
    scores = np.loadtxt("scores")
    assert np.isfinite(scores).all()
    assert (scores[0, :2] > scores[1, :2] + 1).all()


@pytest.mark.parametrize(
    "contents",
    [
        ["\ufeffa  b\u00a0c ||| x\r\nd\t|||\ty z"],
        ["a b\u00a0c|||x\rd|||y z\r"],
        ["a b\u00a0c\tx\nd\ty z\n"],
        ["a\rb\u00a0c\nd\n", "\ufeffx \r\ny z\r\n\r\n"],
    ],
)
def test_files_as_saved_read_like_the_clean_one(contents):
    for name, content in zip("12", contents, strict=False):
        write(name, content)
    source, target = read_bitext(*"12"[: len(contents)])
    assert (source.words, source.lengths.tolist()) == (["a", "b\u00a0c", "d"], [2, 1])
    assert (target.words, target.lengths.tolist()) == (["x", "y", "z"], [1, 2])


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("a ||| b\nc d\n", "bad", "bad, line 2: has no '|||'"),
        ("a ||| ||| b\n", "bad", "bad, line 1: has more than one"),
        ("a\nb\n", "bad text", "text, line 3: has no partner"),
        ("a\n" + "b " * 2049, "text bad", "bad, line 2: a sentence has 2,049 tokens"),
        ("", "bad", "holds no pair"),
        ("", "text --out bad", "already exists"),
        ("", "text --out a --save a", "same name"),
        ("", "text --load bad", "not a readable"),
        ("", "text --load bad --rounds 2", "cannot go with --load"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(run, tmp_path, content, arguments, message):
    write("bad", content)
    status, output, errors = run("links", *arguments.split(), "--lexicon", "words")
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors
    assert {path.name for path in tmp_path.iterdir()} == {"text", "bad"}


def test_evaluate_counts_sure_and_possible_links(run):
    write("gold", "0-0 1?1 2-2\n\n0-1\n\n")
    write("found", "9-9\n0-0 1-1:0.5 3-3\n4-4\n0-1\n7-7\n")
    scores = json.loads(run("evaluate", "found", "--gold", "gold", "--skip", 1, "--json")[1])
    assert scores == {"sentences": 3, "aer": 37.5, "precision": 60, "recall": pytest.approx(66.6667)}
    assert "only 2 of the 3" in run("evaluate", "found", "--gold", "gold", "--skip", 3)[2]
