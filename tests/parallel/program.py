"""A sweep, retrieval and EM on a mesh, run by `test_mesh.py` as processes of their own."""

import sys

import jax
import numpy as np


def results(mesh):
    import jgalign
    from jgalign.bitext import model
    from jgalign.bitext.batches import prepare
    from jgalign.bitext.config import Config
    from jgalign.bitext.text import Bitext
    from jgalign.evaluation.retrieval import translate
    from jgalign.parallel import bitext, retrieval
    from tests.planted import clustered, copy_of, normal, parallel, rotation

    x = clustered(1, 300, 16)
    y = copy_of(x)[0]
    # Every process compiles the sweep, so it is a small one: a given map is judged and refined.
    config = jgalign.Config(orthogonal=True, costly_starts=0, rate=np.array([500, np.nan, 300, 400, 600], "f4"))
    keys, rough = jax.random.split(jax.random.key(0), 5), rotation(1, 16) + normal(0, 16, 16) / 20
    swept = jax.device_get(
        jgalign.sweep(keys, x, y, config, mesh=mesh, initial=jgalign.Mapping.from_matrix(rough), starts=[])
    )
    found = {
        "codes": swept.status.code,
        "significances": swept.status.significance[swept.status.aligned],
        "maps": (swept.mapping.source.matrix @ swept.mapping.target.matrix.mT)[swept.status.aligned],
    }

    x, y = normal(0, 40, 12), normal(1, 31, 12)
    y[4] = 0
    for criterion in ("nn", "csls"):
        arguments = x, y, np.arange(7), 9, criterion
        best = retrieval.translate(mesh, *arguments) if mesh else translate(*arguments)
        found |= {f"{criterion} indices": best.indices, f"{criterion} scores": best.scores}

    _, table, batches, _ = jax.device_get(prepare(Bitext.from_pairs(parallel(0, 149)[0]), Config()))
    arguments = jax.device_get(model.init(table, Config())), batches * 2, table, Config()
    state, likelihood = bitext.step(mesh, *arguments) if mesh else jax.jit(model.step)(*arguments)
    return jax.device_get(found | {"table": state.translation, "jumps": state.positions, "likelihood": likelihood})


if __name__ == "__main__":
    out, devices, processes, rank, port = sys.argv[1], *map(int, sys.argv[2:])
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", devices)
    if processes > 1:
        address = f"127.0.0.1:{port}"
        jax.distributed.initialize(
            address, processes, rank, coordinator_bind_address=address, cluster_detection_method="deactivate"
        )
    from jgalign.ops import compiling
    from jgalign.parallel.mesh import device_mesh

    # As the fixture `quick_compiling` does.
    compiling.REDUCED = compiling.LEAST
    jax.config.update("jax_disable_most_optimizations", True)
    assert device_mesh().size == devices * processes
    np.savez(out, **results(device_mesh()))
