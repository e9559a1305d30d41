import gzip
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


def test_quotes_that_are_tokens_stay_and_ids_must_agree():
    write("1", '" a "\t" b "\nc\t"il dit "" b """\n')
    assert [side.sentence(line) for line, side in enumerate(read_bitext("1"))] == [
        ['"', "a", '"'],
        ["il", "dit", '"', "b", '"'],
    ]
    write("1", "0\ta\n1\tb\n")
    write("2", "0\tx\n2\ty\n")
    with pytest.raises(ValueError, match="line 2: is sentence 2"):
        read_bitext("1", "2")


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
        ['"a b\u00a0c"\tx\t\nd\t"y z"\t\n'],
        ["7\ta b\u00a0c ||| x\n8\td ||| y z\n"],
        ["0\ta b\u00a0c\n1\td\n", "0\tx\n1\ty z\n"],
        ["<s snum=01> a b\u00a0c </s>\n<s snum=02> d </s>\n", '<seg id="1">x</seg>\n<seg id="2">y z</seg>\n'],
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
        ("a ||| " + "b " * 2049, "bad", "at most 2,048 tokens"),
        ("a\tb\t0-0\n", "bad", "3 columns; name the source's and the target's, as in --columns 1 2"),
        ("1\ta ||| b\n2\ta ||| b\na ||| b\n", "bad", "line 3: lacks the number"),
        ("我们走吧。 ||| let us go .\n", "bad", "not cut into words"),
        ("", "text --scores -", "standard output"),
        ("", "- -", "only once"),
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


def test_a_pair_that_is_too_long_gets_an_empty_line_and_is_counted(run):
    write("long", LINES[0], "a " * 2049 + "||| b\n", *LINES[1:])
    status, output, errors = run("links", "long", "--quiet")
    assert (status, output) == (0, "".join([EXPECTED[0], "\n", *EXPECTED[1:]]))
    assert "1 of 151 pairs have over 2,048 tokens on a side and get an empty line; the first is line 2" in errors


def test_copies_score_lowest_and_teach_nothing(run):
    write("copied", *LINES, *["aa please wait ||| aa please wait\n"] * 9)
    run("links", "text", "--lexicon", "clean.tsv")
    _, output, errors = run("links", "copied", "--lexicon", "words.tsv", "--scores", "scores")
    assert output == "".join([*EXPECTED, *["0-0 1-1 2-2\n"] * 9])
    assert "9 of 159 pairs are copies" in errors
    assert np.loadtxt("scores")[-1].tolist() == [-np.inf, -np.inf, 0]
    assert read_lexicon("words.tsv") == read_lexicon("clean.tsv")


def test_a_packed_model_loads_and_refuses_text_with_its_sides_swapped(run):
    first = run("links", "text", "--save", "m.npz.gz")[1]
    assert run("links", "text", "--load", "m.npz.gz")[1] == first
    status, _, errors = run("links", "text", "--load", "m.npz.gz", "--columns", 2, 1)
    assert (status, "sides are swapped" in errors) == (2, True)


@pytest.mark.parametrize(
    ("kind", "pair"),
    [
        ("bpe", "su@@ n moon ||| лу@@ на сол@@ нце"),
        ("wordpiece", "su ##n moon ||| лу ##на сол ##нце"),
        ("sentencepiece", "▁su n ▁moon ||| ▁лу на ▁сол нце"),
    ],
)
def test_gold_links_count_words_when_the_output_does(run, kind, pair):
    write("pieces", f"{pair}\n" * 2)
    write("gold", "0-1 1-0\n")
    command = "links", "pieces", "--subwords", kind, "--gold", "gold"
    assert run(*command)[:2] == (0, "0-1 1-0\n" * 2)
    write("gold", "2-0\n")
    assert "lies outside pair 1; positions count whole words" in run(*command)[2]
