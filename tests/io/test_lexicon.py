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
    [([("chat", "cat")], "columns swapped"), ([("Cat", "Chat")], "lower case"), ([("dog", "chien")], "none of its 1")],
)
def test_a_lexicon_that_misses_the_vocabulary_is_told_why(pairs, message):
    with pytest.raises(InputError, match=message):
        known_pairs(Path("pairs.txt"), pairs, {"cat": 0}, {"chat": 0})
