"""How long a text is trained, and how several runs share the cores."""

from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from typing import TypeVar

SUBSAMPLING = 5e-4

Item = TypeVar("Item")


def default_epochs(tokens: int) -> int:
    """More passes over less text.

    >>> [default_epochs(tokens) for tokens in (500_000, 10_000_000, 100_000_000)]
    [34, 8, 3]
    """
    return min(max(round(24_000 / tokens**0.5), 3), 50)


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
