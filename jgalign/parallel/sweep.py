"""Many runs of `align` as one compiled program, within a memory budget and across devices."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray

from jgalign.alignment import paper
from jgalign.alignment.align import align
from jgalign.alignment.config import Config, PaperConfig
from jgalign.alignment.schedule import Start, StartFunction, as_pytrees
from jgalign.alignment.spelling import Vocabularies
from jgalign.embedding import Embedding, as_embedding
from jgalign.ops.buckets import bucket
from jgalign.ops.compiling import stage
from jgalign.ops.control import for_device
from jgalign.ops.neighbours import BLOCK_SCORES, MIN_BLOCK_ROWS
from jgalign.ops.promotion import usual_promotion
from jgalign.parallel.mesh import AXIS, SPLIT, WHOLE, on_each, padded

# The budget on a device that does not tell its memory.
MEMORY = 8 * 2**30
# How many arrays the size of a plan, of a block of scores and of the training words a run holds at once.
PLANS, BLOCKS, COPIES = 4, 3, 20
# How many copies of the inputs all runs share.
SHARED_COPIES = 2


@usual_promotion
def sweep(
    keys: PRNGKeyArray,
    source: Embedding | ArrayLike,
    target: Embedding | ArrayLike,
    config: Config | PaperConfig | None = None,
    *,
    memory: int | None = None,
    mesh: Mesh | None = None,
    starts: Sequence[Start | StartFunction] | None = None,
    words: Vocabularies | None = None,
    return_curves: bool = False,
    **options: Any,
) -> Any:
    """`align` for every key and every value of the settings, which broadcast against each other.

    Args:
        keys: An array of random keys.
        source: As in `align`.
        target: As in `align`.
        config: Its rates and weights may be arrays. Keys of shape (seeds, 1) and a rate of shape
            (rates,) give a result of shape (seeds, rates).
        memory: The bytes that a device may spend beyond the inputs; by default half of its memory. A CPU gains
            nothing by runs side by side, and by default makes one run at a time.
        mesh: Devices to share the runs among; see `device_mesh`.
        starts: As in `align`. They must be traceable.
        words: As in `align`.
        return_curves: As in `align`.
        options: The other options of `align`, which all runs share.

    >>> x = jax.random.normal(jax.random.key(0), (200, 2))
    >>> keys, config = jax.random.split(jax.random.key(1), (3, 1)), Config(epsilon=jnp.array([0.03, 0.05]))
    >>> jax.eval_shape(sweep, keys, x, x, config).status.code.shape
    (3, 2)
    """
    config = Config() if config is None else config
    source, target = as_embedding(source, "source"), as_embedding(target, "target")
    if not jnp.issubdtype(keys.dtype, jax.dtypes.prng_key):
        keys = jax.random.wrap_key_data(keys)
    if memory is None:
        device = (jax.local_devices() if mesh is None else mesh.local_devices)[0]
        memory = 0 if device.platform == "cpu" else (device.memory_stats() or {}).get("bytes_limit", 2 * MEMORY) // 2
    arrays = {name: jnp.asarray(value) if isinstance(value, list) else value for name, value in options.items()}
    inputs = {"source": source, "target": target, "starts": None if starts is None else as_pytrees(starts), **arrays}
    shared = SHARED_COPIES * sum(part.size * part.dtype.itemsize for part in jax.tree.leaves((source, target)))
    most = max((memory - shared) // run_bytes(source, target, config), 1)
    return _sweep(keys, config, inputs, words and tuple(map(tuple, words)), return_curves, most, mesh)


def run_bytes(source: Embedding, target: Embedding, config: Config | PaperConfig) -> int:
    """An estimate from above of the memory that one more run takes. It does not grow with the vocabulary."""
    words, dimension = map(max, source.mean.shape, target.mean.shape)
    words = bucket(words)
    if isinstance(config, PaperConfig):
        side = min(words, max(config.start_words, *(batch for batch, _ in paper.schedule(config)), 1))
        whole = source.factor is not None or target.factor is not None
        numbers = PLANS * side**2 + COPIES * side * dimension ** (1 + whole)
        return source.mean.dtype.itemsize * numbers + run_bytes(source, target, config.check)
    start, refined = min(words, config.start_words), min(words, config.most_words)
    scores = min(refined**2, max(for_device(*BLOCK_SCORES), MIN_BLOCK_ROWS * refined))
    return source.mean.dtype.itemsize * (PLANS * start**2 + BLOCKS * scores + COPIES * refined * dimension)


@functools.partial(stage, static=("words", "return_curves", "most", "mesh"), effort="reduced")
def _sweep(
    keys: Array,
    config: Config | PaperConfig,
    inputs: dict[str, Any],
    words: Any,
    return_curves: bool,
    most: int,
    mesh: Mesh | None,
) -> Any:
    shape = jnp.broadcast_shapes(keys.shape, *(jnp.shape(leaf) for leaf in jax.tree.leaves(config)))
    runs = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, shape).ravel(), (keys, config))
    count, devices = len(runs[0]), 1 if mesh is None else mesh.size
    if not count:
        raise ValueError(f"keys and settings broadcast to the empty shape {shape}")
    # Equal chunks, with the last run repeated to fill them, need only one program.
    chunks = -(-count // (devices * most))
    side_by_side = -(-count // (devices * chunks))
    places = padded(jnp.arange(count), devices * chunks * side_by_side, mode="edge")

    def share(runs: tuple[Array, Config | PaperConfig], inputs: dict[str, Any]) -> Any:
        def run(each: tuple[Array, Config | PaperConfig]) -> Any:
            return align(each[0], config=each[1], words=words, return_curves=return_curves, **inputs)  # type: ignore[call-overload]

        results = jax.lax.map(run, runs, batch_size=side_by_side if side_by_side > 1 else None)
        return results if mesh is None else jax.lax.all_gather(results, AXIS, tiled=True, to="invarying")

    every = share if mesh is None else on_each(share, mesh, SPLIT, WHOLE)
    results = every(jax.tree.map(lambda leaf: leaf[places], runs), inputs)
    return jax.tree.map(lambda leaf: leaf[:count].reshape(shape + leaf.shape[1:]), results)
