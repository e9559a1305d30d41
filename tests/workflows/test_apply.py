import os
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import jgalign
from jgalign.io import batches, binary, columnar, tensors, vectors
from jgalign.io.errors import InputError
from jgalign.io.mapping import write_mapping
from jgalign.io.vectors import Table, read_table, write_table
from jgalign.workflows import apply
from tests.planted import normal

MATRIX = normal(1, 16, 16)
MAPPING = jgalign.Mapping.from_matrix(MATRIX)
TABLE = Table([f"doc{row % 45}" for row in range(50)], normal(0, 50, 16))
STREAMED = "vec", "vec.gz", "tsv", "csv", "bin", "npy", "npy.zst", "parquet", "arrow", "arrows", "jsonl"


def in_batches_of(monkeypatch, read, mapped):
    for module in (batches, binary, tensors):
        monkeypatch.setattr(module, "BATCH_NUMBERS", 16 * read)
    monkeypatch.setattr(columnar, "BATCH_ROWS", read)
    monkeypatch.setattr(apply, "CHUNK_NUMBERS", 16 * mapped)


@pytest.fixture(autouse=True)
def small_batches(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    in_batches_of(monkeypatch, 7, 10)


@pytest.mark.parametrize("suffix", [*STREAMED, "npz", "safetensors"])
def test_every_row_is_mapped_in_order(suffix):
    write_table(f"in.{suffix}", TABLE)
    assert jgalign.apply(MAPPING, f"in.{suffix}", f"out.{suffix}", side="source") == 50
    found = read_table(f"out.{suffix}", repeats=True)
    assert found.words == TABLE.words
    np.testing.assert_allclose(found.vectors, TABLE.vectors @ MATRIX, atol=1e-5)


@pytest.mark.parametrize("suffix", ["vec", "npy", "parquet"])
def test_memory_does_not_grow_with_the_file(suffix, monkeypatch):
    in_batches_of(monkeypatch, 500, 1000)
    peaks = []
    for rows in (1000, 16_000, 32_000):
        write_table(f"{rows}.{suffix}", Table(list(map(str, range(rows))), normal(0, rows, 16)))
        Path(f"{rows}.words.txt").unlink(missing_ok=True)
        tracemalloc.start()
        jgalign.apply(MAPPING, f"{rows}.{suffix}", f"out{rows}.{suffix}", side="source")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    added_bytes = 16_000 * 16 * 4
    assert peaks[2] - peaks[1] < added_bytes / 4


@pytest.mark.parametrize("suffix", ["vec", "npy", "parquet"])
def test_a_late_bad_row_is_named_and_leaves_the_earlier_output(suffix):
    damaged = TABLE.vectors.copy()
    damaged[47, 3] = np.nan
    write_table("in.npy", TABLE._replace(vectors=damaged))
    Path(f"out.{suffix}").write_text("earlier")
    before = sorted(os.listdir())
    with pytest.raises(InputError, match="row 48, 'doc2', has a number"):
        jgalign.apply(MAPPING, "in.npy", f"out.{suffix}", side="source", overwrite=True)
    assert (sorted(os.listdir()), Path(f"out.{suffix}").read_text()) == (before, "earlier")


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_the_output_has_the_chosen_type(run, dtype):
    write_table("in.vec", TABLE)
    write_mapping("m.npz", MAPPING)
    arguments = "apply", "m.npz", "in.vec", "--side", "source", "--dtype", dtype, "--out"
    assert run(*arguments, "out.npy")[:2] == (0, "Mapped 50 vectors to out.npy.\n")
    assert run(*arguments, "out.parquet")[0] == 0
    assert np.load("out.npy").dtype == dtype
    assert pq.read_table("out.parquet")["vector"][0].values.to_numpy().dtype == dtype
    np.testing.assert_allclose(read_table("out.parquet", repeats=True).vectors, TABLE.vectors @ MATRIX, atol=0.01)
    assert f"cannot hold {dtype}" in run(*arguments, "out.bin")[2]


def test_numbers_past_float16_are_refused():
    write_table("in.vec", TABLE._replace(vectors=1e5 * TABLE.vectors))
    with pytest.raises(InputError, match="too large to map in float16"):
        jgalign.apply(MAPPING, "in.vec", "out.npy", side="source", dtype="float16")
    assert os.listdir() == ["in.vec"]


def test_progress_counts_rows_and_the_limit_on_a_table_does_not_apply(monkeypatch):
    write_table("in.parquet", TABLE)
    monkeypatch.setattr(vectors, "QUICK_NUMBERS", 0)
    monkeypatch.setattr("jgalign.io.limits.MAX_WORDS", 20)
    calls = []
    jgalign.apply(MAPPING, "in.parquet", "out.arrow", side="source", progress=lambda *call: calls.append(call))
    assert calls == [("mapping in.parquet", done, 50) for done in (*range(7, 50, 7), 50)]
    with pytest.raises(InputError, match="limit"):
        read_table("out.arrow")


def mapped_words(words, rows=TABLE.vectors, **options):
    lines = ("\t".join([word, *map(str, row)]) + "\n" for word, row in zip(words, rows, strict=True))
    Path("in.tsv").write_text("".join(lines))
    jgalign.apply(MAPPING, "in.tsv", "out.npz", side="source", overwrite=True, **options)
    return read_table("out.npz", repeats=True).words


def test_rules_on_a_whole_file_hold_across_batches():
    plain = TABLE.words[1:-1]
    assert mapped_words(['"a"', *plain, "z"])[0] == "a"
    assert mapped_words(['"a"', *plain, '"'])[0] == '"a"'
    with_total = np.vstack([TABLE.vectors[:49], TABLE.vectors[:49].sum(axis=0)])
    assert mapped_words(["a", *plain, "Total"], with_total) == ["a", *plain]
    with pytest.raises(InputError, match="would both be written"):
        mapped_words(["a b", *plain, "a_b"], underscores=True)
