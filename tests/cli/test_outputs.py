"""Where results go: links, rights, pipes, and two runs at once."""

import io
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from jgalign.cli import convert
from jgalign.io.vectors import Table, read_table, write_table
from tests.planted import normal

TEXT = "2 2\nHouse 1.0 0.0\nnew_york 0.0 1.0\n"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.vec").write_text(TEXT)


def test_overwriting_keeps_a_link_and_the_rights_of_its_file(run):
    Path("far").mkdir()
    Path("far/real.vec").touch(0o600)
    Path("link.vec").symlink_to("far/real.vec")
    assert run("convert", "a.vec", "link.vec", "--overwrite")[0] == 0
    assert (Path("link.vec").is_symlink(), Path("far/real.vec").read_text()) == (True, TEXT)
    assert (Path("far/real.vec").stat().st_mode & 0o777, os.listdir("far")) == (0o600, ["real.vec"])


@pytest.mark.parametrize("name", ["b.safetensors", "b.npz", "b.vec.zst"])
def test_a_new_file_has_the_rights_that_the_umask_gives(run, name):
    run("convert", "a.vec", name)
    assert Path(name).stat().st_mode == Path("a.vec").stat().st_mode


def test_pipes_and_descriptors_are_written_to_and_stay_what_they_are(run):
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    assert run("convert", "a.vec", "pipe")[0] == 0
    assert (os.read(reader, 99).decode(), Path("pipe").is_fifo()) == (TEXT, True)
    os.close(reader)
    with open("log", "a") as log:
        print("earlier", file=log, flush=True)
        Path("stdout").symlink_to(f"/dev/fd/{log.fileno()}")
        assert run("convert", "a.vec", "stdout")[0] == 0
    assert Path("log").read_text() == "earlier\n" + TEXT


def test_a_dash_is_standard_input_or_output(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    status, output, errors = run("convert", "-", "-")
    assert (status, output, errors.startswith("Wrote 2 vectors"), os.listdir()) == (0, TEXT, True, ["a.vec"])


def test_a_second_run_into_one_place_is_refused_and_harms_nothing(run, monkeypatch):
    seen = []

    def meanwhile(*arguments, **_options):
        write_table(*arguments)
        seen.append(run("convert", "a.vec", "new/b.vec", "--overwrite"))

    monkeypatch.setattr(convert, "write_table", meanwhile)
    assert run("convert", "a.vec", "new/b.vec")[0] == 0
    assert [(status, "another run" in errors) for status, _, errors in seen] == [(2, True)]
    assert os.listdir("new") == ["b.vec"]


def test_a_write_from_python_that_fails_leaves_the_earlier_file():
    with pytest.raises(ValueError, match="shorter"):
        write_table("a.vec", Table(["one", "two", "three"], np.eye(2)))
    assert (Path("a.vec").read_text(), os.listdir()) == (TEXT, ["a.vec"])


def test_every_command_finds_words_by_one_rule(run):
    assert [
        line.split("\t")[:2] for line in run("translate", "a.vec", "a.vec", "house", "New York")[1].splitlines()
    ] == [
        ["house", "House"],
        ["New York", "new_york"],
    ]
    assert read_table("a.vec").lookup(["HOUSE"]).tolist() == [[1, 0]]


def test_evaluate_treats_case_as_vecmap_or_muse_do(run):
    Path("cased.vec").write_text("Paris 1 0\nparis 0 1\nRome 1 1\nx 2 1\n")
    Path("other.vec").write_text("paris 1 0\nrome 1 1\nx 2 1\n")
    Path("test").write_text("paris paris\nrome rome\nx x\n")
    found = {}
    for case in ("any", "exact", "lower"):
        scores = json.loads(run("evaluate", "cased.vec", "other.vec", "test", "--case", case, "--json")[1])
        found[case] = scores["known"], round(scores["nn"]["unknown_left_out"]["P@1"])
    assert found == {"any": (3, 67), "exact": (2, 50), "lower": (3, 100)}


def test_apply_keeps_the_rows_of_a_repeated_word(run):
    write_table("rows.npy", Table(["yes", "no", "yes"], normal(0, 3, 2)))
    mapping = Path(__file__).parents[1] / "stored/mapping-1.npz"
    assert run("apply", mapping, "rows.npy", "--side", "source", "--out", "mapped.npy")[0] == 0
    assert (len(np.load("mapped.npy")), Path("mapped.words.txt").read_text()) == (3, "yes\nno\nyes\n")


def test_out_of_memory_inside_jax_gets_one_line(run, monkeypatch):
    import jax.numpy as jnp

    monkeypatch.setattr(convert, "write_table", lambda *_, **_options: jnp.ones((2**24, 2**24)).block_until_ready())
    status, _, errors = run("convert", "a.vec", "b.vec")
    assert (status, errors.startswith("jgalign: out of memory"), os.listdir()) == (2, True, ["a.vec"])
