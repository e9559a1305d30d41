"""Compiled programs on disk, which a later run loads without tracing them.

A file's name is a digest of all that went into its program. Loading a file runs its code, so files are used only in a
folder that no one else can write to. A cache never fails a run: a program that cannot be read is compiled again.
"""

import contextlib
import functools
import hashlib
import io
import os
import pickle
import sys
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import platformdirs
from jax.experimental import serialize_executable
from jaxlib import xla_client

import jgalign
from jgalign.io.output import staged_file
from jgalign.ops.compiling import Stage

MAX_BYTES = 2**30
DIGEST_BYTES = hashlib.sha256().digest_size

# The shape, the dtype and the weak type of each leaf of a pytree.
Types = tuple[tuple[Any, ...], ...]


def types_of(tree: Any) -> Types:
    """What a program depends on in its arguments, besides their structure."""
    return tuple((each.shape, each.dtype, each.weak_type) for each in map(jax.typeof, jax.tree.leaves(tree)))


def shapes_of(structure: Any, types: Types) -> Any:
    """A pytree of placeholders with these `types`."""
    return jax.tree.unflatten(structure, [jax.ShapeDtypeStruct(*each[:2], weak_type=each[2]) for each in types])


def take_over_cache() -> Path | None:
    """The folder for programs. JAX's own cache is turned off, since a program that it has loaded cannot be stored.

    There is no folder if the user has turned that cache off, or has named a remote one, which JAX then uses itself.
    """
    named = jax.config.values["jax_compilation_cache_dir"]
    if not jax.config.values["jax_enable_compilation_cache"] or named == "" or "://" in (named or ""):
        return None
    jax.config.update("jax_enable_compilation_cache", False)
    return Path(named, "jgalign") if named else platformdirs.user_cache_path("jgalign")


class Stored(NamedTuple):
    """What a file holds: the types of the results, and what `serialize_executable` has made."""

    types: Types
    executable: bytes
    inputs: Any
    outputs: Any

    def load(self) -> jax.stages.Compiled | None:
        """The program, ready to run, or None if this machine's XLA refuses it."""
        if b"lapack_" in self.executable:
            _load_lapack()
        try:
            return serialize_executable.deserialize_and_load(*self[1:], execution_devices=jax.local_devices()[:1])
        except jax.errors.JaxRuntimeError:
            return None


class ProgramFiles:
    """The programs in `folder`, if that is given, can be made, and is private."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder if folder and _make_private(folder) else None

    def path(self, stage: Stage, shapes: dict[str, Any], statics: dict[str, Any]) -> Path | None:
        """The file of a stage's program for these arguments, or None if no name can identify that program."""
        name = stage.function.__qualname__
        # A lambda or a nested function shares its name with others.
        if self.folder is None or "<" in name:
            return None
        leaves, structure = jax.tree.flatten(shapes)
        options = stage.effort, stage.donated, stage.long_sums
        call = stage.function.__module__, name, options, list(map(repr, leaves)), structure, statics
        pickler = pickle.Pickler(described := io.BytesIO())
        # Without its memo, a pickle does not depend on which equal objects are the same one.
        pickler.fast = True
        try:
            pickler.dump((_environment(), call))
        except (pickle.PicklingError, AttributeError, TypeError, jax.errors.JaxRuntimeError):
            return None
        return self.folder / f"{name}-{hashlib.sha256(described.getvalue()).hexdigest()}"

    def read(self, path: Path) -> Stored | None:
        """The program in `path`, unless that is missing or damaged."""
        try:
            whole = path.read_bytes()
        except OSError:
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        digest, content = whole[:DIGEST_BYTES], whole[DIGEST_BYTES:]
        return pickle.loads(content) if hashlib.sha256(content).digest() == digest else None

    def write(self, path: Path, program: jax.stages.Compiled) -> None:
        """Keep a program, and remove those that were used longest ago if the folder is full."""
        with contextlib.suppress(OSError, ValueError, NotImplementedError, jax.errors.JaxRuntimeError):
            content = pickle.dumps(Stored(types_of(program.out_info), *serialize_executable.serialize(program)))
            with staged_file(path) as scratch:
                scratch.write_bytes(hashlib.sha256(content).digest() + content)
            room = MAX_BYTES
            for entry in sorted(os.scandir(path.parent), key=lambda entry: -entry.stat().st_mtime):
                room -= entry.stat().st_size
                if room < 0 and entry.is_file():
                    os.unlink(entry)


def _make_private(folder: Path) -> bool:
    """Make `folder` if it is missing, and say whether this user alone can write to it."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        found = folder.stat()
    except OSError:
        return False
    return sys.platform == "win32" or (found.st_uid == os.getuid() and not found.st_mode & 0o022)


@functools.cache
def _environment() -> str:
    """A digest of what all programs depend on: the source code, the versions, the settings and the processor."""
    sources = sorted(Path(jgalign.__file__).parent.rglob("*.py"))
    versions = [sys.version, *map(metadata.version, ("jax", "jaxlib", "numpy", "optax"))]
    settings = sorted(item for item in os.environ.items() if item[0].startswith(("JAX_", "XLA_", "LIBTPU_")))
    device = jax.local_devices()[0]
    # As in JAX's own cache, the fingerprint covers a CPU's instruction set.
    topology = xla_client.get_topology_for_devices([device]).fingerprint()
    digest = hashlib.sha256(repr((versions, settings, device.client.platform_version, topology)).encode())
    for source in sources:
        digest.update(source.read_bytes())
    return digest.hexdigest()


@functools.cache
def _load_lapack() -> None:
    """JAX loads LAPACK only when it lowers a factorisation, and a stored program would crash without it."""
    jax.jit(jnp.linalg.eigh).lower(np.eye(2, dtype=np.float32))
