"""What the driver knows between two steps."""

import enum
from typing import NamedTuple

from jaxtyping import Array, Bool, Float, Int

from jgalign.alignment.status import Status
from jgalign.mapping import Mapping


class Pairs(enum.IntEnum):
    """Which pairs a start takes for known: none, the dictionary, or that and the words that are spelled alike."""

    NONE = 0
    GIVEN = 1
    SPELLED = 2


class Curves(NamedTuple):
    """How each start went, in the order of the list of starts. One that was not made has zeros.

    Attributes:
        made: Whether the start was made.
        contrast: Its `Status.contrast` after self-learning.
        distance: For each round of that self-learning, the mean squared distance from a row to its nearest neighbour
            on the other side.
    """

    made: Bool[Array, " starts"]
    contrast: Float[Array, " starts"]
    distance: Float[Array, "starts rounds"]


class View(NamedTuple):
    """How a start sees the problem.

    Attributes:
        order: Which of the clouds' `orders` is in use.
        pairs: A value of `Pairs`.
        masks: The rows that take part, if a copied part may have to be left out.
    """

    order: Int[Array, ""]
    pairs: Int[Array, ""]
    masks: tuple[Bool[Array, " n"], Bool[Array, " m"]] | None


class Best(NamedTuple):
    """The best start so far: what self-learning made of it, its verdict, its view, and whether it was a costly one."""

    mapping: Mapping
    status: Status
    view: View
    costly: Bool[Array, ""]


class State(NamedTuple):
    """The best start, the best finished map with its verdict, and the record of all starts."""

    best: Best
    mapping: Mapping
    status: Status
    curves: Curves
