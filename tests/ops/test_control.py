import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, PartitionSpec

from jgalign.ops.control import fori_loop, scan, switch, while_loop

# Each starts from a constant, or has a constant branch, which `jax.lax` refuses under `shard_map`.
TRIPLED = {
    "while_loop": lambda x: while_loop(lambda total: total < 3 * x, lambda total: total + 1, 0),
    "fori_loop": lambda x: fori_loop(0, x, lambda _, total: total + 3, 0),
    "scan": lambda x: scan(lambda total, each: (total + each, None), 0, jnp.full(3, x))[0],
    "switch": lambda x: switch(1, [lambda: jnp.int32(0), lambda: 3 * x]),
}


@pytest.mark.parametrize("name", TRIPLED)
@pytest.mark.parametrize("check_vma", [True, False])
def test_a_constant_meets_a_sharded_value(name, check_vma):
    mesh, split = Mesh(jax.devices()[:1], ("devices",)), PartitionSpec("devices")
    mapped = jax.shard_map(
        lambda x: TRIPLED[name](x[0])[None], mesh=mesh, in_specs=split, out_specs=split, check_vma=check_vma
    )
    assert jax.jit(mapped)(np.array([5])).tolist() == [15]
