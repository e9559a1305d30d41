"""Raw text, encoders, priors, subwords, the service, and links from elsewhere."""

import io
import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from jgalign.bitext.linker import Linker
from jgalign.io import passages
from jgalign.io.bitext import read_bitext
from jgalign.io.link_model import read_link_model
from tests.cli.test_links_command import EXPECTED, LINES, PAIRS, files, write  # noqa: F401

SMALLEST = "sentence-transformers/all-MiniLM-L6-v2"


def test_raw_text_gives_the_characters_of_each_word(run):
    pairs = [(f"😀 {' '.join(source)}.", f"{'，'.join(target)}。") for source, target in PAIRS]
    write("raw", " ||| x\n", *(f"{left}  |||  {right}\n" for left, right in pairs))
    lines = run("links", "raw", "--raw", "--json")[1].splitlines()
    found = {(pairs[0][0][slice(*a)], pairs[0][1][slice(*b)]) for a, b, _ in json.loads(lines[1])}
    words = {(word, chr(0x4E00 + 97 * (ord(word[0]) - 97))) for word in PAIRS[0][0]}
    assert (lines[0], words <= found) == ("[]", True)
    first = json.loads(lines[1])[0]
    assert run("links", "raw", "--raw")[1].split()[0] == "{},{}-{},{}".format(*first[0], *first[1])
    assert set(run("links", "text", "--format", "words")[1].splitlines()[0].split()) == set(map("<sep>".join, words))


def test_raw_spellings_are_one_word_and_keep_their_offsets(run):
    write("raw", "l'été ||| l'été\n", "l\u2019e\u0301te\u0301 ||| \u202bl'é\u00adté\n")
    assert run("links", "raw", "--raw", "--format", "words")[1] == "l'<sep>l' été<sep>été\n" * 2
    assert run("links", "raw", "--raw")[1] == "0,2-0,2 2,5-2,5\n0,2-1,3 2,7-3,7\n"


def test_prose_needs_raw_or_tokenised(run):
    write("prose", "Well, he said, it rains. ||| Bon, dit-il, il pleut.\n")
    status, _, errors = run("links", "prose")
    assert (status, "pass --raw" in errors, run("links", "prose", "--tokenised")[0]) == (2, True, 0)


def test_a_model_knows_its_words_in_other_spellings_and_inside_elisions(run):
    """Earlier releases saved raw words as they were written."""
    write("two", "l\u2019homme e\u0301te\u0301 ||| лето мужчина\n" * 2)
    write("gold", "0-1 1-0\n")
    run("links", "two", "--gold", "gold", "--save", "m.npz")
    linker = Linker(read_link_model("m.npz"))
    for source in ("l'homme été", "homme été", "l\u02bchomme \u200eété"):
        assert [link[:2] for link in linker(source, "лето мужчина")] == [(0, 1), (1, 0)]


@pytest.mark.parametrize(("encoding", "bad"), [("utf-8", b"caf\xe9"), ("gbk", b"\xff"), ("utf-8", b"so, so, so, so")])
def test_the_service_outlives_a_bad_byte_and_a_line_of_prose(run, monkeypatch, encoding, bad):
    run("links", "text", "--save", "m.npz")
    monkeypatch.setattr(Linker, "warm_up", lambda _: None)
    requests = LINES[0].encode(encoding) + bad + b" ||| x\n" + LINES[1].encode(encoding)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(requests))))
    status, output, errors = run("links", "-", "--load", "m.npz", "--encoding", encoding)
    assert (status, output, "line 2: " in errors) == (2, f"{EXPECTED[0]}\n{EXPECTED[1]}", True)


@pytest.mark.parametrize(
    ("kind", "pieces"), [("bpe", "{0}@@ {0}"), ("sentencepiece", "▁{0} {0}"), ("wordpiece", "{0} ##{0}")]
)
def test_links_between_subwords_merge_into_those_between_words(run, kind, pieces):
    write("pieces", *(" ||| ".join(" ".join(map(pieces.format, side)) for side in pair) + "\n" for pair in PAIRS))
    assert run("links", "pieces", "--subwords", kind)[1] == "".join(EXPECTED)


def test_a_dictionary_or_gold_links_settle_what_the_text_cannot(run):
    write("two", "Sun moon ||| луна солнце\n" * 2)
    write("pairs", "sun солнце\nmoon луна\n")
    write("gold", "0-1 1-0\n")
    assert run("links", "two")[1] == "0-0 1-1\n" * 2
    assert (
        run("links", "two", "--dictionary", "pairs")[1] == run("links", "two", "--gold", "gold")[1] == "0-1 1-0\n" * 2
    )
    write("gold", "1-2 2-1\n")
    assert "lies outside pair 1" in run("links", "two", "--gold", "gold")[2]


def test_a_copy_scores_lowest_whatever_its_case_and_punctuation(run):
    write("noisy", *LINES[1:], "Please wait , aa ||| please wait aa .\n")
    run("links", "noisy", "--scores", "scores")
    assert np.isinf(np.loadtxt("scores")[:, 0]).nonzero()[0].tolist() == [149]


