import csv
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jgalign.io.errors import InputError
from jgalign.io.lexicon import known_pairs, read_lexicon, write_lexicon
from jgalign.io.lookup import finder

PAIRS = [("cat", "chat"), ("summer", "été"), ("cat", "matou")]


def read(tmp_path, text):
    (tmp_path / "pairs.txt").write_bytes(text.encode())
    return read_lexicon(tmp_path / "pairs.txt")


@pytest.mark.parametrize("line", ["{} {}\n", "{}\t{}\r\n", "{},{}\n", '"{}";"{}";\n', "{}, {}\n\n", "{}\t{}\t0.5\n"])
@pytest.mark.parametrize("heading", [False, True])
def test_columns_as_people_set_them(tmp_path, line, heading):
    pairs = [("Source", "Target")] * heading + PAIRS + PAIRS[:1]
    assert read(tmp_path, "\ufeff" + "".join(line.format(*pair) for pair in pairs)) == PAIRS


def test_a_heading_sets_the_order_of_the_columns(tmp_path):
    assert read(tmp_path, "target,source\nchat,cat\n") == [("cat", "chat")]


def test_phrases_need_a_tab_and_commas_in_words_do_not(tmp_path):
    assert read(tmp_path, "ice cream\tglace\n") == [("ice cream", "glace")]
    assert read(tmp_path, "1.5 1,5\n, ,\n; ;\n") == [("1.5", "1,5"), (",", ","), (";", ";")]
    with pytest.raises(InputError, match=r"line 2: .*put a tab"):
        read(tmp_path, "cat chat\nice cream glace\n")


@pytest.mark.parametrize(
    ("pairs", "message"),
    [([("chat", "cat")], "columns swapped"), ([("dog", "chien")], "none of its 1")],
)
def test_a_lexicon_that_misses_the_vocabulary_is_told_why(pairs, message):
    with pytest.raises(InputError, match=message):
        known_pairs(Path("pairs.txt"), pairs, finder(["cat"]), finder(["chat"]))


def test_letter_case_and_decomposed_accents_find_their_words():
    pairs = [("Summer", "E\u0301te\u0301"), ("US", "paris"), ("Us", "été")]
    source, target = finder(["summer", "US", "us"]), finder(["été", "Paris"])
    assert known_pairs(Path("pairs.txt"), pairs, source, target) == [(0, 0), (1, 1), (2, 0)]


@pytest.mark.parametrize(
    "text",
    [
        "English\tFrench\ncat\tchat\n",
        "source,target\ncat,chat\n\ufeffsource,target\ncat,chat\n",
        "# Exported: today\nsource\ttarget\ncat\tchat\n",
        "My words,,\nid,Target,Source,note\n7,chat,cat,a pet\n",
    ],
)
def test_headings_and_titles_are_no_pairs(tmp_path, text):
    assert read(tmp_path, text) == [("cat", "chat")]


@pytest.mark.parametrize("text", ["cat chat\nword translation\n", "it es\ncat chat\n", "a b\nsource target\nc d\n"])
def test_a_pair_that_looks_like_a_heading_is_kept_with_all_above_it(tmp_path, text):
    assert read(tmp_path, text) == [tuple(line.split()) for line in text.splitlines()]


@pytest.mark.parametrize("text", ["My words\na\tb\nc\td\n", "My words\na,b\nc,d\n", 'a,b\n",c\nd,e\nf",g\n'])
def test_a_title_or_a_stray_quote_that_would_make_a_false_pair_is_refused(tmp_path, text):
    with pytest.raises(InputError, match="expected two words"):
        read(tmp_path, text)


@pytest.mark.parametrize("name", ["out.tsv", "out.csv"])
@settings(max_examples=100)
@given(
    st.lists(st.tuples(*[st.text("a\"',;=+-@#|1", min_size=1, max_size=4)] * 2), min_size=1, max_size=4, unique=True)
)
def test_a_written_lexicon_reads_back_and_a_spreadsheet_runs_none_of_it(tmp_path_factory, name, pairs):
    path = tmp_path_factory.mktemp("lexicon") / name
    write_lexicon(path, [(*pair, 0.5) for pair in pairs])
    assert read_lexicon(path) == pairs
    with open(path, encoding="utf-8-sig", newline="") as file:
        rows = [tuple(row[:2]) for row in csv.reader(file, delimiter="\t" if name == "out.tsv" else ",")]
    assert rows == pairs if name == "out.tsv" else not any(cell[0] in "=+-@" for row in rows for cell in row)


def test_a_tab_in_a_file_of_commas_is_part_of_its_cell(tmp_path):
    assert read(tmp_path, "a\tb,c\nd,e\n") == [("a\tb", "c"), ("d", "e")]
