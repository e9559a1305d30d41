import numpy as np
import pytest

from jgalign.io.errors import InputError
from jgalign.io.mapping import read_mapping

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
