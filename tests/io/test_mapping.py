import json
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import jgalign
from jgalign.io.errors import InputError
from jgalign.io.mapping import export_mapping, read_mapping, write_mapping
from jgalign.mapping import Mapping, SpaceMap
from tests.planted import normal

# Written out by hand, so that a change of the writer cannot hide a change of the format.
VERSION_1 = {
    "format_version": 1,
    "source_centre": np.array([0.6, 0.0], "f4"),
    "source_matrix": np.array([[0, 1], [2, 0]], "f4"),
    "source_on_sphere": True,
    "target_centre": np.array([1, 1], "f4"),
    "target_matrix": np.eye(2, dtype="f4"),
    "target_on_sphere": False,
}


def test_version_1_opens(tmp_path):
    np.savez(tmp_path / "mapping.npz", **VERSION_1)
    mapping = read_mapping(tmp_path / "mapping.npz")
    np.testing.assert_allclose(mapping.map_source(np.array([3.0, 4.0])), [2, 0], atol=1e-6)
    np.testing.assert_allclose(mapping.map_target(np.array([3.0, 4.0])), [2, 3])


@pytest.mark.parametrize(
    ("change", "message"), [({"format_version": 99}, "format version 99"), ({"target_matrix": np.eye(3)}, "damaged")]
)
def test_other_files_are_refused(tmp_path, change, message):
    np.savez(tmp_path / "mapping.npz", **{**VERSION_1, **change})
    with pytest.raises(InputError, match=message):
        read_mapping(tmp_path / "mapping.npz")


def documented_formula():
    """The NumPy function that docs/files.md gives for an exported map."""
    page, names = (Path(__file__).parents[2] / "docs/files.md").read_text("utf-8"), {}
    exec(re.search(r"```python\n(import numpy.*?def map_vector.*?)```", page, re.DOTALL)[1], names)
    return names["map_vector"]


@pytest.mark.parametrize("source_on_sphere", [True, False])
@pytest.mark.parametrize("target_on_sphere", [True, False])
def test_the_documented_formula_on_an_export_is_to_target(tmp_path, source_on_sphere, target_on_sphere):
    def side(seed, dimension, on_sphere):
        centre, matrix = 0.15 * normal(seed, dimension), normal(seed + 1, dimension, 10)
        return SpaceMap(centre, matrix, np.float32(seed + 2), np.float32(0.7), on_sphere)

    mapping, x = Mapping(side(0, 12, source_on_sphere), side(2, 10, target_on_sphere)), normal(4, 20, 12)
    export_mapping(tmp_path / "map.json", mapping)
    export_mapping(tmp_path / "map.safetensors", mapping)
    exports = json.loads((tmp_path / "map.json").read_text()), safetensors.numpy.load_file(tmp_path / "map.safetensors")
    for arrays in exports:
        found = [documented_formula()(row, arrays) for row in x]
        np.testing.assert_allclose(found, mapping.to_target(x), rtol=1e-4, atol=1e-4)


def test_export_writes_either_direction_and_only_its_formats(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_mapping("m.npz", jgalign.Mapping.from_matrix(2 * np.eye(2, 3, dtype="f4")))
    arrays = json.loads(run("export", "m.npz", "--into", "source", "--out", "-")[1])
    np.testing.assert_allclose(documented_formula()(np.array([2.0, 4.0, 9.0]), arrays), [1, 2], atol=1e-6)
    assert "exported as .json or" in run("export", "m.npz", "--into", "target", "--out", "map.csv")[2]
