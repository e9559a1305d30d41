from pathlib import Path

import jax
import numpy as np
import pytest

import jgalign
from jgalign import Mapping
from jgalign.alignment.evidence import Evidence, Measure
from jgalign.alignment.rules import Rule, markdown_table
from jgalign.alignment.verdict import conclude
from tests.planted import clustered, copy_of, normal, rotation

KEY = jax.random.key(0)
# A noisy pair of 4,000 words a side, whose map fits far better than wrong ones.
USUAL = {
    "points": (0.1, 0.05, 1.0),
    "twins": (0.0, 0.0, 1.0),
    "neighbourhoods": (0.14, 0.02, 0.22),
    **{"unlearned": 0.0, "kept": 0.9, "order": 0.0, "ranks": 0.0, "source_share": 0.9, "target_share": 0.8},
    **{
        "held_out": 0.0,
        "far": 0.5,
        "overlay": 0.0,
        "pairs": 0,
        "words": 4000,
        "dimension": 100,
        "on_sphere": True,
        "finite": True,
    },
    **{"open_directions": 0, "covariances": 0.0},
}
DOUBTFUL, NO_BETTER = {"neighbourhoods": (0.09, 0.02, 0.22)}, {"neighbourhoods": (0.04, 0.02, 0.22)}
HOLDING = {"held_out": 0.6, "pairs": 2000}


@pytest.mark.parametrize(
    ("seen", "rule", "said", "unsaid"),
    [
        ({}, Rule.CLEAR, "90% of the source and 80% of the target", "Try"),
        ({"pairs": 500}, Rule.CLEAR, "The dictionary disagrees", "Try"),
        (DOUBTFUL, Rule.WEAK, "Try a small dictionary", "fit maps"),
        (DOUBTFUL | {"order": 0.6, "ranks": 0.4}, Rule.RANKS, "alike in frequency", "Try"),
        (DOUBTFUL | HOLDING, Rule.DICTIONARY, "bears it out", "disagrees"),
        (DOUBTFUL | HOLDING | {"order": 0.4, "ranks": 0.1}, Rule.WEAK, "If you trust the pairs", "rows sorted"),
        (NO_BETTER | HOLDING | {"ranks": 0.9}, Rule.CHANCE, "no better than wrong maps", "a small dictionary"),
        (NO_BETTER | {"overlay": 0.4, "points": (0.4, 0.4, 1.0)}, Rule.CLUSTERS, "cluster by cluster", "failed"),
        ({"words": 50}, Rule.WEAK, "on 50 rows", "more starts"),
        ({"target_share": 0.5}, Rule.PARTIAL, "a copy of the other", "dictionary"),
        ({"open_directions": 13}, Rule.UNDETERMINED, "13 of the map's 100 directions", "dictionary"),
        (NO_BETTER | {"open_directions": 13}, Rule.CHANCE, "failed", "open"),
        ({"kept": 0.5}, Rule.IMPROVABLE, "initial=", "dictionary"),
        ({"kept": 0.5, "unlearned": 0.3}, Rule.CLEAR, "aligned", "Try"),
        ({"on_sphere": False}, Rule.CHANCE, "Try a small dictionary", "frequency"),
        ({"on_sphere": False, "points": (1.0, 1.0, 1.0)}, Rule.AMBIGUOUS, "tell them apart", "starts"),
        ({"on_sphere": False, "points": (1.0, 1.0, 1.0)} | HOLDING, Rule.TIE_BROKEN, "picks this one", "Try"),
        ({"on_sphere": False, "points": (0.66, 0.6, 1.0)} | HOLDING, Rule.CHANCE, "failed", "disagrees"),
        ({"finite": False}, Rule.NOT_FINITE, "not finite", "Try"),
    ],
)
def test_the_rules_and_their_advice(seen, rule, said, unsaid):
    fields = {name: Measure(*value) if isinstance(value, tuple) else value for name, value in (USUAL | seen).items()}
    evidence = jax.tree.map(lambda value: np.asarray(jax.numpy.asarray(value)), Evidence(**fields))
    status = conclude(evidence)
    assert status.rule == rule
    assert said in status.message
    assert unsaid not in status.message


def test_a_foreign_map_is_judged_as_it_is_and_not_by_what_it_could_become():
    x = clustered(1, 300, 16)
    y, truth = copy_of(x)
    blurred = Mapping.from_matrix(rotation(1, 16) + 0.3 * normal(0, 16, 16))
    assert np.mean(jgalign.match(blurred, x, y).indices == truth) < 0.5
    maps = [Mapping.from_matrix(matrix) for matrix in (rotation(1, 16), rotation(2, 16), np.full((16, 16), np.nan))]
    rules = [jgalign.assess(KEY, mapping, x, y).rule for mapping in (*maps, blurred)]
    assert rules == [Rule.CLEAR, Rule.CHANCE, Rule.NOT_FINITE, Rule.IMPROVABLE]


@pytest.mark.slow
def test_a_map_onto_a_copy_inside_the_other_side_is_partial():
    x = clustered(0, 300, 16)
    both = np.r_[copy_of(x)[0], clustered(7, 300, 16) + 3 * normal(1, 1, 16)]
    status = jgalign.assess(KEY, Mapping.from_matrix(rotation(1, 16)), x, both)
    assert (status.rule, status.verdict) == (Rule.PARTIAL, "uncertain")
    assert (status.source_share, status.target_share) == pytest.approx((1, 0.5), abs=0.05)


@pytest.mark.slow
def test_no_dictionary_aligns_noise_with_twelve_points():
    x, y = normal(0, 1500, 3), normal(1, 12, 3)
    nearest = np.argmin(((x[:300, None] - y) ** 2).sum(-1), axis=1)
    for partners in (nearest, np.random.default_rng(0).integers(12, size=300)):
        assert not jgalign.assess(
            KEY, jgalign.fit(x[:300], y[partners]), x, y, dictionary=np.c_[:300, partners]
        ).aligned


@pytest.mark.slow
def test_only_known_pairs_choose_among_the_maps_of_a_symmetric_shape():
    grid = np.stack(np.meshgrid(np.arange(20), np.arange(10)), -1).reshape(-1, 2).astype("f4")
    y, truth = copy_of(grid)
    mapping, corners = Mapping.from_matrix(rotation(1, 2)), [0, 33, 150, 77]
    assert jgalign.assess(KEY, mapping, grid, y).rule == Rule.AMBIGUOUS
    assert jgalign.assess(KEY, mapping, grid, y, dictionary=np.c_[corners, truth[corners]]).rule == Rule.TIE_BROKEN


def test_the_docs_show_the_table_of_rules():
    assert markdown_table() in (Path(__file__).parents[2] / "docs/verdict.md").read_text("utf-8")
