"""Settings of the trainer. Sizes and modes are static; rates and bounds are traced."""

import dataclasses

import jax

from jgalign.options import COVARIANCE, DIMENSION, ENERGY, Covariance, Energy
from jgalign.settings import Scalar, static


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """Gaussian embeddings after Vilnis and McCallum (2015).

    Attributes:
        dimension: The length of a mean.
        energy: How a word is compared with a context: by KL(context || word), or by expected likelihood.
        covariance: One variance a word, or one for each dimension.
        window: How many words on either side are context. Nearer ones have more weight.
        negatives: How many random contexts each true context is ranked against.
        rate: Adagrad's learning rate for the means.
        variance_rate: Adagrad's learning rate for the logarithms of the variances.
        margin: By how much a true context's energy should beat a random one's; None for the softmax loss.
        max_length: The upper bound on a mean's Euclidean norm.
        min_variance: The lower bound on each variance.
        max_variance: The upper bound on each variance.
    """

    dimension: int = static(DIMENSION)
    energy: Energy = static(ENERGY)
    covariance: Covariance = static(COVARIANCE)
    window: int = static(5)
    negatives: int = static(32)
    rate: Scalar = 0.2
    variance_rate: Scalar = 0.04
    margin: Scalar | None = None
    max_length: Scalar = 5.0
    min_variance: Scalar = 0.2
    max_variance: Scalar = 5.0
