"""Control flow that stays cheap under `vmap`."""

from collections.abc import Callable
from typing import TypeVar

import jax
from jaxtyping import Array, Bool

Tree = TypeVar("Tree")


def when(wanted: Bool[Array, ""], make: Callable[[], Tree], otherwise: Tree) -> Tree:
    """`make()` if `wanted`. Unlike a `cond`, this loop of one turn or none is skipped if no run of a batch wants it."""

    def turn(carry: tuple[Array, Tree]) -> tuple[Array, Tree]:
        return ~carry[0], make()

    return jax.lax.while_loop(lambda carry: carry[0], turn, (wanted, otherwise))[1]
