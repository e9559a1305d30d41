from pathlib import Path

import pytest

from jgalign.io.errors import InputError
from jgalign.io.lexicon import known_pairs, read_lexicon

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
        known_pairs(Path("pairs.txt"), pairs, {"cat": 0}, {"chat": 0})


def test_letter_case_and_decomposed_accents_find_their_words():
    pairs = [("Summer", "E\u0301te\u0301"), ("US", "paris"), ("Us", "été")]
    source, target = {"summer": 0, "US": 1, "us": 2}, {"été": 0, "Paris": 1}
    assert known_pairs(Path("pairs.txt"), pairs, source, target) == [(0, 0), (1, 1), (2, 0)]


@pytest.mark.parametrize(
    "text",
    [
        "English\tFrench\ncat\tchat\n",
        "# Exported: today\nsource\ttarget\ncat\tchat\n",
        "My words,,\nid,Target,Source,note\n7,chat,cat,a pet\n",
    ],
)
def test_headings_and_titles_are_no_pairs(tmp_path, text):
    assert read(tmp_path, text) == [("cat", "chat")]


def test_a_tab_in_a_file_of_commas_is_part_of_its_cell(tmp_path):
    assert read(tmp_path, "a\tb,c\nd,e\n") == [("a\tb", "c"), ("d", "e")]
