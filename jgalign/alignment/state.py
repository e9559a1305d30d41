"""What the driver knows between two steps."""

import enum
from typing import NamedTuple

from jaxtyping import Array, Bool, Float, Int

from jgalign.alignment.status import Status
from jgalign.mapping import Mapping


class Pairs(enum.IntEnum):
    """Which given pairs a start uses: none, all, all and the words that are spelled alike, or every other one."""

    NONE = 0
    GIVEN = 1
    SPELLED = 2
    HALF = 3


class Refinement(enum.IntEnum):
    """How the best start is refined. `refine` serves the first two, and also follows `refine_mixture`."""

    NEIGHBOURS = 0
    THOROUGH = 1
    MIXTURE = 2
    TRANSPORT = 3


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
    """The best start so far: its self-learned map, its verdict and standing, its view, and its `Refinement`."""

    mapping: Mapping
    status: Status
    standing: Float[Array, ""]
    view: View
    refinement: Int[Array, ""]


class State(NamedTuple):
    """The best start, the best finished map with its verdict, and the record of all starts."""

    best: Best
    mapping: Mapping
    status: Status
    curves: Curves
