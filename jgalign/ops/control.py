"""Loops and branches that work on concrete values, under `vmap` and under `shard_map`.

The package takes `while_loop`, `fori_loop`, `scan` and `switch` from here and not from `jax.lax`.
"""

import functools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

Operand = TypeVar("Operand")
Output = TypeVar("Output")
Tree = TypeVar("Tree")
# Iterations that an accelerator unrolls. More run a little faster, but take far longer to compile.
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


def while_loop(wanted: Callable[[Tree], Any], turn: Callable[[Tree], Tree], state: Tree) -> Tree:
    """`jax.lax.while_loop` that also works under `shard_map`, from a first state that is constant."""
    if not _manual_axes():
        return jax.lax.while_loop(wanted, turn, state)
    state = _varying_with(state, lambda state: (wanted(state), turn(state)))
    return jax.lax.while_loop(wanted, lambda old: _varying(turn(old), _varying_axes(old)), state)


def fori_loop(lower: Any, upper: Any, turn: Callable[[Any, Tree], Tree], state: Tree, **options: Any) -> Tree:
    """`jax.lax.fori_loop` that also works under `shard_map`. See `while_loop`."""

    def varying_turn(index: Array, old: Tree) -> Tree:
        return _varying(turn(index, old), _varying_axes(old))

    state = _varying_with(state, lambda state: (lower, upper, turn(jnp.asarray(lower), state)))
    last: Tree = jax.lax.fori_loop(lower, upper, varying_turn if _manual_axes() else turn, state, **options)
    return last


def scan(
    turn: Callable[[Tree, Any], tuple[Tree, Output]], state: Tree, inputs: Any = None, **options: Any
) -> tuple[Tree, Output]:
    """`jax.lax.scan` that also works under `shard_map`. See `while_loop`."""

    def varying_turn(old: Tree, each: Any) -> tuple[Tree, Output]:
        new, output = turn(old, each)
        return _varying(new, _varying_axes(old)), output

    state = _varying_with(state, lambda state: turn(state, jax.tree.map(_like_a_row, inputs))[0])
    return jax.lax.scan(varying_turn if _manual_axes() else turn, state, inputs, **options)


def switch(index: Any, branches: Sequence[Callable[..., Tree]], *operands: Any) -> Tree:
    """`jax.lax.switch` that also works under `shard_map`, where the branches' results may vary over different axes."""
    index = _varying_with(index, lambda _: [branch(*operands) for branch in branches])
    if axes := _manual_axes() and _varying_axes(index):
        branches = [lambda *given, branch=branch: _varying(branch(*given), axes) for branch in branches]
    chosen: Tree = jax.lax.switch(index, branches, *operands)
    return chosen


def varying_like(tree: Tree, others: Any) -> Tree:
    """Under `shard_map`, `tree` marked as varying over every mesh axis that it or `others` varies over.

    Use it on the point at which a function takes a gradient for its own use. JAX would otherwise add up the gradients
    of all the devices that share that point.
    """
    return _varying(tree, _varying_axes((tree, others))) if _manual_axes() else tree


def _like_a_row(array: Array) -> Array:
    """Zeros with the type of `array[0]`, which an empty array does not have."""
    return jnp.zeros_like(array, shape=array.shape[1:])


def _varying_with(state: Tree, results: Callable[[Tree], Any]) -> Tree:
    """A loop's first state, marked as varying over every mesh axis that it or `results(state)` varies over.

    Under `shard_map`, an array's type says over which mesh axes it varies, and a loop's state must keep its type.
    Outside `shard_map` this does nothing.
    """
    if not _manual_axes():
        return state
    axes = _varying_axes(state)
    if axes != _manual_axes():
        jax.eval_shape(lambda state: axes.update(_varying_axes(results(state))), _varying(state, axes))
    return _varying(state, axes)


def _manual_axes() -> set[Any]:
    """The mesh axes of the enclosing `shard_map`, if there is one and it checks types."""
    axes = jax.sharding.get_abstract_mesh().manual_axes
    return _varying_axes(jax.lax.pcast(False, axes, to="varying")) if axes else set()


def _varying_axes(tree: Any) -> set[Any]:
    return {axis for leaf in jax.tree.leaves(tree) for axis in jax.typeof(leaf).manual_axis_type.varying}


def _varying(tree: Tree, axes: set[Any]) -> Tree:
    cast: Tree = jax.tree.map(lambda leaf: jax.lax.pcast(leaf, tuple(axes - _varying_axes(leaf)), to="varying"), tree)
    return cast


def both_ways(function: Callable[[Operand, Operand], Tree], first: Operand, second: Operand) -> tuple[Tree, Tree]:
    """`function(first, second)` and `function(second, first)`, compiled only once if the two have one shape."""
    if _layout(first) != _layout(second):
        return function(first, second), function(second, first)
    ways = jax.lax.map(
        lambda forth: function(choose(forth, first, second), choose(forth, second, first)), jnp.array([True, False])
    )
    return jax.tree.map(lambda leaf: leaf[0], ways), jax.tree.map(lambda leaf: leaf[1], ways)


