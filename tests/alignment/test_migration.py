import json

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from jgalign.alignment.migration import Fold, Overlap, neighbour_overlap
from jgalign.io.vectors import Table, write_table
from jgalign.mapping import Mapping, sphere_map
from tests.planted import normal, rotation


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_the_overlap_is_that_of_a_brute_force_search(metric):
    x, matrix = normal(0, 60, 16), normal(1, 16, 16)
    y = x @ matrix + 2 * normal(2, 60, 16)
    mapping = Mapping(sphere_map(x).then(matrix), sphere_map(y)) if metric == "cosine" else Mapping.from_matrix(matrix)
    mapped = np.asarray(mapping.to_target(x))

    def neighbours(queries, index):
        orders = cdist(queries, index, metric).argsort(axis=1)
        return [set(order[order != row][:10]) for row, order in enumerate(orders)]

    expected = [
        np.mean([len(found & true) / 10 for found, true in zip(neighbours(*sides), neighbours(y, y), strict=True)])
        for sides in ((mapped, y), (y, mapped), (x, x))
    ]
    assert neighbour_overlap([Fold(mapping, x, y)], 300)[:3] == pytest.approx(expected)
    assert neighbour_overlap([Fold(mapping, x[:19], y[:19])], 95) is None


@pytest.mark.parametrize(
    ("overlap", "verdict"),
    [
        (Overlap(0.6, 0.39, 0.4, True), "worse"),
        (Overlap(0.6, 0.42, 0.4, True), "unclear"),
        (Overlap(0.6, 0.5, 0.4, False), "unclear"),
        (Overlap(0.6, 0.5, 0.4, True), "better"),
    ],
)
def test_only_a_clear_lead_on_enough_pairs_is_better(overlap, verdict):
    assert overlap.verdict == verdict


def test_fit_says_when_a_map_finds_every_partner_and_is_still_worse_than_not_migrating(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids, x = [f"doc {row}" for row in range(100)], normal(1, 100, 128)
    # The target has exactly the source's neighbours, and a map from fewer pairs than dimensions loses some.
    write_table("old.npz", Table(ids, x))
    write_table("new.npz", Table(ids, x @ rotation(0, 128)))
    status, output, _ = run("fit", "old.npz", "new.npz", "--out", "out", "--map-only")
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert (status, report["held_out"]["P@1"], report["overlap"]["unmapped"]) == (0, 100, 100)
    assert output.startswith(f"{report['verdict']} (worse than not migrating).")
    assert "word" not in output
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"mapping.npz", "report.json"}