def test_a_file_streams_through_a_model_in_parts(run, monkeypatch):
    first = run("links", "text", "--save", "m.npz", "--scores", "first")[1]
    monkeypatch.setattr(passages, "PART_PAIRS", 40)
    assert run("links", "text", "--load", "m.npz", "--scores", "again", "--draw", "a.svg", "--line", 99)[1] == first
    np.testing.assert_allclose(np.loadtxt("again"), np.loadtxt("first"), atol=2e-4)
    assert Path("a.svg").exists()
    write("bad", *LINES, "no bars\n")
    assert run("links", "bad", "--load", "m.npz")[:2] == (2, "")


@pytest.mark.slow
def test_a_pipe_is_answered_line_by_line_and_outlives_a_bad_line(run):
    run("links", "text", "--save", "m.npz")
    command, pipes = [sys.executable, "-m", "jgalign", "links", "-", "--load", "m.npz"], [subprocess.PIPE] * 3
    with subprocess.Popen(command, 1, None, *pipes, encoding="utf-8") as process:
        for line, answer in ((LINES[0], EXPECTED[0]), ("no bars\n", "\n"), ("\n", "\n"), (LINES[1], EXPECTED[1])):
            process.stdin.write(line)
            assert process.stdout.readline() == answer
        assert "line 2: has no '|||'" in process.communicate()[1]
    assert process.returncode == 2


@pytest.mark.slow
def test_a_real_encoder_links_words_of_like_meaning_and_is_saved_with_the_model(run):
    write("one", "the physician bought a big automobile ||| a large car was purchased by the doctor\n")
    output = run("links", "one", "--encoder", SMALLEST, "--format", "words", "--save", "m.npz")[1]
    assert {"physician<sep>doctor", "automobile<sep>car", "big<sep>large"} <= set(output.split())
    assert run("links", "one", "--load", "m.npz", "--format", "words")[1] == output


def test_two_files_of_links_are_symmetrised(run):
    write("a", "0-0 1-1 4-3\n\n0-1 2-4 3-7 5-6 8-9\n")
    write("b", "0-0\n\n0-1 2-4 3-7 5-6 8-9\n\n")
    write("c", "0-0\n\n1-0 4-2 7-3 6-5 9-8\n")
    expected = "0-0 1-1\n\n0-1 2-4 3-7 5-6 8-9\n"
    assert run("symmetrise", "a", "b", "--mode", "grow-diag")[:2] == (0, expected)
    assert "pass --swap" in run("symmetrise", "a", "c")[2]
    assert run("symmetrise", "a", "c", "--swap", "--mode", "grow-diag")[1] == expected
    write("c", "0-0\n")
    assert "has 1 lines" in run("symmetrise", "a", "c")[2]


@pytest.mark.parametrize(
    ("kind", "pair"),
    [
        ("bpe", "Su@@ n moon ||| лу@@ на сол@@ нце"),
        ("wordpiece", "Su ##n moon ||| лу ##на сол ##нце"),
        ("sentencepiece", "▁Su n ▁moon ||| ▁лу на ▁сол нце"),
    ],
)
def test_a_dictionary_names_whole_words_among_subwords(run, kind, pair):
    write("pieces", f"{pair}\n" * 2)
    write("pairs", "sun солнце\nmoon луна\n")
    command = "links", "pieces", "--subwords", kind, "--dictionary", "pairs"
    assert run(*command)[:2] == (0, "0-1 1-0\n" * 2)
    write("pairs", "солнце sun\nлуна moon\n")
    assert "columns swapped" in run(*command)[2]


@pytest.mark.parametrize("option", ["--out", "--scores", "--lexicon"])
@pytest.mark.parametrize("name", ["out.parquet", "out.xlsx", "out.NPZ", "out.jsonl.gz"])
def test_a_text_output_refuses_the_name_of_another_format_before_reading(run, option, name):
    write("bad", "no separator\n")
    status, _, errors = run("links", "bad", option, name)
    assert (status, "this output is text" in errors, Path(name).exists()) == (2, True, False)


def test_json_links_may_have_a_json_name(run):
    assert run("links", "text", "--json", "--out", "out.jsonl")[0] == 0
    assert len(list(map(json.loads, Path("out.jsonl").read_text().splitlines()))) == len(PAIRS)


def test_a_linker_refuses_other_weights_of_the_same_width():
    trained = read_link_model(Path(__file__).parents[1] / "stored/links-2-encoder.npz")
    states = np.ones((1, len(trained.encoder.metric.matrix)), np.float32)
    trained = trained._replace(encoder=trained.encoder._replace(probe=(["a"], states)))
    Linker(trained, lambda _: [SimpleNamespace(states=states)])
    with pytest.raises(ValueError, match="trained with"):
        Linker(trained, lambda _: [SimpleNamespace(states=-states)])


@pytest.mark.parametrize("mark", ",;")
def test_csv_text_of_three_columns_has_its_separator_found(mark):
    write("three.csv", f"1{mark}a b{mark}x\n2{mark}c{mark}y z\n")
    assert [side.words for side in read_bitext("three.csv", columns=(1, 2))] == [["a", "b", "c"], ["x", "y", "z"]]
