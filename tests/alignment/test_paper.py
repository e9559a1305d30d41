import dataclasses

import jax
import numpy as np
import pytest

import jgalign
from jgalign import Embedding, PaperConfig
from jgalign.alignment import paper
from jgalign.io.checkpoint import read_checkpoint, write_checkpoint
from tests.planted import clustered, copy_of, normal, recovered, rotation, unit

pytestmark = pytest.mark.slow
KEY = jax.random.key(0)
SHORT = PaperConfig(epochs=2, steps=60, start_steps=30)


def test_a_small_vocabulary_aligns_and_the_host_loop_agrees():
    x = clustered(0, 300, 12) * np.linspace(2, 0.5, 12, dtype="f4")
    y, truth = copy_of(x)
    mapping, status = jgalign.align(KEY, x, y, SHORT)
    assert status.verdict == "aligned"
    assert recovered(mapping, x, y, truth) > 0.98
    stages = []
    hosted = jgalign.align_with_progress(KEY, x, y, SHORT, progress=lambda stage, *_: stages.append(stage))
    np.testing.assert_allclose(hosted.mapping.source.matrix, mapping.source.matrix, atol=1e-3)
    assert list(dict.fromkeys(stages))[:3] == ["convex start", "epoch 1", "epoch 2"]
    # With no step and a plan that is all entropy, the map stays wrong although the spaces can be aligned.
    wrong = jgalign.align(KEY, x, y, dataclasses.replace(SHORT, rate=0.0, epsilon=1e6))
    assert recovered(wrong.mapping, x, y, truth) < 0.2
    assert not wrong.status.aligned


@pytest.mark.parametrize("seed", [0, 1])
def test_variances_recover_a_rotation_that_the_means_cannot(seed):
    """Means uniform on a sphere look alike under every rotation; each variance tells where its mean lies."""
    x, z, truth = unit(normal(seed, 1500, 3)), unit(normal(seed + 10, 1500, 3)), rotation(seed + 5, 3)
    source, target = Embedding(x, 1.1 + x), Embedding(z @ truth, 1.1 + z)

    def error(config):
        problem = paper.prepare(source, target, config)
        state = paper.advance(KEY, paper.init(problem, config), 60, problem, config, 200)
        return np.abs(state.rotation - truth).max()

    config = PaperConfig(start_words=200, start_steps=10)
    assert error(config) < 0.15
    assert error(dataclasses.replace(config, covariance_steps=0)) > 0.5


def test_a_dictionary_is_refused():
    with pytest.raises(ValueError, match="no dictionary"):
        jgalign.align(KEY, normal(0, 9, 3), normal(1, 9, 3), SHORT, dictionary=[[0, 0]])


def test_a_run_resumes_from_a_checkpoint_between_epochs(tmp_path):
    key, config = jax.random.key(0), jgalign.PaperConfig(epochs=2, steps=8, batch_size=40, start_steps=3)
    problem = paper.prepare(*(jgalign.Embedding(clustered(seed, 100, 10)) for seed in range(2)), config)
    first = paper.advance(key, paper.init(problem, config), 8, problem, config, 40)
    write_checkpoint(tmp_path / "state.npz", "planted", 1, first)
    epochs, restored = read_checkpoint(tmp_path / "state.npz", "planted", jax.eval_shape(paper.init, problem, config))
    whole, resumed = (paper.advance(key, state, 10, problem, config, 80) for state in (first, restored))
    assert (epochs, resumed.steps) == (1, 10)
    np.testing.assert_array_equal(resumed.rotation, whole.rotation)
