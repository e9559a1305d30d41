"""A corpus with the settings by which it is trained."""

import dataclasses
import functools
from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import Array, Float

from jgalign.embedding import Embedding
from jgalign.ops.compiling import stage
from jgalign.ops.sampling import fold_in
from jgalign.text.corpus import Corpus
from jgalign.training import batches, ngrams, schedule, trainer
from jgalign.training.config import Config

_init, _embedding = stage(trainer.init), stage(trainer.embedding)


@dataclasses.dataclass(frozen=True)
class Text:
    """One language's corpus and training settings, on the host.

    Attributes:
        corpus: From `io.corpus.read_corpus`.
        config: The trainer's settings.
        epochs: Passes over the corpus; by default, more for a shorter one.
        subsampling: word2vec's threshold for frequent words, or 0.
        spelling: The weight of character n-grams in the result, or 0.
        seed: It decides the first means and every batch.
    """

    corpus: Corpus
    config: Config = dataclasses.field(default_factory=Config)
    epochs: int | None = None
    subsampling: float = schedule.SUBSAMPLING
    spelling: float = 1.0
    seed: int = 0

    @property
    def passes(self) -> int:
        """The number of epochs: `epochs`, or the default for this corpus."""
        return self.epochs or schedule.default_epochs(int(self.corpus.counts.sum()))

    @property
    def chunks(self) -> int:
        """The number of chunks in all epochs together."""
        return self.passes * batches.chunks_an_epoch(self.corpus.length)

    def init(self, means: np.ndarray | None = None, variance: float = trainer.INITIAL_VARIANCE) -> trainer.State:
        """`trainer.init` for this vocabulary."""
        counts = self.corpus.counts.astype(np.float32)
        return _init(jax.random.key(self.seed), counts, self.config, means, variance)  # type: ignore[arg-type]

    def run(self, state: trainer.State, chunks: range, anchored: bool = False) -> Iterator[trainer.State]:
        """The state after each of `chunks`. Each state's buffers are donated to the next, so copy one to keep it."""
        chances, loss = batches.keep_chances(self.corpus.counts, self.subsampling), None
        for index in chunks:
            stack, count = batches.chunk(self.corpus.read, self.corpus.length, chances, self.seed, index)
            # The batches were made while the chunk before ran; waiting for it keeps chunks from piling up in memory.
            jax.block_until_ready(loss)
            key = fold_in(jax.random.key(self.seed), index)
            state, loss = trainer.advance(key, state, stack, count, self.config, anchored)
            yield state

    def embedding(self, state: trainer.State) -> Embedding:
        """The trained embedding, smoothed by character n-grams."""
        plain = _embedding(state, self.config)
        return plain._replace(mean=self._smoothed(plain.mean))

    def centres(self, state: trainer.State) -> Embedding:
        """The smoothed embedding from the words' means as centres, without their means as contexts."""
        means = state.words.parameters[:, : self.config.dimension]
        return _embedding(state, self.config)._replace(mean=self._smoothed(means))

    def _smoothed(self, means: Float[Array, "v d"]) -> Float[Array, "v d"]:
        if not self.spelling:
            return means
        return ngrams.smooth(means, self.corpus.counts.astype(np.float32), self._ngrams, self.spelling)

    @functools.cached_property
    def _ngrams(self) -> ngrams.Ngrams:
        return ngrams.ngrams(self.corpus.words)
