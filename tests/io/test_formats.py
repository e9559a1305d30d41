"""What holds for every format of vectors."""

import io
import re
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from gensim.models import KeyedVectors
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from jgalign.io.errors import InputError
from jgalign.io.vectors import Table, read_table, write_table
from tests.planted import normal

FORMATS = (".vec", ".tsv", ".csv", ".bin", ".npz", ".npy", ".safetensors", ".parquet", ".arrow", ".jsonl")
every_format = pytest.mark.parametrize("suffix", FORMATS)
packings = st.sampled_from(["", "", "", ".gz", ".bz2", ".xz", ".zst", ".zip"])
TABLE = Table(["the", "été", "1\u00a0000", "\u2028", "nan"], normal(0, 5, 4))


@every_format
@settings(max_examples=60)
@given(
    arrays("f4", (3, 4), elements=st.floats(width=32, allow_nan=False, allow_infinity=False)),
    st.lists(
        st.text(max_size=4)
        | st.sampled_from(["a b", " a", "a\0", "\ufeffa", "\x85", "1", '"', '"a"', "=1", "'=1", "a,b", "word"]),
        min_size=3,
        max_size=3,
        unique=True,
    ),
    packings,
)
def test_any_words_come_back_exactly_or_are_refused_before_writing(tmp_path_factory, suffix, vectors, words, packing):
    path = tmp_path_factory.mktemp("round") / f"out{suffix}{packing}"
    try:
        write_table(path, Table(words, vectors))
    except InputError:
        assert suffix not in FORMATS[6:]
        assert any(re.search("[ \t\r\n\0\ufeff]", word) for word in words)
        assert not any(path.parent.iterdir())
        return
    table = read_table(path)
    assert table.words == words
    np.testing.assert_array_equal(table.vectors, vectors)
    assert read_table(path, max_words=2).words == words[:2]


@every_format
@settings(max_examples=150)
@given(packings, st.floats(0, 1), st.binary(max_size=3))
def test_a_damaged_copy_gives_sound_vectors_or_one_line(tmp_path_factory, suffix, packing, share, junk):
    path = tmp_path_factory.mktemp("damaged") / f"out{suffix}{packing}"
    write_table(path, TABLE)
    data = path.read_bytes()
    place = int(share * len(data))
    path.write_bytes(data[:place] + junk + (data[place + len(junk) :] if junk else b""))
    try:
        table, message = read_table(path), None
    except InputError as error:
        message = str(error)
    if message:
        assert re.fullmatch(r".*out\..*: .+", message)
    else:
        assert np.isfinite(table.vectors).all()
        assert len(table.words) == len(table.vectors)


@pytest.mark.parametrize("name", ["out.vec", "out.bin", "out.bin.gz"])
def test_gensim_reads_ours_and_we_read_gensims(tmp_path, name):
    write_table(tmp_path / name, TABLE)
    theirs = KeyedVectors.load_word2vec_format(tmp_path / name, binary=".bin" in name)
    theirs.save_word2vec_format(str(tmp_path / name), binary=".bin" in name)
    back = read_table(tmp_path / name)
    assert theirs.index_to_key == back.words == TABLE.words
    np.testing.assert_array_equal(back.vectors, TABLE.vectors)


def test_matrices_without_words_get_row_numbers(tmp_path):
    vectors = np.arange(6.0).reshape(3, 2)
    np.save(tmp_path / "a.npy", np.asfortranarray(vectors))
    safetensors.numpy.save_file({"wte": vectors.astype(ml_dtypes.bfloat16)}, tmp_path / "b.safetensors")
    for name in ("a.npy", "b.safetensors"):
        table = read_table(tmp_path / name, 2)
        assert (table.words, table.vectors.tolist()) == (["0", "1"], [[0, 1], [2, 3]])
    (tmp_path / "a.words.txt").write_text("one\ntwo\n")
    with pytest.raises(InputError, match=r"has 2 words, but .* has 3 rows"):
        read_table(tmp_path / "a.npy")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_read_when_named_and_only_then(tmp_path, encoding):
    (tmp_path / "a.vec").write_text("1 2\nété 1 2\n", encoding)
    assert read_table(tmp_path / "a.vec", encoding=encoding).words == ["été"]
    with pytest.raises(InputError, match="--encoding"):
        read_table(tmp_path / "a.vec")


def claiming(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"shape": shape, "fortran_order": False, "descr": "<f4"})
    return file.getvalue()


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.bin", b"\xba\x16\x4f\x2f\x0c\0\0\0", "fastText model"),
        ("a.bin", b"1 2\nab 0.125 0.25\n", "holds text"),
        ("a.bin", b"9000000000 300\n", "limit"),
        ("a.bin", b"1 9000000000\n", "limit"),
        ("a.npy", claiming((10**9, 300)), "limit"),
        ("a.npy", claiming((10**7, 300)), "ends in the middle"),
        ("a.npz", zipped(vectors=claiming((10**12,))), "limit"),
        ("a.zip", zipped(one="", two=""), "holds 2 files"),
    ],
    ids=range(8),
)
def test_what_cannot_be_read_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / name)


def test_one_long_word_does_not_pad_all_the_others(tmp_path):
    words = ["é" * 5000, *map(str, range(5000))]
    write_table(tmp_path / "a.npz", Table(words, np.ones((5001, 2), "f4")))
    assert sum(array.nbytes for array in np.load(tmp_path / "a.npz").values()) < 200_000
    assert (read_table(tmp_path / "a.npz").words, read_table(tmp_path / "a.npz", 2).words) == (words, words[:2])


def test_a_matrix_among_many_is_read_by_its_name(tmp_path):
    safetensors.numpy.save_file({"wte": np.eye(3), "wpe": np.ones((2, 3))}, tmp_path / "a.safetensors")
    with pytest.raises(InputError, match=r"--tensor .*wte \(3, 3\), wpe"):
        read_table(tmp_path / "a.safetensors")
    assert read_table(tmp_path / "a.safetensors", tensor=["other", "wpe"]).vectors.tolist() == [[1, 1, 1]] * 2
