"""A compiled aligner saved to a file, and run from it by a process that never imports jgalign. Needs flatbuffers."""

import subprocess
import sys
import tempfile
from pathlib import Path

import jax

import jgalign

SHAPE = 200, 3
USER = f"""
import pathlib, sys, jax, numpy as np
aligner = jax.export.deserialize(bytearray(pathlib.Path(sys.argv[1]).read_bytes()))
source = np.random.default_rng(0).normal(size={SHAPE}).astype("float32")
x, y, aligned = aligner.call(np.uint32(0), source, -source[::-1, ::-1])
print(f"aligned: {{aligned}}, largest gap: {{abs(x - y[::-1]).max():.2f}}")
"""


@jax.jit
def aligner(seed, source, target):
    """Only plain arrays go in and out, so the reader needs none of jgalign's types."""
    mapping, status = jgalign.align(jax.random.key(seed), source, target)
    return mapping.map_source(source), mapping.map_target(target), status.aligned


def main():
    cloud = jax.ShapeDtypeStruct(SHAPE, "float32")
    exported = jax.export.export(aligner)(jax.ShapeDtypeStruct((), "uint32"), cloud, cloud)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "aligner.jax")
        path.write_bytes(exported.serialize())
        print(subprocess.check_output([sys.executable, "-c", USER, path], text=True), end="")


if __name__ == "__main__":
    main()
