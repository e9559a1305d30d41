"""The choices and defaults that the command shares with the library. Nothing here imports JAX or NumPy."""

from typing import Literal

Criterion = Literal["csls", "nn", "euclidean", "dispersion", "wasserstein", "kl", "likelihood"]
Heuristic = Literal[
    "forward", "reverse", "intersection", "union", "grow-diag", "grow-diag-final", "grow-diag-final-and"
]
LinkMode = Literal["posterior", Heuristic]
LinkModel = Literal["ibm1", "ibm2", "diagonal", "hmm"]
Subwords = Literal["sentencepiece", "wordpiece", "bpe"]
LinkFormat = Literal["positions", "words", "offsets"]
Energy = Literal["kl", "likelihood"]
Covariance = Literal["spherical", "diagonal"]
VectorType = Literal["float16", "float32", "float64"]

# The command's criterion for `rank_translations`.
RANKED = "ranked"
MAX_STARTS, COSTLY_STARTS = 12, 8
LINK_MODE: LinkMode = "posterior"
DIMENSION, MIN_COUNT, ROUNDS = 100, 5, 3
TRAIN_MAX_WORDS, LEXICON_MAX_WORDS = 500_000, 20_000
CHECKPOINT_SECONDS = 60
ENERGY: Energy = "kl"
COVARIANCE: Covariance = "spherical"
