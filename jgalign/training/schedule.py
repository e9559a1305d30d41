"""A whole training run, as a host loop over chunks of text."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from typing import TypeVar

import jax
import numpy as np
from jaxtyping import Array, Float

from jgalign.training import batches, trainer
from jgalign.training.config import Config

SUBSAMPLING = 5e-4

Item = TypeVar("Item")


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
    anchored: bool = False,
) -> Iterator[tuple[trainer.State, Float[Array, ""]]]:
    """The state and the mean loss after each of `chunks`. Each state is used up by the next.

    `read`, `length` and `chances` are as in `batches.chunk`, and `anchored` as in `trainer.step`.
    """
    loss = None
    for index in chunks:
        stack, count = batches.chunk(read, length, chances, seed, index)
        # The batches were made while the chunk before ran; waiting for it keeps chunks from piling up in memory.
        jax.block_until_ready(loss)
        key = jax.random.fold_in(jax.random.key(seed), index)
        state, loss = trainer.advance(key, state, stack, count, config, anchored)
        yield state, loss


def side_by_side(runs: Sequence[Iterator[Item]]) -> Iterator[tuple[int, Item]]:
    """The items of several runs as they come, each with its run's number. A run waits while its item is looked at.

    Each has a thread, since one run's small steps keep little more than one core busy.
    """
    with ThreadPoolExecutor(len(runs)) as pool:
        pending = {pool.submit(next, each, None): number for number, each in enumerate(runs)}
        while pending:
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                number = pending.pop(future)
                if (item := future.result()) is not None:
                    yield number, item
                    pending[pool.submit(next, runs[number], None)] = number
