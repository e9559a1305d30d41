import numpy as np
import pytest

from jgalign.io.errors import InputError
from jgalign.io.vectors import read_table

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
        CLEAN.replace(".", ","),
        '"V1"\t"V2"\t"V3"\n"the"\t1\t2\t3\n"été"\t4\t-5.5\t0.6\n',
        CLEAN.replace("\n", "\n "),
        'term\tV1\tV2\tV3\n"the"\t1\t2\t3\n"été"\t4\t-5,5\t0,6\t\n',
        ("word 0 1 2\n" + CLEAN[4:]).replace(" ", "\t"),
        "3 3\nthe 1 2 3\nthe 7 7 7\nété 4 -5.5 6e-1\n",
    ],
)
def test_files_as_saved_read_like_the_clean_one(tmp_path, content):
    table = read(tmp_path, content)
    assert table.words == ["the", "été"]
    np.testing.assert_allclose(table.vectors, [[1, 2, 3], [4, -5.5, 0.6]])


@pytest.mark.parametrize(
    "content",
    [
        "the,1.0,2,3\nété,4,-5.5,0.6\n",
        '"","V1","V2","V3"\n"the",1,2,3\n"été","4",-5.5,0.6\n,,,\n',
        "\ufeffword;0;1;2\r\nthe;1;2;3\r\nété;4;-5,5;0,6\r\n",
        ",word,0,1,2\n0,the,1,2,3\n1,été,4,-5.5,0.6\n",
        CLEAN,
    ],
)
def test_tables_as_spreadsheets_pandas_and_r_save_them(tmp_path, content):
    (tmp_path / "in.csv").write_bytes(content.encode())
    table = read_table(tmp_path / "in.csv")
    assert table.words == ["the", "été"]
    np.testing.assert_allclose(table.vectors, [[1, 2, 3], [4, -5.5, 0.6]])


@pytest.mark.parametrize("words", ["the\nété\n", "word\tcount\nthe\t9\nété\t2\n", "0\tthe\n1\tété"])
def test_a_table_of_numbers_alone_takes_a_word_list(tmp_path, words):
    (tmp_path / "in.tsv").write_text("0\t0\n1\t2.5\n")
    (tmp_path / "words.tsv").write_text(words, "utf-8")
    table = read_table(tmp_path / "in.tsv", words=tmp_path / "words.tsv")
    assert (table.words, table.vectors.tolist()) == (["the", "été"], [[0, 0], [1, 2.5]])


def test_a_first_word_that_could_be_a_heading_stays_when_blank_lines_follow(tmp_path):
    np.save(tmp_path / "in.npy", np.eye(2))
    (tmp_path / "in.words.txt").write_text("word\ncat\n\n")
    assert read_table(tmp_path / "in.npy").words == ["word", "cat"]


@pytest.mark.parametrize("word", ["", " ", "\ufeffthe", "new york", "a\u00a0b", "\u2028", "nan", "1.5", "#", '"'])
def test_odd_words_survive(tmp_path, word):
    assert read(tmp_path, CLEAN.replace("the", word)).words[0] == word


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("0.5 1 2\n0.25 3 4\n", "where each line's word should be"),
        ("99999999999 300\n", "line 1: .*limit"),
        (CLEAN.replace(" 3\né", "\né"), "line 2: expected 3 numbers"),
        (CLEAN.replace("2 3\né", "2 3 4\né"), "line 2: expected 3 numbers"),
        (CLEAN.replace("-5.5", "nan"), "line 3: .*not finite"),
        (CLEAN.replace("-5.5", "-5,500"), "line 3: '-5,500' is not a number"),
        (CLEAN.replace("1 2", "1,5 2"), "line 2: '1,5' is not a number"),
        ("0\t0\t0\n0.5\t1\t2\n", "--words FILE"),
        ("ort\t0\t1\ncat\t0.5\t1\n", "may be a heading"),
        ("d0\td1\td2\n0.5\t1\t0\n1.5\t2\t0\n", "--words FILE"),
        ("cat,0.5,1\n", "name it .csv"),
        (b"\x80\x04\x95 cat", "pickle.*save_word2vec_format"),
        (CLEAN.encode() + "中 1 2 3".encode()[1:], "line 4: not UTF-8 text; pass --unicode-errors replace"),
        ("9" + CLEAN, "line 1: the header promises 92"),
        (CLEAN.encode("latin-1"), "line 3: not UTF-8"),
        ("<html>\n<body>", "line 1: expected a header"),
    ],
)
def test_broken_files_name_the_line_and_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=f"in.vec.*{message}"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"words": np.array(["a", "b"], object)}, "plain arrays"),
        ({"vectors": np.ones((3, 2))}, "a row for each of 2 words"),
        ({"vectors": np.array([[1, 2], [1e300, 0]])}, "row 2, 'b', has a number"),
        ({"variances": np.array([1, 0])}, "row 2, 'b', has a variance that is not positive"),
    ],
)
def test_broken_archives_name_the_cause(tmp_path, change, message):
    np.savez(tmp_path / "in.npz", **{"words": ["a", "b"], "vectors": np.ones((2, 2)), **change})
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "in.npz")
