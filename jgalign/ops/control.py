"""Control flow that stays cheap under `vmap`."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

Operand = TypeVar("Operand")
Tree = TypeVar("Tree")


def when(wanted: Bool[Array, ""], make: Callable[[Operand], Tree], operand: Operand, otherwise: Tree) -> Tree:
    """`make(operand)` if `wanted`. Unlike a `cond`, this loop of one turn or none is skipped if no run wants it."""

    def turn(carry: tuple[Array, Tree]) -> tuple[Array, Tree]:
        # XLA moves what does not depend on the carry out of a loop, where it would always run.
        same = jax.tree.map(lambda leaf: jnp.where(carry[0], leaf, jnp.zeros_like(leaf)), operand)
        return ~carry[0], make(same)

    return jax.lax.while_loop(lambda carry: carry[0], turn, (wanted, otherwise))[1]
