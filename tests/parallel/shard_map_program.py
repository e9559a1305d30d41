"""A user's own `shard_map` on four CPU devices, beside a plain loop. `test_shard_map.py` runs it."""

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

# The kernels that are run, and the position of the argument that is sharded.
SHARDED = {
    "procrustes": 0,
    "alignment_loss": 1,
    "log_sinkhorn, weighted": 2,
    "hmm, forward_backward": 1,
    "training_step": 0,
}


def compare(function, arguments, differentiable, sharded):
    """One argument differs from device to device, and the others are replicated."""

    def results(value, replicated):
        given = [*replicated[:sharded], value, *replicated[sharded + 1 :]]
        if not differentiable:
            return function(*given), None
        found, pull_back = jax.vjp(function, *given)
        return found, pull_back(found)

    def on_device(values, replicated):
        found, gradients = results(values[0], replicated)
        # The gradient in a replicated argument is already the sum over the devices.
        if differentiable:
            gradients = [jax.lax.psum(each, "d") if place == sharded else each for place, each in enumerate(gradients)]
        return jax.tree.map(lambda leaf: leaf[None], found), gradients

    values, specs = np.stack([arguments(seed)[sharded] for seed in range(4)]), (PartitionSpec("d"), PartitionSpec())
    mapped = jax.shard_map(on_device, mesh=Mesh(jax.devices(), ("d",)), in_specs=specs, out_specs=specs)
    found = jax.jit(mapped)(values, arguments(0))
    looped = [jax.jit(results)(value, arguments(0)) for value in values]
    outputs, gradients = jax.tree.map(lambda *leaves: np.stack(leaves), *looped)
    expected = outputs, jax.tree.map(lambda leaf: leaf.sum(axis=0), gradients)
    for one, other in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-3, atol=1e-3)


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 4)
    jax.config.update("jax_disable_most_optimizations", True)
    from tests.kernels import KERNELS

    for name, sharded in SHARDED.items():
        print(name, flush=True)
        compare(*KERNELS[name], sharded)
