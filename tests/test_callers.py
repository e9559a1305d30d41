"""Settings and inputs that users' own programs bring along."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg

import jgalign
from jgalign.bitext import batches, decoding, training
from jgalign.bitext.config import Config
from jgalign.bitext.text import Bitext
from jgalign.evaluation.retrieval import translate
from jgalign.evaluation.translation import translation_ranks
from jgalign.io.encoder import read_encoder
from jgalign.ops.orthogonal import procrustes
from jgalign.ops.transport import sinkhorn
from jgalign.retrieval.criteria import CRITERIA
from tests.io.test_encoder import saved
from tests.kernels import KERNELS
from tests.planted import clustered, copy_of, normal, parallel, rotation


@pytest.fixture
def strict():
    """Set for the whole process, as a user's program does, so that threads see it too."""
    jax.config.update("jax_numpy_rank_promotion", "raise")
    jax.config.update("jax_numpy_dtype_promotion", "strict")
    yield
    jax.config.update("jax_numpy_rank_promotion", "allow")
    jax.config.update("jax_numpy_dtype_promotion", "standard")


@pytest.mark.usefixtures("strict")
def test_a_whole_alignment_under_strict_promotion():
    x = clustered(1, 300, 16)
    y, truth = copy_of(x)
    mapping, status = jgalign.align(jax.random.key(0), x, y)
    assert status.message.startswith("aligned")
    np.testing.assert_array_equal(jgalign.match(mapping, x, y).indices, truth)


@pytest.mark.usefixtures("strict")
def test_a_model_links_text_that_was_prepared_without_it():
    pairs, links = parallel(0)
    trained = training.train(batches.prepare(Bitext.from_pairs(pairs), Config()), Config())
    new = batches.prepare(Bitext.from_pairs(pairs[:-6:-1]), trained.config)
    assert list(decoding.link(trained, new).sentences()) == [list(map(tuple, each)) for each in links[:-6:-1]]


@pytest.mark.usefixtures("strict")
def test_an_encoder_runs_under_strict_promotion(tmp_path):
    saved(tmp_path)
    assert np.isfinite(read_encoder(str(tmp_path))([["ab", "c"]])[0].states).all()


def test_bfloat16_is_solved_as_well_as_its_digits_allow():
    x = normal(0, 200, 50).astype(jnp.bfloat16)
    y = (x.astype("f4") @ rotation(0, 50)).astype(jnp.bfloat16)
    wide = x.astype(float), y.astype(float)
    residuals = [
        np.linalg.norm(wide[0] @ np.asarray(turn, float) - wide[1])
        for turn in (procrustes(x, y), scipy.linalg.orthogonal_procrustes(*wide)[0])
    ]
    assert residuals[0] < 1.01 * residuals[1]
    transport = sinkhorn(x, 0.5)
    assert transport.converged
    assert np.linalg.norm(np.asarray(transport.plan, float).sum(axis=1) - 1) < 1e-3


@pytest.mark.parametrize("name", ["log_sinkhorn", "csls_neighbours", "spearman", "kl_divergence, full", "fit"])
def test_half_precision_comes_back_as_float32(name):
    function, arguments, _ = KERNELS[name]
    narrow = jax.tree.map(lambda leaf: leaf.astype(jnp.bfloat16), arguments(0))
    assert jax.eval_shape(function, *narrow) == jax.eval_shape(function, *arguments(0))


def test_a_table_that_is_no_array_is_taken_as_one():
    class Frame:
        """Like pandas's, it has `astype` but no `dtype`."""

        astype = None

        def __array__(self, dtype=None, copy=None):
            return np.eye(3, dtype=dtype)

    assert translate(Frame(), Frame(), np.arange(3)).indices.tolist() == [[0], [1], [2]]


def test_a_row_out_of_range_is_an_error_or_in_compiled_code_gets_nothing():
    x, rows = np.eye(3, dtype="f4"), np.array([2, 3, -1])
    with pytest.raises(ValueError, match="from 0 to 2, but one is 3"):
        translate(x, x, rows)
    found = jax.jit(translate)(x, x, rows)
    assert (found.indices[:, 0].tolist(), np.isfinite(found.scores[:, 0]).tolist()) == (
        [2, -1, -1],
        [True, False, False],
    )
    assert jax.jit(translation_ranks)(x, x, rows, np.full((3, 1), 2)).tolist() == [1, 4, 4]


@pytest.mark.parametrize("criterion", CRITERIA[3:])
def test_one_singular_covariance_spoils_no_other_word(criterion):
    factor = np.tile(np.eye(10, dtype="f4"), (8, 1, 1)) / 10
    factor[3, 0, 0] = 0
    side, others = jgalign.Embedding(normal(0, 8, 10), None, factor), np.array([0, 1, 2, 4, 5, 6, 7])
    found = translate(side, side, others, 2, criterion)
    np.testing.assert_array_equal(found.indices[:, 0], others)
    assert np.isfinite(found.scores).all()