def _layout(tree: Any) -> tuple[Any, ...]:
    """What two trees must share for one program to serve both."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, *((np.shape(leaf), jnp.result_type(leaf)) for leaf in leaves)


def pick(index: Int[Array, ""] | int, options: Sequence[Any], use: Callable[[Any], Tree]) -> Tree:
    """`use(options[index])`, where the options are pytrees. Those that differ only in their numbers share one branch.

    Under `vmap`, only the chosen branch runs as long as `index` is the same for the whole batch.
    """
    if not traced(index):
        return use(options[int(index)])
    groups: dict[Any, list[int]] = {}
    for place, option in enumerate(options):
        groups.setdefault(_layout(option), []).append(place)
    branches, places = np.zeros((2, len(options)), np.int32)
    for branch, members in enumerate(groups.values()):
        branches[members], places[members] = branch, range(len(members))

    def use_member(members: list[int], place: Array) -> Tree:
        def member(*leaves: Any) -> Array:
            return leaves[0] if len(leaves) == 1 else jnp.asarray(leaves)[place]  # type: ignore[no-any-return]

        return use(jax.tree.map(member, *(options[each] for each in members)))

    uses = [functools.partial(use_member, members) for members in groups.values()]
    result: Tree = switch(jnp.asarray(branches)[index], uses, jnp.asarray(places)[index])
    return result


def some_turns(
    wanted: Callable[[Tree], Bool[Array, ""]], turn: Callable[[Tree], Tree], state: Tree, count: int
) -> Tree:
    """On a CPU, apply `turn` while it is `wanted`. On an accelerator, apply it `count` times without checking.

    A GPU waits for its host at every check of a loop whose length it does not know. The caller must check the result,
    and `turn` must be harmless where it is no longer wanted.
    """
    turn = jax.jit(turn)
    return _by_platform(
        lambda state: while_loop(wanted, turn, state),
        lambda state: fori_loop(0, count, lambda _, old: turn(old), state, unroll=UNROLL),
        _varying_with(state, lambda state: (wanted(state), turn(state))),
    )


def at_least_once(wanted: Callable[[Tree], Bool[Array, ""]], turn: Callable[[Tree], Tree], state: Tree) -> Tree:
    """Apply `turn` while it is `wanted`, which must be true of the first state. An accelerator skips that check."""
    turn = jax.jit(turn)
    return _by_platform(
        lambda state: while_loop(wanted, turn, state),
        lambda state: while_loop(wanted, turn, turn(state)),
        _varying_with(state, lambda state: (wanted(state), turn(state))),
    )


def with_restarts(
    attempt: Callable[[Tree], Tree], failed: Callable[[Tree], Array], restart: Callable[[Tree], Tree], state: Tree
) -> Tree:
    """Apply `attempt` and then, for as long as the result has `failed`, `restart` and `attempt` again.

    A CPU's program holds `attempt` once, which compiles faster. An accelerator's holds it twice, which saves checks.
    """
    attempt, restart = jax.jit(attempt), jax.jit(restart)

    def turn(carry: tuple[Array, Tree]) -> tuple[Array, Tree]:
        state = attempt(carry[1])
        again = failed(state)
        # Under `vmap` a `cond` would always restart, but this loop runs only if some run has failed.
        _, state = while_loop(lambda inner: inner[0], lambda inner: (~inner[0], restart(inner[1])), (again, state))
        return again, state

    return _by_platform(
        lambda state: while_loop(lambda carry: carry[0], turn, (jnp.array(True), state))[1],
        lambda state: while_loop(failed, lambda old: attempt(restart(old)), attempt(state)),
        _varying_with(state, lambda state: (failed(state), attempt(state), restart(state))),
    )


def _by_platform(cpu: Callable[[Tree], Tree], accelerator: Callable[[Tree], Tree], state: Tree) -> Tree:
    result: Tree = jax.lax.platform_dependent(state, cpu=cpu, default=accelerator)
    return result


def when(
    wanted: Bool[Array, ""] | bool, make: Callable[[Operand], Tree], operand: Operand, otherwise: Tree | None
) -> Tree:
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
    return while_loop(lambda carry: carry[0], turn, (jnp.asarray(wanted), first))[1]


def blank(function: Callable[..., Tree], *arguments: Any) -> Tree:
    """Zeros in the shape of `function(*arguments)`."""
    zeros: Tree = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, *arguments))
    return zeros


def choose(first: Bool[Array, ""] | bool, this: Tree, that: Tree) -> Tree:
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
    """`tree` with 0 in place of NaN and infinity. The caller reports those in a status."""
    xp, tree = fetched(tree)
    cleaned: Tree = jax.tree.map(lambda leaf: xp.where(xp.isfinite(leaf), leaf, xp.zeros_like(leaf)), tree)
    return cleaned
