"""Settings of word alignment. Modes and counts are static; rates and weights are traced."""

import dataclasses

import jax

from jgalign.options import LinkModel
from jgalign.settings import Scalar, static


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """A word alignment model and how it is trained.

    Attributes:
        model: The prior on a partner's position: uniform (ibm1), a table of distances from the diagonal (ibm2),
            fast_align's one parameter (diagonal), or a table of jumps from the previous word's partner (hmm).
        joint: Count the product of the two directions' posteriors, so that they learn to agree.
        sparse: Estimate translations by variational Bayes, under a Dirichlet prior of `concentration`.
        first_rounds: Rounds of IBM 1 that come first.
        rounds: Rounds of `model`.
        prefix: A word's translations are smoothed towards those of words that share this many first letters.
        learn_positions: Whether EM also updates the distances, the tension or the jumps.
        learn_copies: Whether to train on pairs whose two sides are the same, which are mostly untranslated text.
        null_rate: The chance that a word has no partner. IBM 1 ignores it, and treats the null word as a position.
        concentration: The parameter of the Dirichlet prior of `sparse`.
        backoff: The weight of that smoothing, as a pseudo-count.
        spelling: The pseudo-count of two words that are spelled the same. Similar spellings get a part of it.
        threshold: Two words are linked if their `choice.link_scores` pass this.
        temperature: With an encoder, an emission is multiplied by exp(similarity / temperature).
        null_similarity: The similarity that the null word has with any word.
        table_weight: With an encoder, the exponent of the table's probabilities in an emission.
    """

    model: LinkModel = static("hmm")
    joint: bool = static(True)
    sparse: bool = static(False)
    first_rounds: int = static(3, least=0)
    rounds: int = static(3)
    prefix: int = static(4)
    learn_positions: bool = static(True)
    learn_copies: bool = static(False)
    null_rate: Scalar = 0.15
    concentration: Scalar = 0.01
    backoff: Scalar = 5.0
    spelling: Scalar = 0.5
    threshold: Scalar = 0.4
    temperature: Scalar = 0.04
    null_similarity: Scalar = 0.4
    table_weight: Scalar = 0.75


# The settings of `fast_align -d -o -v`. The one difference is that the tension's update is exact here.
FAST_ALIGN = Config(
    model="diagonal",
    joint=False,
    sparse=True,
    first_rounds=0,
    rounds=4,
    null_rate=0.08,
    backoff=0.0,
    spelling=0.0,
    learn_copies=True,
)
