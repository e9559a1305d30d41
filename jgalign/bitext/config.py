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
        model: Where a word looks for its partner: anywhere (ibm1), by a table of distances from the
            diagonal (ibm2), by fast_align's one parameter (diagonal), or by the jump from the word before (hmm).
        joint: Count the product of the two directions' posteriors, so that they learn to agree.
        sparse: Estimate translations by variational Bayes, under a Dirichlet prior of `concentration`.
        first_rounds: Rounds of IBM 1 that come first.
        rounds: Rounds of `model`.
        prefix: Words that share this many first letters back each other up.
        learn_positions: Whether EM also updates the distances, the tension or the jumps.
        learn_copies: Whether to train on pairs whose two sides are the same, which are mostly untranslated text.
        null_rate: The chance that a word has no partner. IBM 1 takes the null word for one more position.
        concentration: See `sparse`.
        backoff: How many observations the translations of a word's prefix count for.
        spelling: How many observations it counts for that two words are spelled the same.
        threshold: Two words are linked if their `choice.link_scores` pass this.
        temperature: With an encoder, an emission grows e times for this much more similarity.
        null_similarity: The similarity that the null word has with any word.
        table_weight: With an encoder, the power of the table's probabilities.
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


# `fast_align -d -o -v`, but for an exact update of the tension.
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
