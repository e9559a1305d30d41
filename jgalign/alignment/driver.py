"""`align`: the stages of either preset in order, as one pure function or from a host loop."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray

from jgalign.alignment import cloud, paper, patient, refinement, search
from jgalign.alignment.config import Config, PaperConfig
from jgalign.alignment.costly import ANALYSED_WORDS
from jgalign.alignment.supervision import as_dictionary
from jgalign.alignment.verdict import Status
from jgalign.embedding import Embedding, as_embedding
from jgalign.mapping import Mapping
from jgalign.ops.control import when
from jgalign.settings import check_static

# Called with a stage's name, how much of it is done and the most there can be.
Progress = Callable[[str, int, int], None]
REPORTS_AN_EPOCH = 4


class Result(NamedTuple):
    """The best mapping found, and whether to trust it: check `status.aligned`."""

    mapping: Mapping
    status: Status


def align(
    key: PRNGKeyArray,
    source: Embedding | ArrayLike,
    target: Embedding | ArrayLike,
    config: Config | PaperConfig | None = None,
    *,
    dictionary: ArrayLike | None = None,
) -> Result:
    """Map two embedding spaces into one. This is pure, and works under `jit` and `vmap`.

    Args:
        key: A JAX random key.
        source: Vectors, one row a word and the most frequent first if that is known, or an `Embedding`.
        target: The same for the other side, of any size and dimension.
        config: `Config` for the default pipeline, or `PaperConfig` for the paper's algorithm.
        dictionary: Known (source row, target row) pairs, for the default pipeline. Pad with -1.

    >>> x = jax.random.normal(jax.random.key(0), (200, 2))
    >>> y = x[::-1] @ jnp.array([[0.6, 0.8], [-0.8, 0.6]])
    >>> mapping, status = align(jax.random.key(1), x, y)
    >>> status.verdict, bool(jnp.allclose(mapping.map_source(x), mapping.map_target(y)[::-1], atol=1e-3))
    ('aligned', True)
    """
    return _compiled(key, *_checked(source, target, config, dictionary))


def align_with_progress(
    key: PRNGKeyArray,
    source: Embedding | ArrayLike,
    target: Embedding | ArrayLike,
    config: Config | PaperConfig | None = None,
    *,
    dictionary: ArrayLike | None = None,
    progress: Progress,
    searched: Callable[[search.State], None] = lambda _: None,
) -> Result:
    """`align` from a host loop that calls `progress(stage, done, total)`. It cannot be traced.

    `searched` is called with the state in which the search ends.
    """
    return _run(key, *_checked(source, target, config, dictionary), progress, searched)


def most_words(config: Config) -> int:
    """The most words a side that any stage works on."""
    return max(config.start_words, ANALYSED_WORDS * config.search_words, patient.WORDS * config.refine_words)


def _checked(
    source: Embedding | ArrayLike,
    target: Embedding | ArrayLike,
    config: Config | PaperConfig | None,
    dictionary: ArrayLike | None,
) -> tuple[Embedding, Embedding, Config | PaperConfig, Array | None]:
    config = Config() if config is None else config
    check_static(config)
    if dictionary is not None and isinstance(config, PaperConfig):
        raise ValueError("the paper's algorithm takes no dictionary; use the default pipeline")
    source, target = as_embedding(source, "source"), as_embedding(target, "target")
    dtype = jnp.result_type(source.mean, target.mean)
    source, target, config = jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype), (source, target, config))
    return source, target, config, None if dictionary is None else jnp.asarray(dictionary)


def _run(
    key: PRNGKeyArray,
    source: Embedding,
    target: Embedding,
    config: Config | PaperConfig,
    pairs: Array | None,
    progress: Progress | None = None,
    searched: Callable[[search.State], None] = lambda _: None,
) -> Result:
    """Every stage is compiled by itself, so with `progress` this runs as plain Python between them."""
    search_key, paper_key = jax.random.split(key)
    if isinstance(config, PaperConfig):
        if progress:
            progress("convex start", 0, 1)
        # Dispatch is asynchronous: on a host, the search compiles while the convex start runs.
        training = paper.prepare(source, target, config)
        start = paper.init(training, config)
        problem, state = _begin(search_key, source, target, config.check, None)
        state = search.add(state, search.propose(search_key, state, problem, config.check), problem, config.check)
        mapping = training.mapping(_epochs(paper_key, start, training, config, progress).rotation)
        state = search.add(state, search.adopt(mapping, problem), problem, config.check)
        state = _search(search_key, state, problem, config.check, progress)
        searched(state)
        return _result(state, mapping, problem, config.check, jnp.array(False))
    problem, state = _begin(search_key, source, target, config, pairs)
    state = _search(search_key, state, problem, config, progress)
    mapping = _refined(state, problem, config, progress)
    searched(state)
    return _result(state, mapping, problem, config, patient.needed(state))


@jax.jit
def _result(
    state: search.State, mapping: Mapping, problem: search.Problem, config: Config, refined_patiently: Array
) -> Result:
    """The verdict tells of numbers that are not finite, and they go no further."""
    result: Result = jax.tree.map(
        lambda leaf: jnp.where(jnp.isfinite(leaf), leaf, jnp.zeros_like(leaf)),
        Result(mapping, search.conclude(state, mapping, problem, config, refined_patiently)),
    )
    return result


_compiled = jax.jit(_run)


def _begin(
    key: PRNGKeyArray, source: Embedding, target: Embedding, config: Config, pairs: Array | None
) -> tuple[search.Problem, search.State]:
    dictionary = None if pairs is None else as_dictionary(pairs, len(source.mean), len(target.mean))
    source_cloud, target_cloud = cloud.prepare(source, target, most_words(config))
    problem = search.Problem(source_cloud, target_cloud, dictionary)
    return problem, search.init(key, problem, config)


def _search(
    key: PRNGKeyArray, state: search.State, problem: search.Problem, config: Config, progress: Progress | None
) -> search.State:
    if progress is None:
        return jax.lax.while_loop(search.unfinished, lambda state: search.step(key, state, problem, config), state)
    while search.unfinished(state):
        progress("search", int(state.evidence.starts), len(state.rotations))
        # Only the kind of start that is needed is compiled.
        propose = search.propose_costly if search.costly(state) else search.propose
        state = search.add(state, propose(key, state, problem, config), problem, config)
    return state


def _refined(state: search.State, problem: search.Problem, config: Config, progress: Progress | None) -> Mapping:
    mapping: Mapping
    if progress:
        progress("refinement", 0, 1)
        mapping = (patient.refine if patient.needed(state) else refinement.refine)(state, problem, config)
        return mapping
    mapping = refinement.refine(state, problem, config)
    if len(state.rotations) > config.max_starts:
        mapping = when(patient.needed(state), lambda state: patient.refine(state, problem, config), state, mapping)
    return mapping


def _epochs(
    key: PRNGKeyArray, state: paper.State, problem: paper.Problem, config: PaperConfig, progress: Progress | None
) -> paper.State:
    done = 0
    for epoch, (batch_size, steps) in enumerate(paper.schedule(config), 1):
        batch_size = min(batch_size, max(len(problem.source.mean), len(problem.target.mean)))
        chunk = max(1, -(-steps // REPORTS_AN_EPOCH) if progress else steps)
        for first in range(0, steps, chunk):
            # Progress waits for the chunk before this one, so the next epoch compiles while this one ends.
            before = state
            state = paper.advance(key, state, done + min(first + chunk, steps), problem, config, batch_size)
            if progress:
                progress(f"epoch {epoch}", int(before.steps) - done, steps)
        done += steps
    return state
