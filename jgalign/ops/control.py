"""Control flow that runs from the host on concrete values, and stays cheap under `vmap` on traced ones."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

Operand = TypeVar("Operand")
Tree = TypeVar("Tree")
# Turns in one launch of a GPU. More of them are a little faster, and take far longer to compile.
UNROLL = 5


def for_device(cpu: int, accelerator: int) -> int:
    """The size that suits the default device."""
    return cpu if jax.default_backend() == "cpu" else accelerator


def traced(tree: Any) -> bool:
    """Whether any value in `tree` is known only to a transformation such as `jit` or `vmap`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def fetched(tree: Tree) -> tuple[ModuleType, Tree]:
    """`jax.numpy` and `tree` if that is traced, and else NumPy and a copy on the host.

    This is for bookkeeping on a few numbers, which would take far longer to compile than to do.
    """
    return (jnp, tree) if traced(tree) else (np, jax.device_get(tree))


def both_ways(function: Callable[[Operand, Operand], Tree], first: Operand, second: Operand) -> tuple[Tree, Tree]:
    """`function(first, second)` and `function(second, first)`, compiled only once if the two have one shape."""
    if jax.tree.map(jnp.shape, jax.tree.leaves(first)) != jax.tree.map(jnp.shape, jax.tree.leaves(second)):
        return function(first, second), function(second, first)
    ways = jax.lax.map(
        lambda forth: function(choose(forth, first, second), choose(forth, second, first)), jnp.array([True, False])
    )
    return jax.tree.map(lambda leaf: leaf[0], ways), jax.tree.map(lambda leaf: leaf[1], ways)


def repeat(wanted: Callable[[Tree], Bool[Array, ""]], turn: Callable[[Tree], Tree], state: Tree) -> Tree:
    """Apply `turn` while it is `wanted`."""
    while not traced(going := wanted(state)):
        if not going:
            return state
        state = turn(state)
    return jax.lax.while_loop(wanted, turn, state)


def some_turns(
    wanted: Callable[[Tree], Bool[Array, ""]], turn: Callable[[Tree], Tree], state: Tree, count: int
) -> Tree:
    """Apply `turn` while it is `wanted` or, on an accelerator, `count` times. The caller goes on from there.

    A GPU waits for its host at every check of a loop whose length it does not know. Between unrolled turns, what only
    `wanted` would look at is not computed.
    """
    turn = jax.jit(turn)
    return _by_platform(
        lambda state: jax.lax.while_loop(wanted, turn, state),
        lambda state: jax.lax.fori_loop(0, count, lambda _, old: turn(old), state, unroll=UNROLL),
        state,
    )


def at_least_once(wanted: Callable[[Tree], Bool[Array, ""]], turn: Callable[[Tree], Tree], state: Tree) -> Tree:
    """Apply `turn` while it is `wanted`, as it must be at first. An accelerator is spared that first check."""
    turn = jax.jit(turn)
    return _by_platform(
        lambda state: jax.lax.while_loop(wanted, turn, state),
        lambda state: jax.lax.while_loop(wanted, turn, turn(state)),
        state,
    )


def _by_platform(cpu: Callable[[Tree], Tree], accelerator: Callable[[Tree], Tree], state: Tree) -> Tree:
    result: Tree = jax.lax.platform_dependent(state, cpu=cpu, default=accelerator)
    return result


def when(wanted: Bool[Array, ""], make: Callable[[Operand], Tree], operand: Operand, otherwise: Tree | None) -> Tree:
    """`make(operand)` if `wanted`, else `otherwise`, which is None where the result will not be looked at.

    Unlike a `cond`, this loop of one turn or none is skipped if no run of a batch wants it.
    """
    if not traced(wanted):
        return make(operand) if wanted else otherwise  # type: ignore[return-value]

    def turn(carry: tuple[Array, Tree]) -> tuple[Array, Tree]:
        # XLA moves what does not depend on the carry out of a loop, where it would always run.
        same = jax.tree.map(lambda leaf: jnp.where(carry[0], leaf, jnp.zeros_like(leaf)), operand)
        return ~carry[0], make(same)

    first = blank(make, operand) if otherwise is None else otherwise
    return jax.lax.while_loop(lambda carry: carry[0], turn, (wanted, first))[1]


def blank(function: Callable[..., Tree], *arguments: Any) -> Tree:
    """Zeros in the shape of `function(*arguments)`."""
    zeros: Tree = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, *arguments))
    return zeros


def choose(first: Bool[Array, ""], this: Tree, that: Tree) -> Tree:
    """`this` if `first`, else `that`."""
    if not traced(first):
        return this if first else that
    chosen: Tree = jax.tree.map(lambda one, other: jnp.where(first, one, other), this, that)
    return chosen


def refuse_gradients(tree: Tree, name: str) -> Tree:
    """`tree` as it is, with an error that says what to do if it is differentiated."""

    @jax.custom_jvp
    def same(leaf: Array) -> Array:
        return leaf

    @same.defjvp
    def _(primals: Any, tangents: Any) -> Any:
        raise TypeError(
            f"{name} searches among matchings, and has no gradient. Call it on jax.lax.stop_gradient of its inputs, "
            "and differentiate through the Mapping that it returns, through jgalign.fit on the rows that "
            "jgalign.match pairs, or through jgalign.alignment_loss."
        )

    guarded: Tree = jax.tree.map(lambda leaf: same(leaf) if traced(leaf) else leaf, tree)
    return guarded


def finite_only(tree: Tree) -> Tree:
    """`tree` with 0 for every number that is not finite. A status tells of those, and they go no further."""
    xp, tree = fetched(tree)
    cleaned: Tree = jax.tree.map(lambda leaf: xp.where(xp.isfinite(leaf), leaf, xp.zeros_like(leaf)), tree)
    return cleaned
