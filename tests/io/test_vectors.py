import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from jgalign.io.errors import InputError
from jgalign.io.vectors import Table, read_table, write_table

CLEAN = "2 3\nthe 1 2 3\nété 4 -5.5 6e-1\n"


def read(tmp_path, content):
    path = tmp_path / "in.vec"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \n\n"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "  "),
        CLEAN[4:].rstrip(),
        "3 3\nthe 1 2 3\nthe 7 7 7\nété 4 -5.5 6e-1\n",
    ],
)
def test_files_as_saved_read_like_the_clean_one(tmp_path, content):
    table = read(tmp_path, content)
    assert table.words == ["the", "été"]
    np.testing.assert_allclose(table.vectors, [[1, 2, 3], [4, -5.5, 0.6]])


@pytest.mark.parametrize("word", ["new york", "a\u00a0b", "\u2028", "nan", "1.5", "#", '"'])
def test_odd_words_survive(tmp_path, word):
    assert read(tmp_path, CLEAN.replace("the", word)).words[0] == word


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (CLEAN.replace(" 3\né", "\né"), "line 2: expected 3 numbers"),
        (CLEAN.replace("2 3\né", "2 3 4\né"), "line 2: expected 3 numbers"),
        (CLEAN.replace("-5.5", "nan"), "line 3: .*not finite"),
        (CLEAN.replace("-5.5", "-5,5"), "line 3: '-5,5' is not a number"),
        ("9" + CLEAN, "line 1: the header promises 92"),
        (CLEAN.encode("latin-1"), "line 3: not UTF-8"),
        ("<html>\n<body>", "line 1: expected a header"),
    ],
)
def test_broken_files_name_the_line_and_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=f"in.vec.*{message}"):
        read(tmp_path, content)


@given(
    arrays("f4", (3, 4), elements=st.floats(width=32, allow_nan=False, allow_infinity=False)),
    st.lists(
        st.text(st.characters(exclude_categories=["Cc", "Cs", "Zs"]), min_size=1), min_size=3, max_size=3, unique=True
    ),
    st.sampled_from(["out.vec", "out.npz"]),
)
def test_what_is_written_reads_back_exactly(tmp_path_factory, vectors, words, name):
    path = tmp_path_factory.mktemp("round") / name
    write_table(path, Table(words, vectors))
    table = read_table(path)
    assert table.words == words
    np.testing.assert_array_equal(table.vectors, vectors)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"words": np.array(["a", "b"], object)}, "plain arrays"),
        ({"vectors": np.ones((3, 2))}, "a row for each of 2 words"),
        ({"vectors": np.array([[1, 2], [1e300, 0]])}, "word 2, 'b', has a number"),
        ({"variances": np.array([1, 0])}, "word 2, 'b', has a variance that is not positive"),
    ],
)
def test_broken_archives_name_the_cause(tmp_path, change, message):
    np.savez(tmp_path / "in.npz", **{"words": ["a", "b"], "vectors": np.ones((2, 2)), **change})
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "in.npz")
