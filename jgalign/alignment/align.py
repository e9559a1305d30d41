"""The driver: prepare, start, refine and assess, in one loop that is traced or runs from the host."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import PRNGKeyArray

from jgalign.alignment import paper, search, verdict
from jgalign.alignment.config import Config, PaperConfig
from jgalign.alignment.problem import Problem, prepare
from jgalign.alignment.refinement import refine
from jgalign.alignment.refinement.coarse import coarsened
from jgalign.alignment.status import Rule, Status
from jgalign.embedding import Embedding, as_embedding
from jgalign.mapping import Mapping, check_mapping
from jgalign.ops.control import finite_only, refuse_gradients, traced, when
from jgalign.ops.promotion import usual_promotion
from jgalign.settings import Progress, check_static, silent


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
    initial: Mapping | None = None,
    starts: Sequence[search.Start] | None = None,
    source_mask: ArrayLike | None = None,
    target_mask: ArrayLike | None = None,
) -> Result:
    """Map two embedding spaces into one. This is pure, and works under `jit` and `vmap`.

    Called plainly, it compiles only the stages that the run reaches.

    Args:
        key: A JAX random key.
        source: Vectors, one row a word and the most frequent first if that is known, or an `Embedding`.
        target: The same for the other side, of any size and dimension.
        config: `Config` for the default pipeline, or `PaperConfig` for the paper's algorithm, which takes none of
            the arguments below.
        dictionary: Known (source row, target row) pairs. Pad with -1.
        initial: A mapping to try before any start.
        starts: Functions `(key, problem) -> Mapping` to try in turn, in place of the default starts.
        source_mask: False for the source's rows that are padding. They may hold anything.
        target_mask: The same for the target.

    >>> x = jax.random.normal(jax.random.key(0), (200, 2))
    >>> y = x[::-1] @ jnp.array([[0.6, 0.8], [-0.8, 0.6]])
    >>> mapping, status = align(jax.random.key(1), x, y)
    >>> status.verdict, bool(jnp.allclose(mapping.to_target(x), y[::-1], atol=1e-3))
    ('aligned', True)
    """
    options: dict[str, Any] = {"dictionary": dictionary, "source_mask": source_mask, "target_mask": target_mask}
    return align_with_progress(key, source, target, config, initial=initial, starts=starts, progress=silent, **options)


@usual_promotion
def align_with_progress(
    key: PRNGKeyArray,
    source: Embedding | ArrayLike,
    target: Embedding | ArrayLike,
    config: Config | PaperConfig | None = None,
    *,
    progress: Progress,
    searched: Callable[[search.State], None] = silent,
    initial: Mapping | None = None,
    starts: Sequence[search.Start] | None = None,
    **options: Any,
) -> Result:
    """`align`, which calls `progress(stage, done, total)` as it goes, and `searched` with the search's last state.

    Neither is called under `jit` or `vmap`.
    """
    config = Config() if config is None else config
    check_static(config)
    if initial is not None:
        check_mapping(initial, "initial")
    if isinstance(config, PaperConfig):
        for name, value in {"initial": initial, "starts": starts, **options}.items():
            if value is not None:
                raise ValueError(f"the paper's algorithm takes no {name}; use the default pipeline")
        problem = prepare(source, target, config.check)
        method: PaperConfig | search.Schedule = jax.tree.map(
            lambda leaf: jnp.asarray(leaf, problem.source.axes.dtype), config
        )
    else:
        source, target = as_embedding(source, "source"), as_embedding(target, "target")
        problem = prepare(source, target, config, padded=True, **options)
        method = search.schedule(problem, initial, starts, (len(source.mean), len(target.mean)))
    # Under `jit` the problem is traced even where the inputs are constants.
    if not traced((key, problem, method)):
        return _run(key, problem, method, progress, searched)
    result: Result = _compiled(key, *refuse_gradients((problem, method), "align"))
    return result


def _run(
    key: PRNGKeyArray,
    problem: Problem,
    method: PaperConfig | search.Schedule,
    progress: Progress = silent,
    searched: Callable[[search.State], None] = silent,
) -> Result:
    """Every stage is compiled by itself, so on concrete values this is plain Python between them."""
    if isinstance(method, PaperConfig):
        mapping = paper.train(key, problem.source.embedding, problem.target.embedding, method, progress)
        return concluded(key, mapping, problem, np.int32(1), progress, as_it_is=True)
    state = search.run(key, problem, method, progress)
    searched(state)
    progress("refinement", 0, 1)
    return concluded(key, refined(key, state, problem), problem, state.starts, progress)


_compiled = jax.jit(_run)


def concluded(
    key: PRNGKeyArray, mapping: Mapping, problem: Problem, starts: Any, progress: Progress, *, as_it_is: bool = False
) -> Result:
    """A refined map with its verdict. If single rows do not correspond, it is refitted to clusters and judged anew."""
    progress("verdict", 0, 1)
    status = verdict.judge(key, mapping, problem)
    if not (as_it_is or problem.by_distance or problem.config.orthogonal):
        coarse = ((status.rule == Rule.CLUSTERS.value) | (status.rule == Rule.CHANCE.value)) & (status.pairs == 0)

        def refitted(fine: Mapping) -> tuple[Mapping, Status]:
            refit = coarsened(fine, problem)
            return refit, verdict.judge(key, refit, problem)

        mapping, status = when(coarse, refitted, mapping, (mapping, status))
    result: Result = jax.device_put(Result(finite_only(mapping), status._replace(starts=starts)))
    return result


def refined(key: PRNGKeyArray, state: search.State, problem: Problem) -> Mapping:
    """The search's best map, refined as long as that pays."""
    chosen, thorough = search.outcome(state, problem)
    if problem.by_distance or not problem.config.costly_starts:
        return refine(key, state.mapping, chosen)
    mapping = when(~thorough, lambda key: refine(key, state.mapping, chosen), key, None)
    return when(thorough, lambda start: refine(key, start, chosen, thorough=True), state.mapping, mapping)
