import json
from pathlib import Path

import numpy as np
import pytest

from jgalign.io.vectors import Table, read_table, write_table
from tests.planted import labelled_samples, rotation, unit

TURN, NAMES = rotation(0, 12), [f"r{row}" for row in range(1500)]
(X, A), (DRAWN, B) = labelled_samples(0), labelled_samples(1)
SIDES = {"a": (X, A), "b": (DRAWN @ TURN, B)}


def write_lines(name, lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines))


def write_csv(name, vectors, labels):
    rows = (
        ",".join(map(str, (row, label, *vector))) for row, label, vector in zip(NAMES, labels, vectors, strict=True)
    )
    write_lines(name, [",".join(["id", "kind", *(f"dim_{axis}" for axis in range(12))]), *rows])


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, (vectors, labels) in SIDES.items():
        np.savez(f"{name}.npz", words=NAMES, vectors=vectors, labels=labels)
        write_lines(f"{name}.txt", labels)


def report(out="out"):
    return json.loads(Path(out, "report.json").read_text())


def test_labels_give_a_map_that_applies_to_raw_rows(run):
    assert run("fit", "a.npz", "b.npz", "--labels", "a.txt", "b.npz", "--out", "out")[0] == 0
    found = report()
    assert (found["verdict"], found["open_directions"], found["classes"]["shared"]) == ("fitted", 0, 5)
    assert found["held_out"]["source"]["same_class"] > 95
    assert run("apply", "out/mapping.npz", "a.npz", "--side", "source", "--into", "target", "--out", "c.npz")[0] == 0
    assert np.mean(np.sum(unit(read_table("c.npz").vectors) * unit(X @ TURN), axis=1)) > 0.98


def test_every_form_of_labels_gives_one_result(run):
    for name, (vectors, labels) in SIDES.items():
        write_csv(f"{name}.csv", vectors, [f"class {label}" for label in labels])
        write_lines(f"{name}.tsv", [f"{row}\t{label}" for row, label in zip(NAMES, labels, strict=True)][::-1])
    write_table("repeats.npz", Table(["same"] * 1500, X))
    forms = [
        ("a.npz", "b.npz", "--label-column", "labels"),
        ("a.npz", "b.npz", "--labels", "a.tsv", "b.tsv"),
        ("repeats.npz", "b.npz", "--labels", "a.txt", "b.txt"),
        ("a.csv", "b.csv", "--id-column", "id", "--label-column", "kind"),
    ]
    for place, form in enumerate(forms):
        status, _, errors = run("fit", *form, "--out", place)
        assert status == 0, errors
        np.testing.assert_allclose(read_table(f"{place}/tgt.vec").vectors, read_table("0/tgt.vec").vectors, atol=1e-3)


def test_random_labels_fail_and_write_no_vectors(run):
    write_lines("b.txt", np.roll(B, 1))
    assert run("fit", "a.npz", "b.npz", "--labels", "a.txt", "b.txt", "--out", "out")[0] == 3
    assert not Path("out/src.vec").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.npz b.npz --labels a.txt short.txt", "has 9 labels for 1,500 rows"),
        ("a.npz b.npz --labels a.txt other.txt", "needs two classes"),
        ("a.npz b.npz --labels a.txt b.txt --dictionary a.txt", "only one of"),
        ("a.npz b.npz --label-column kind", "has no array named 'kind'"),
        ("numbers.csv numbers.csv --label-column kind", "--vector-column"),
    ],
)
def test_bad_labels_are_refused(run, arguments, message):
    write_lines("short.txt", B[:9])
    write_lines("other.txt", B + 4)
    write_csv("numbers.csv", X, A)
    status, _, errors = run("fit", *arguments.split(), "--out", "out")
    assert (status, message in errors) == (2, True), errors
    assert not Path("out/report.json").exists()


def test_fewer_pairs_than_dimensions_are_written_with_what_they_leave_open(run):
    write_table("copy.npz", Table(NAMES, X @ TURN))
    write_lines("pairs.txt", [f"{name} {name}" for name in NAMES[:10]])
    assert run("fit", "a.npz", "copy.npz", "--dictionary", "pairs.txt", "--out", "out")[0] == 0
    assert (report()["verdict"], report()["open_directions"]) == ("undetermined", 3)
    assert Path("out/src.vec").exists()
