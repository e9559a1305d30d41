import bz2
import gzip
import io
import lzma
import tarfile

import numpy as np
import pytest

from jgalign.io import corpus, documents
from jgalign.io.errors import InputError
from jgalign.io.vectors import read_table

TEXT = "été b b\nrare été a\u00a0b b\na\u00a0b\n"


def read(tmp_path, content, name="text.txt"):
    (tmp_path / name).write_bytes(content)
    return corpus.read_corpus(tmp_path / name, io.BytesIO(), 2, 10)


@pytest.mark.parametrize("block", [7, 1 << 20])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.txt", TEXT.encode()),
        ("windows.txt", TEXT.replace("\n", "\r\n").encode("utf-8-sig")),
        ("loose.txt", ("\n" + TEXT.replace("\n", " \n\n").replace(" ", "\t ")).rstrip().encode()),
        ("text.gz", gzip.compress(TEXT.encode(), mtime=0)),
        ("text.bz2", bz2.compress(TEXT.encode())),
        ("text.xz", lzma.compress(TEXT.encode())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_texts_as_saved_read_alike(tmp_path, monkeypatch, block, name, content):
    monkeypatch.setattr(documents, "READ_BYTES", block)
    text = read(tmp_path, content, name)
    assert (text.words, text.counts.tolist()) == (["b", "été", "a\u00a0b"], [3, 2, 2])
    assert text.read(0, 99).tolist() == [1, 0, 0, -1, -2, 1, 2, 0, -1, 2, -1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"a b\nc \xe9\n", "line 2: not UTF-8"),
        ("a.txt", b"", "fewer than two"),
        ("a.txt", b"x" * 3_000_000, "no space"),
        ("a.gz", gzip.compress(TEXT.encode(), mtime=0)[:-9], "cannot be read to its end"),
    ],
    ids=["latin-1", "empty", "untokenised", "truncated"],
)
def test_broken_texts_name_the_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, name)


@pytest.mark.parametrize(
    ("sigma", "expected"), [("1 2\n3 4\n9 9\n9 9\n", [[1, 2], [3, 4]]), ("1\n3\n9\n9\n", [[1], [3]])]
)
def test_word2gauss_archives_give_the_centre_words(tmp_path, sigma, expected):
    with tarfile.open(tmp_path / "model.tar.gz", "w:gz") as archive:
        for name, content in {"parameters": "{}", "sigma": sigma, "word_mu": "a 0.5 1\nb 2 -3\n"}.items():
            (tmp_path / name).write_text(content)
            archive.add(tmp_path / name, name)
    table = read_table(tmp_path / "model.tar.gz")
    assert table.words == ["a", "b"]
    np.testing.assert_array_equal(table.vectors, [[0.5, 1], [2, -3]])
    np.testing.assert_array_equal(table.variances, expected)
