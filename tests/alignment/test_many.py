import itertools
import json

import jax
import numpy as np
import pytest

import jgalign
from jgalign.alignment import many
from jgalign.alignment.refinement import fit_jointly
from jgalign.io.vectors import Table, read_table, write_table
from tests.planted import clustered, copy_of, recovered, rotation

pytestmark = pytest.mark.slow
BASE = clustered(1, 300, 16)
COPIES = [copy_of(BASE, seed) for seed in (1, 2, 3)]


@pytest.mark.long
def test_any_two_members_translate_and_an_unrelated_space_stays_outside():
    spaces = [COPIES[0][0], clustered(2, 300, 16), COPIES[1][0], COPIES[2][0]]
    maps, attempts = jgalign.align_many(jax.random.key(0), spaces, jgalign.Config(max_starts=4))
    assert maps.pop(1) is None
    assert [(i, j) for i, j, status in attempts if not status.aligned] == [(0, 1), (2, 1), (3, 1)]
    for (first, (x, rows)), (second, (y, columns)) in itertools.permutations(zip(maps, COPIES, strict=True), 2):
        assert recovered(jgalign.Mapping(first, second), x[rows], y, columns) == 1


def test_the_finished_maps_are_judged(monkeypatch):
    def spoiled(*moments):
        first, second = fit_jointly(*moments)
        return first, second.then(rotation(0, 16))

    monkeypatch.setattr(many, "fit_jointly", spoiled)
    maps, attempts = jgalign.align_many(jax.random.key(0), [COPIES[0][0], COPIES[1][0]])
    assert maps == [None, None]
    assert not attempts[0][2].aligned


def test_join_writes_every_space_with_a_mapping_that_apply_takes(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, (vectors, rows) in zip("abc", COPIES, strict=True):
        write_table(f"{name}.vec", Table([f"{name}{row}" for row in rows.argsort()], vectors))
    status, output, _ = run("join", "a.vec", "b.vec", "c.vec", "--out", "out", "--json")
    assert (status, json.loads(output)["outside"]) == (0, [])
    assert run("translate", "out/2.vec", "out/3.vec", "b7")[1].startswith("b7\tc7\t")
    assert run("apply", "out/3.mapping.npz", "c.vec", "--side", "source", "--out", "d.vec")[0] == 0
    np.testing.assert_allclose(read_table("d.vec").vectors, read_table("out/3.vec").vectors, atol=1e-5)

    write_table("other.vec", Table(list(map(str, range(300))), clustered(2, 300, 16)))
    before = (tmp_path / "out/2.vec").read_bytes()
    status, _, errors = run("join", "a.vec", "other.vec", "--out", "out", "--overwrite")
    assert (status, "other.vec" in errors, (tmp_path / "out/2.vec").read_bytes()) == (3, True, before)

    (tmp_path / "out/2019.vec").write_text("mine")
    assert run("join", "a.vec", "b.vec", "--out", "out", "--overwrite")[0] == 0
    assert {path.name for path in tmp_path.glob("out/*.vec")} == {"1.vec", "2.vec", "2019.vec"}
