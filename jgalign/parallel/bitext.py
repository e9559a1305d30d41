"""EM with the sentences shared among devices."""

from collections.abc import Sequence

import jax
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Float

from jgalign.bitext import model
from jgalign.bitext.config import Config
from jgalign.bitext.table import Table
from jgalign.ops.promotion import usual_promotion
from jgalign.parallel.mesh import AXIS, WHOLE, on_each, padded


@jax.jit(static_argnames="mesh")
@usual_promotion
def step(
    mesh: Mesh, state: model.State, batches: Sequence[model.Batch], table: Table, config: Config
) -> tuple[model.State, Float[Array, " 2"]]:
    """`bitext.model.step`. Each device counts its columns of every batch, and the counts are added up once a round."""

    def expect(state: model.State, stacks: list[model.Batch], config: Config) -> model.Counts:
        counts: model.Counts = jax.lax.psum(model.expect(state, stacks, config), AXIS)
        return counts

    stacks = jax.tree.map(lambda leaf: padded(leaf, mesh.size, -1), model.stacked(batches))
    columns = jax.tree.map(lambda leaf: PartitionSpec(*[None] * (leaf.ndim - 1), AXIS), stacks)
    counts = on_each(expect, mesh, WHOLE, columns, WHOLE)(state, stacks, config)
    return model.maximise(counts, state.positions, table, config), counts.log_likelihood
