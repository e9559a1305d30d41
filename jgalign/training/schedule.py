"""A whole training run, as a host loop over chunks of text."""

from collections.abc import Callable, Iterator

import jax
import numpy as np
from jaxtyping import Array, Float

from jgalign.training import batches, trainer
from jgalign.training.config import Config

SUBSAMPLING = 5e-4


def default_epochs(tokens: int) -> int:
    """More passes over less text.

    >>> [default_epochs(tokens) for tokens in (500_000, 10_000_000, 100_000_000)]
    [34, 8, 3]
    """
    return min(max(round(24_000 / tokens**0.5), 3), 50)


def run(
    state: trainer.State,
    read: Callable[[int, int], np.ndarray],
    length: int,
    chances: np.ndarray,
    config: Config,
    seed: int,
    chunks: range,
) -> Iterator[tuple[trainer.State, Float[Array, ""]]]:
    """The state and the mean loss after each of `chunks`. Each state is used up by the next.

    `read`, `length` and `chances` are as in `batches.chunk`.
    """
    loss = None
    for index in chunks:
        stack, count = batches.chunk(read, length, chances, seed, index)
        # The batches were made while the chunk before ran; waiting for it keeps chunks from piling up in memory.
        jax.block_until_ready(loss)
        state, loss = trainer.advance(jax.random.fold_in(jax.random.key(seed), index), state, stack, count, config)
        yield state, loss
