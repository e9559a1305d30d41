"""Whole numbers, such as quantised vectors, give what the same numbers give as floats."""

import jax
import numpy as np
import pytest

import jgalign
from jgalign import Embedding
from jgalign.alignment import covariance, refinement, relaxation
from jgalign.evaluation import lexical
from jgalign.mapping import sphere_map
from jgalign.ops import gaussian, log_transport, neighbours, orthogonal, transport

KERNELS = {
    "nearest_neighbours": lambda x, y: neighbours.nearest_neighbours(x, y, 2),
    "hubness": neighbours.hubness,
    "csls_neighbours": lambda x, y: neighbours.csls_neighbours(x, y, y[:, 0]),
    "top_products": lambda x, y: neighbours.top_products(x, y, 2, bias=y[:, 0]),
    "sinkhorn": lambda x, _: transport.sinkhorn(x, 50).plan,
    "log_sinkhorn": lambda x, _: log_transport.log_sinkhorn(x, 50).plan,
    "procrustes": orthogonal.procrustes,
    "nearest_orthogonal": lambda x, _: orthogonal.nearest_orthogonal(x[:3]),
    "reweight": lambda x, y: refinement.reweight(x, y, x[:, 0]),
    "relaxation_start": lambda x, y: relaxation.relaxation_start(x, y, steps=1, epsilon=50),
    "objective": lambda x, y: covariance.objective(x[:3], Embedding(x[:3], y[:3]), Embedding(y[:3], x[:3]), y[:3]),
    "squared_wasserstein": lambda x, y: gaussian.squared_wasserstein(Embedding(x, y), Embedding(y, x)),
    "kl_divergence": lambda x, y: gaussian.kl_divergence(Embedding(x, y), Embedding(y, x)),
    "covariance": lambda x, y: Embedding(x, y, x[..., None]).covariance(),
    "sphere_map": lambda x, y: sphere_map(x).apply(y),
    "alignment_loss": jgalign.alignment_loss,
    "spearman": lambda x, y: lexical.spearman(x[:, 0], y[:, 0]),
    "best_f1": lambda x, y: lexical.best_f1(x[:, 0], y[:, 0] > 60),
}


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64])
def test_integers_equal_floats(name, dtype):
    x, y = np.random.default_rng(0).integers(1, 128, (2, 8, 3))
    found, expected = (KERNELS[name](x.astype(each), y.astype(each)) for each in (dtype, np.float32))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5, strict=True), found, expected)
