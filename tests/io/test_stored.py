"""The files in tests/stored were written by the release that each format version came with."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jgalign
from jgalign.alignment import paper
from jgalign.io.checkpoint import read_checkpoint, write_checkpoint
from jgalign.io.errors import InputError
from jgalign.io.mapping import read_mapping, write_mapping
from tests.io.test_encoder import saved
from tests.planted import normal

STORED = Path(__file__).parent.parent / "stored"


def test_a_mapping_of_version_1_maps_as_it_did_and_also_into_the_raw_target():
    mapping = read_mapping(STORED / "mapping-1.npz")
    np.testing.assert_allclose(mapping.map_source([3.0, 4.0]), [0, 1], atol=1e-6)
    np.testing.assert_allclose(mapping.map_target([-3.0, 4.0]), [-1, 0], atol=1e-6)
    np.testing.assert_allclose(mapping.to_target([3.0, 4.0]), [0, 5], atol=1e-5)


def test_a_mapping_of_version_2_maps_as_it_did():
    """It was fitted to y = 3 * x[::-1] + 2, with a little noise."""
    mapping, x, y = read_mapping(STORED / "mapping-2.npz"), [1.0, 2.0, 0.0, -1.0], [-1.0, 2.0, 8.0, 5.0]
    np.testing.assert_allclose(mapping.map_source(x), [-1.06350, -0.38200, 0.46082, 0.02776], atol=1e-4)
    np.testing.assert_allclose(mapping.map_target(y), [-1.05732, -0.37829, 0.46801, 0.02047], atol=1e-4)
    np.testing.assert_allclose(mapping.to_target(x), y, atol=0.06)
    np.testing.assert_allclose(mapping.to_source(y), x, atol=0.02)


def test_a_mapping_of_the_present_version_comes_back_whole(tmp_path):
    x = normal(0, 40, 12)
    mapping = jgalign.fit(x, 5 * x + normal(1, 40, 12))
    write_mapping(tmp_path / "mapping.npz", mapping)
    np.testing.assert_array_equal(read_mapping(tmp_path / "mapping.npz").to_target(x), mapping.to_target(x))


def test_a_checkpoint_of_version_1_opens():
    chunks, state = read_checkpoint(STORED / "checkpoint-1.npz", "run", paper.State(np.eye(2), np.int32(0)))
    assert (chunks, state.steps, state.rotation.tolist()) == (2, 7, [[0, 1], [1, 0]])


def test_a_links_model_of_version_1_aligns_new_text(run, tmp_path):
    (tmp_path / "new.txt").write_text("a dog ||| un chien\n")
    assert run("links", tmp_path / "new.txt", "--load", STORED / "links-1.npz")[:2] == (0, "0-0 1-1\n")


def test_links_models_of_version_2_give_the_probabilities_that_they_gave(run, tmp_path):
    new = tmp_path / "new.txt"
    new.write_text("a dog ||| un chien\n")
    assert run("links", new, "--load", STORED / "links-2.npz", "--probabilities")[:2] == (0, "0-0:0.987 1-1:0.993\n")
    new.write_text("gh ef ||| hg fe\n")
    command = "links", new, "--load", STORED / "links-2-encoder.npz", "--probabilities"
    assert "if that has moved, pass --encoder" in run(*command)[2]
    saved(tmp_path)
    assert run(*command, "--encoder", tmp_path)[:2] == (0, "0-0:0.976 0-1:0.534 1-0:0.534 1-1:0.977\n")


def test_a_checkpoint_keeps_typed_keys_and_bfloat16(tmp_path):
    state = {"keys": jax.random.split(jax.random.key(3, impl="rbg")), "weights": jnp.array([1.5, -3], jnp.bfloat16)}
    write_checkpoint(tmp_path / "state.npz", "run", 1, state)
    for like in (state, jax.eval_shape(lambda: state)):
        back = read_checkpoint(tmp_path / "state.npz", "run", like)[1]
        assert all(back[name].dtype == leaf.dtype and (back[name] == leaf).all() for name, leaf in state.items())
    with pytest.raises(InputError, match="another shape"):
        read_checkpoint(tmp_path / "state.npz", "run", [state["keys"]])
