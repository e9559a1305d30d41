"""How long a text is trained, and how several runs share the cores."""

from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from typing import TypeVar

SUBSAMPLING = 5e-4

Item = TypeVar("Item")


def default_epochs(tokens: int) -> int:
    """The default number of epochs, which is higher for a shorter text.

    >>> [default_epochs(tokens) for tokens in (500_000, 10_000_000, 100_000_000)]
    [34, 8, 3]
    """
    return min(max(round(24_000 / tokens**0.5), 3), 50)


def side_by_side(runs: Sequence[Iterator[Item]]) -> Iterator[tuple[int, Item]]:
    """Advance several iterators in parallel, and yield each item with its iterator's index as soon as it is ready.

    An iterator does not advance until the caller has finished with its last item. Each has a thread, because one
    training run keeps little more than one core busy.
    """
    with ThreadPoolExecutor(len(runs)) as pool:
        pending = {pool.submit(next, each, None): number for number, each in enumerate(runs)}
        while pending:
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                number = pending.pop(future)
                if (item := future.result()) is not None:
                    yield number, item
                    pending[pool.submit(next, runs[number], None)] = number
