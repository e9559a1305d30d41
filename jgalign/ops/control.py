"""Control flow that stays cheap under `vmap`."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

Tree = TypeVar("Tree")


def when(wanted: Bool[Array, ""], make: Callable[[PRNGKeyArray], Tree], key: PRNGKeyArray, otherwise: Tree) -> Tree:
    """`make(key)` if `wanted`. Unlike a `cond`, this loop of one turn or none is skipped if no run wants it."""

    def turn(carry: tuple[Array, Tree]) -> tuple[Array, Tree]:
        # XLA moves what does not depend on the carry out of a loop, where it would always run.
        same = jnp.where(carry[0], key, jax.random.fold_in(key, 0))
        return ~carry[0], make(same)

    return jax.lax.while_loop(lambda carry: carry[0], turn, (wanted, otherwise))[1]
