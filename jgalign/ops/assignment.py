"""The linear assignment problem. optax has the same algorithm, but its loops fail under `shard_map`."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jgalign.ops.control import fori_loop, while_loop
from jgalign.ops.selection import first_largest


class _Assignment(NamedTuple):
    """The dual potentials, and each column's row or -1."""

    row_potential: Array
    column_potential: Array
    owners: Array


class _Search(NamedTuple):
    """Dijkstra's search over the columns. `previous` is the column before each on its path, or -1 for the first."""

    distances: Array
    previous: Array
    visited: Array
    column: Array


def assign(cost: Float[Array, "n m"]) -> Int[Array, " n"]:
    """Each row's column in the one-to-one assignment of least total cost, or -1 for a row that is left over.

    This is the Hungarian method by shortest augmenting paths (Jonker and Volgenant 1987). Costs must be finite.

    >>> assign(jnp.array([[1.0, 2.0], [1.0, 9.0], [5.0, 5.0]])).tolist()
    [1, 0, -1]
    """
    n, m = cost.shape
    if n > m:
        return _owners(jnp.asarray(cost).T)
    owners = _owners(jnp.asarray(cost))
    return jnp.full(n, -1, jnp.int32).at[jnp.where(owners < 0, n, owners)].set(jnp.arange(m, dtype=jnp.int32))


def _owners(cost: Array) -> Array:
    """Each column's row or -1, for no more rows than columns."""
    n, m = cost.shape
    nobody = jnp.full(m, -1, jnp.int32)

    def add_row(new_row: Array, state: _Assignment) -> _Assignment:
        row_potential, column_potential, owners = state

        def reduced_costs(row: Array) -> Array:
            return cost[row] - row_potential[row] - column_potential

        def nearest(distances: Array, visited: Array) -> Array:
            # Costs that are not finite must not lead back to a visited column, or the search would never end.
            return first_largest(jnp.where(visited, -jnp.inf, -jnp.nan_to_num(distances)))

        def visit(search: _Search) -> _Search:
            visited = search.visited.at[search.column].set(True)
            through = search.distances[search.column] + reduced_costs(owners[search.column])
            shorter = (through < search.distances) & ~visited
            distances = jnp.where(shorter, through, search.distances)
            previous = jnp.where(shorter, search.column, search.previous)
            return _Search(distances, previous, visited, nearest(distances, visited))

        direct, unvisited = reduced_costs(new_row), jnp.zeros(m, bool)
        first = _Search(direct, nobody, unvisited, nearest(direct, unvisited))
        distances, previous, visited, free = while_loop(lambda search: owners[search.column] >= 0, visit, first)

        # The new potentials keep every reduced cost at 0 or more, and make those on the path 0.
        slack = jnp.where(visited, distances[free] - distances, 0)
        row_potential = row_potential.at[owners].add(slack).at[new_row].add(distances[free])

        def shift_owner(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            shifted, column = carry
            before = previous[column]
            return shifted.at[column].set(jnp.where(before < 0, new_row, owners[before]).astype(jnp.int32)), before

        shifted, _ = while_loop(lambda carry: carry[1] >= 0, shift_owner, (owners, free))
        return _Assignment(row_potential, column_potential - slack, shifted)

    # Every row first claims its cheapest column, and only those that lose their claim need a search.
    rows, cheapest = jnp.arange(n, dtype=jnp.int32), first_largest(-cost)
    owners = nobody.at[cheapest].max(rows)
    lost = owners[cheapest] != rows
    waiting = jnp.flatnonzero(lost, size=n)
    first = _Assignment(jnp.where(lost, 0, cost[rows, cheapest]), jnp.zeros(m, cost.dtype), owners)
    return fori_loop(0, lost.sum(), lambda place, state: add_row(waiting[place], state), first).owners
