"""Tables with named columns: CSV and TSV as pandas, R and databases save them, Parquet, Arrow and JSON Lines."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from jgalign.cli.main import main
from jgalign.io import columnar
from jgalign.io.errors import InputError
from jgalign.io.vectors import Table, read_table, write_table

IDS, VECTORS = ["17", "44", "51"], [[0.5, -2.0], [0.25, 1.5], [4.0, 0.125]]
every_format = pytest.mark.parametrize("suffix", [".parquet", ".feather", ".arrow", ".jsonl"])


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(columnar, "BATCH_ROWS", 2)


def text(heading, row, end=""):
    rows = (row.format(*vector, id=IDS[place], n=place) + "\n" for place, vector in enumerate(VECTORS))
    return heading + "".join(rows) + end


def read(content, name="in.csv", **options):
    Path(name).write_text(content, "utf-8")
    return read_table(name, **options)


def saved(suffix, **columns):
    table, path = pa.table(columns), Path(f"in{suffix}")
    if suffix == ".parquet":
        pq.write_table(table, path)
    elif suffix == ".feather":
        pyarrow.feather.write_feather(table, path)
    elif suffix == ".arrow":
        with pa.ipc.new_stream(str(path), table.schema) as writer:
            writer.write_table(table)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
    return path


def contents(table):
    return table.words, table.vectors.tolist()


@pytest.mark.parametrize(
    "content",
    [
        text(",user_id,x,y\n", "{n},{id},{},{}"),
        text("Unnamed: 0,userId,0,1\n", "{n},{id},{},{}"),
        text(",user_id,x,y\n", "{n},{id},{},{}", "Total,112,4.75,-0.375\n"),
        text("x,y,id\n", "{},{},{id}"),
        text("word,d1,d0\n", "{id},{1},{0}"),
        text("0,1,word\n", "{},{},{id}"),
        text("My vectors,,\n# Exported: today\nword,x,y\n", "{id},{},{}"),
        text("word,note,d0,d1\n", "{id},seen,{},{}"),
        text(",word,d0,d1\n", ",{id},{},{}"),
        text("word,0,1\n", "{id},{},{}", "\ufeffword,0,1\n"),
        text("word 0 1\n", "{id} {} {}"),
        text('"V1" "V2"\n', '"{id}" {} {}'),
        text("", "{id} {} {}", "Total 4.75 -0.375\n"),
        text("word;x;y\n", "{id};{};{}", "Average;1.583;-0.125\n").replace(".", ","),
        text("id,embedding\n", '{id},"[{}, {}]"'),
        text(",id,embedding\n", '{n},{id},"[ {}\n  {}]"'),
        text("embedding,id\n", '"[np.float32({}), np.float32({})]",{id}'),
        text("id,embedding\n", '{id},"array([{}, {}], dtype=float32)"'),
        text("id,embedding\n", '{id},"{{{},{}}}"'),
        text("id\tembedding\n", '{id}\t"[{}\n {}]"'),
        text("", "{id}\t[{},{}]"),
        text("", "{id}\t{} {}"),
        text("", "{id}\t{} {}").replace(".", ","),
    ],
)
def test_tables_as_saved_read_like_the_clean_one(content):
    assert contents(read(content)) == (IDS, VECTORS)


@pytest.mark.parametrize(
    ("content", "option", "value"),
    [
        (text(",user,x,y\n", "{n},{id},{},{}"), "id_column", "user"),
        (text("", "{n},{id},{},{}"), "id_column", "2"),
        (text("id,text,embedding\n", '{id},hello,"[{}, {}]"'), "id_column", ["other", "id"]),
        (text("id,small,large\n", '{id},"[1,2,3]","[{}, {}]"'), "vector_column", "large"),
        (text("word,count,x,y\n", "{id},{n},{},{}"), "vector_column", ["x", "y"]),
        (text("word,weight,d0,d1\n", "{id},0.5,{},{}"), "vector_column", "d*"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_option_that_reads_it(content, option, value):
    with pytest.raises(InputError, match=f"--{option.replace('_', '-')}"):
        read(content)
    assert contents(read(content, **{option: value})) == (IDS, VECTORS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,v\na,[0.1 0.2 ... 0.4]\n", "line 2: .*shortened"),
        ('id,v\na,"[1, 2]"\nb,"[1, 2, 3]"\n', "line 3: expected 2 numbers"),
        ('id,v\na,"[1, 2]"\nb,"[1, 2"\n', "line 3: .*not a number"),
        ("a\t\\N\nb\t[1,2]\n", "line 1: "),
        ("word,x,y\na,1.5,2.5\nword,y,x\nb,1.5,2.5\n", "line 3: .*another order"),
        ("word,x,y\na,1.5,2.5%\nb,1.5,3.5%\n", "line 2: '2.5%' is not a number"),
        ("a,n/a,0.5\nb,1.5,2.5\n", "line 1: 'n/a' is not a number"),
        ("a,-0,5,1,25\nb,0,5,2,75\n", "line 1: .*decimal comma"),
    ],
)
def test_a_faulty_table_names_its_line(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_last_word_named_total_stays_unless_it_is_the_sum():
    assert read(text("", "{id},{},{}", "total,4.75,1.0\n")).words == [*IDS, "total"]


def test_a_cell_keeps_its_blank_lines_and_may_be_long():
    table = read(f'text,v\n"one\n\ntwo","{[0.123456789] * 12_000}"\n')
    assert (table.words, table.vectors.shape) == (["one\n\ntwo"], (1, 12_000))


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
def test_vectors_are_written_in_one_cell(name):
    words = ['say "a"', "=b", "c,d"]
    write_table(name, Table(words, np.array(VECTORS)), one_cell=True)
    assert "[0.5,-2.0]" in Path(name).read_text("utf-8")
    assert contents(read_table(name)) == (words, VECTORS)


@every_format
@pytest.mark.parametrize(
    "columns",
    [
        {"embedding": VECTORS, "id": list(map(int, IDS)), "score": [0.5] * 3, "tags": [["a"]] * 3},
        {"key": pa.array(IDS).dictionary_encode(), "v": pa.array(VECTORS, pa.list_(pa.float32(), 2))},
        {"id": IDS, "v": list(map(str, VECTORS)), "meta": [{"a": 1}] * 3},
        {"index": [0, 1, 2], "user_id": list(map(int, IDS)), "x": [0.5, 0.25, 4], "y": [-2, 1.5, 0.125]},
    ],
)
def test_columnar_files_of_other_programs(suffix, columns):
    path = saved(suffix, **columns)
    assert contents(read_table(path)) == (IDS, VECTORS)
    assert contents(read_table(path, 1)) == (IDS[:1], VECTORS[:1])


@every_format
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"id": IDS, "text": IDS, "v": VECTORS}, "--id-column"),
        ({"id": IDS, "u": VECTORS, "v": VECTORS}, "--vector-column"),
        ({"id": IDS, "v": [*VECTORS[:2], None]}, "row 3 has no 'v'"),
        ({"id": pa.nulls(3, pa.string()), "v": VECTORS}, "row 1 has no 'id'"),
        ({"id": [None, "a", "b"], "v": VECTORS}, "row 1 has no 'id'"),
        ({"id": IDS, "v": [*VECTORS[:2], [1.0]]}, "row 3 has 1 numbers in 'v', but row 1 has 2"),
        ({"id": IDS, "v": [*VECTORS[:2], [1.0, None]]}, "row 3, .*not finite"),
    ],
)
def test_faulty_columnar_files_are_refused(suffix, columns, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(suffix, **columns))


def test_json_lines_keep_dates_as_ids_and_name_a_faulty_line():
    lines = '{"id": "2020-01-01", "v": [1, 0], "m": {}}\n{"v": [0.5, 1], "id": "2020-01-02", "m": 3}\n'
    assert contents(read(lines, "in.jsonl")) == (["2020-01-01", "2020-01-02"], [[1, 0], [0.5, 1]])
    with pytest.raises(InputError, match="line 3: "):
        read(lines + '{"id": "c", "v": [1, "x"]}\n', "in.jsonl")


@every_format
@pytest.mark.parametrize("width", [1, 2])
def test_gaussians_come_back(suffix, width):
    numbers = np.random.default_rng(0).uniform(1, 2, (3, 2, 5)).astype("f4")
    table = Table(IDS, numbers[..., 0], numbers[:, :width, 1], numbers[..., 2:])
    write_table(f"out{suffix}", table)
    np.testing.assert_equal(read_table(f"out{suffix}"), table)


def test_two_inputs_may_name_their_columns_differently_but_a_wrong_name_is_refused():
    first, second = saved(".parquet", a=IDS, b=["x"] * 3, u=VECTORS), saved(".jsonl", c=IDS, d=["x"] * 3, v=VECTORS)
    for path in (first, second):
        options = ["--id-column", "a", "--id-column", "c", "--vector-column", "u", "--vector-column", "v"]
        assert main(["convert", str(path), "out.parquet", "--overwrite", *options]) == 0
        assert pq.read_table("out.parquet").to_pydict() == {"word": IDS, "vector": VECTORS}
    with pytest.raises(InputError, match="has no column 'w'"):
        read_table(first, id_column="a", vector_column="w")


@pytest.mark.parametrize("name", ["out.xlsx", "out.json.gz", "out.H5", "out.pt", "out.tar.gz"])
def test_a_format_that_cannot_be_written_is_refused_before_reading(capsys, name):
    assert main(["convert", "missing.vec", name]) == 2
    assert "does not write" in capsys.readouterr().err
    with pytest.raises(InputError, match="does not write"):
        write_table(name, Table(IDS, np.array(VECTORS)))
    assert not any(Path().iterdir())


def test_without_pyarrow_the_extra_is_named(monkeypatch, capsys):
    path = saved(".parquet", id=IDS, v=VECTORS)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    for files in ([str(path), "out.vec"], ["missing.vec", "out.parquet"]):
        assert main(["convert", *files]) == 2
        assert "pip install pyarrow" in capsys.readouterr().err


def test_pyarrow_is_not_imported_until_a_file_needs_it():
    program = "import sys, jgalign.cli.main, jgalign.cli.convert; sys.exit('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.parametrize("place", [1, 9])
def test_integer_ids_beside_row_numbers_are_not_taken_for_a_code(tmp_path, place):
    path, ids = tmp_path / "codes.csv", 1000 + 7 * np.arange(200)
    codes = np.random.default_rng(0).integers(-128, 128, (200, 8))
    numbered = np.column_stack([np.arange(200), codes])
    np.savetxt(path, numbered, "%d", ",")
    np.testing.assert_array_equal(read_table(path).vectors, codes)
    np.savetxt(path, np.insert(numbered, place, ids, axis=1), "%d", ",")
    with pytest.raises(ValueError, match=f"'1', '{place + 1}'; choose one with --id-column"):
        read_table(path)
    table = read_table(path, id_column=str(place + 1))
    assert table.words == list(map(str, ids))
    np.testing.assert_array_equal(table.vectors, codes)
