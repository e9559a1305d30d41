"""The public ways into the driver."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, PRNGKeyArray

from jgalign.alignment import driver, finishes, paper, schedule
from jgalign.alignment.class_pairs import pairs_within_classes
from jgalign.alignment.config import Config, PaperConfig
from jgalign.alignment.gaussians import better_run, covariance_config
from jgalign.alignment.problem import Problem, prepare
from jgalign.alignment.schedule import Start, StartFunction
from jgalign.alignment.spelling import Vocabularies, has_words, spelling_of
from jgalign.alignment.state import Curves, State
from jgalign.alignment.status import Status
from jgalign.embedding import Embedding, as_embedding, as_mask
from jgalign.mapping import Mapping, check_mapping
from jgalign.ops.compiling import stage
from jgalign.ops.control import fetched, refuse_gradients, traced
from jgalign.ops.promotion import usual_promotion
from jgalign.retrieval.ranking import check_words
from jgalign.settings import Progress, check_static, silent

Space = Embedding | ArrayLike
Settings = Config | PaperConfig | None


class Result(NamedTuple):
    """The best mapping found, and whether to trust it: check `status.aligned`."""

    mapping: Mapping
    status: Status


class WordResult(NamedTuple):
    """A `Result`, and which rows of each side took part. The verdict is on those rows."""

    mapping: Mapping
    status: Status
    source_mask: Bool[Array, " n"]
    target_mask: Bool[Array, " m"]


@overload
def align(
    key: PRNGKeyArray,
    source: Space,
    target: Space,
    config: Settings = None,
    *,
    return_curves: Literal[True],
    **options: Any,
) -> tuple[Result, Curves]: ...
@overload
def align(
    key: PRNGKeyArray,
    source: Space,
    target: Space,
    config: Settings = None,
    *,
    return_curves: Literal[False] = False,
    **options: Any,
) -> Result: ...
def align(  # type: ignore[misc]
    key: PRNGKeyArray,
    source: Space,
    target: Space,
    config: Settings = None,
    *,
    dictionary: ArrayLike | None = None,
    labels: tuple[ArrayLike, ArrayLike] | None = None,
    initial: Mapping | None = None,
    starts: Sequence[Start | StartFunction] | None = None,
    source_mask: ArrayLike | None = None,
    target_mask: ArrayLike | None = None,
    words: Vocabularies | None = None,
    progress: Progress = silent,
    return_curves: bool = False,
) -> Result | tuple[Result, Curves]:
    """Map two embedding spaces into one. This is pure, and works under `jit` and `vmap`.

    Called plainly, it compiles only the stages that the run reaches.

    Args:
        key: A JAX random key.
        source: Vectors, one row an item and the most frequent first if that is known, or an `Embedding`.
        target: The same for the other side, of any size and dimension.
        config: `Config` for the default pipeline, or `PaperConfig` for the paper's algorithm, which takes none of
            the next six arguments and does not use `words`.
        dictionary: Known (source row, target row) pairs. Pad with -1.
        labels: In place of a dictionary, each side's classes: integers with -1 for unknown, or strings with "".
        initial: A mapping to try before any start.
        starts: Functions `(key, problem) -> Mapping`, or `Start`s, to try in turn in place of `default_starts`.
        source_mask: False for the source's rows that are padding. They may hold anything.
        target_mask: The same for the target.
        words: Each side's words, whose spelling helps a hard pair; see `align_words`.
        progress: Is called with a stage's name, how much of it is done and its total, except under `jit` or `vmap`.
        return_curves: Whether to return the result and each start's `Curves`, as a pair.

    >>> x = jax.random.normal(jax.random.key(0), (200, 2))
    >>> y = x[::-1] @ jnp.array([[0.6, 0.8], [-0.8, 0.6]])
    >>> mapping, status = align(jax.random.key(1), x, y)
    >>> status.verdict, bool(jnp.allclose(mapping.to_target(x), y[::-1], atol=1e-3))
    ('aligned', True)
    """
    result: Result | tuple[Result, Curves] = align_with_progress(
        key,
        source,
        target,
        config,
        dictionary=dictionary,
        labels=labels,
        initial=initial,
        starts=starts,
        source_mask=source_mask,
        target_mask=target_mask,
        words=words,
        progress=progress,
        return_curves=return_curves,
    )
    return result


def align_with_progress(
    key: PRNGKeyArray,
    source: Space,
    target: Space,
    config: Settings = None,
    *,
    progress: Progress,
    searched: Callable[[State], None] = silent,
    **options: Any,
) -> Any:
    """`align`, which calls `progress(stage, done, total)` as it goes, and `searched` with the driver's last state.

    Neither is called under `jit` or `vmap`.
    """
    words, return_curves = options.pop("words", None), options.pop("return_curves", False)
    found, curves = align_words(
        key, source, target, words, config, progress=progress, searched=searched, return_curves=True, **options
    )
    result = Result(found.mapping, found.status)
    return (result, curves) if return_curves else result


@usual_promotion
def align_words(
    key: PRNGKeyArray,
    source: Space,
    target: Space,
    words: Vocabularies | None,
    config: Settings = None,
    *,
    dictionary: ArrayLike | None = None,
    labels: tuple[ArrayLike, ArrayLike] | None = None,
    initial: Mapping | None = None,
    starts: Sequence[Start | StartFunction] | None = None,
    source_mask: ArrayLike | None = None,
    target_mask: ArrayLike | None = None,
    progress: Progress = silent,
    searched: Callable[[State], None] = silent,
    return_curves: bool = False,
) -> Any:
    """`align` with each side's `words`, as a `WordResult` that tells which rows took part. The command runs this.

    An easy pair gets the same result as without words. Where the transport starts fail, words that are spelled alike
    guide the next starts. If those show that part of a side is a copy of the other, the rest is tried without it.
    A hard pair's map is at last fitted to the translations that `rank_translations` finds.

    >>> x = jax.random.normal(jax.random.key(0), (200, 2))
    >>> names = [f"item {row}" for row in range(200)]
    >>> align_words(jax.random.key(1), x, -x, (names, names)).status.verdict
    'aligned'
    """
    config = Config() if config is None else config
    check_static(config)
    source, target = as_embedding(source, "source"), as_embedding(target, "target")
    counts = len(source.mean), len(target.mean)
    if words is not None:
        check_words(words, source, target)
    if initial is not None:
        check_mapping(initial, "initial")
    if labels is not None:
        if dictionary is not None:
            raise ValueError("give either labels or a dictionary")
        dictionary = pairs_within_classes(
            labels, counts, as_mask(source_mask, source, "source_mask"), as_mask(target_mask, target, "target_mask")
        )
    options = {"dictionary": dictionary, "source_mask": source_mask, "target_mask": target_mask}
    if isinstance(config, PaperConfig):
        for name, value in {"labels": labels, "initial": initial, "starts": starts, **options}.items():
            if value is not None:
                raise ValueError(f"the paper's algorithm takes no {name}; use the default pipeline")
        problem = prepare(source, target, config.check)
        config = jax.tree.map(lambda leaf: jnp.asarray(leaf, problem.source.axes.dtype), config)
        state = _driven(_paper, key, problem, config, progress=progress)
    else:
        problem = prepare(source, target, config, padded=True, **options)  # type: ignore[arg-type]
        words = words if words is not None and has_words(words) else None
        listed = schedule.listed_starts(problem, initial, starts, counts, words=words is not None)
        spelling = None
        if words is not None:
            spelling = Partial(functools.cache(functools.partial(spelling_of, words, problem)))
            if traced((key, problem, listed)):
                spelling = Partial(schedule.given, spelling())
        search = functools.partial(_driven, _default, key, progress=progress)
        if (gaussian_config := covariance_config(source, target, config)) is None:
            state = search(problem, listed, spelling)
        else:
            gaussians = prepare(source, target, gaussian_config, padded=True, **options)  # type: ignore[arg-type]
            first = schedule.listed_starts(gaussians, initial, starts, counts, words=words is not None)
            state = better_run(
                lambda last: search(gaussians, [*first, last], spelling),
                lambda: search(problem, listed, spelling),
                traced=traced((key, problem, listed)),
            )
    if not traced(state):
        searched(state)
    _, (kept, given) = fetched((state.best.view.masks or (True, True), (source_mask, target_mask)))
    masks = [_taking_part(*side) for side in zip(kept, given, counts, strict=True)]
    result = WordResult(*jax.device_put((state.mapping, state.status)), *masks)
    return (result, jax.device_put(state.curves)) if return_curves else result


def _taking_part(kept: Any, given: Any, count: int) -> Any:
    """The rows that the user's mask holds and that the search has kept."""
    return np.ones(count, bool) & (kept[:count] if np.ndim(kept) else kept) & (True if given is None else given)


@usual_promotion
def assess(
    key: PRNGKeyArray,
    mapping: Mapping,
    source: Space,
    target: Space,
    config: Config | None = None,
    *,
    dictionary: ArrayLike | None = None,
    source_mask: ArrayLike | None = None,
    target_mask: ArrayLike | None = None,
) -> Status:
    """The verdict on any `mapping` between two raw spaces. The other arguments are those of `align`.

    This is pure, and works under `jit` and `vmap`. No gradient passes into it. It cannot know whether the map was made
    from the dictionary, so it never gives the rule `confirmed`.

    >>> x = jax.random.normal(jax.random.key(0), (200, 2))
    >>> turn = jnp.array([[0.6, 0.8], [-0.8, 0.6]])
    >>> [assess(jax.random.key(1), Mapping.from_matrix(m), x, x @ turn).verdict for m in (turn, -turn)]
    ['aligned', 'failed']
    """
    check_mapping(mapping, "mapping")
    config = Config() if config is None else config
    source, target = as_embedding(source, "source"), as_embedding(target, "target")
    options = {"dictionary": dictionary, "source_mask": source_mask, "target_mask": target_mask}

    def judged(config: Config) -> State:
        problem = prepare(source, target, config, padded=True, **options)
        return _driven(_given, key, *jax.lax.stop_gradient((problem, mapping)))

    if (gaussian_config := covariance_config(source, target, config)) is None:
        state = judged(config)
    else:
        inputs = key, mapping, source, target, config, options
        state = better_run(lambda _: judged(gaussian_config), lambda: judged(config), traced=traced(inputs))
    status: Status = jax.device_put(state.status)
    return status


def _driven(method: Callable[..., State], key: PRNGKeyArray, *inputs: Any, progress: Progress = silent) -> State:
    """`method(key, *inputs, progress)`, as one program if any input is traced, as the problem always is under `jit`."""
    if not traced((key, inputs)):
        return method(key, *inputs, progress)
    return _compiled(method, key, refuse_gradients(inputs, "align"))


@functools.partial(stage, static=("method",), effort="reduced")
def _compiled(method: Callable[..., State], key: PRNGKeyArray, inputs: tuple[Any, ...]) -> State:
    return method(key, *inputs, silent)


def _default(
    key: PRNGKeyArray, problem: Problem, starts: list[Start], spelling: Partial | None, progress: Progress
) -> State:
    steps = [finishes.refinement(spelling), *finishes.other_orders(problem)]
    return driver.run(key, problem, starts, steps, spelling, progress)


def _paper(key: PRNGKeyArray, problem: Problem, config: PaperConfig, progress: Progress) -> State:
    def train(key: PRNGKeyArray, problem: Problem, _: State) -> Mapping:
        return paper.train(key, problem.source.embedding, problem.target.embedding, config, progress)

    steps = [finishes.first_finish(Partial(train), "convex start"), *finishes.other_orders(problem)]
    state = driver.run(key, problem, [], steps, None, progress)
    return state._replace(status=state.status._replace(starts=np.int32(1)))  # type: ignore[arg-type]


def _given(key: PRNGKeyArray, problem: Problem, mapping: Mapping, progress: Progress) -> State:
    steps = [finishes.first_finish(Partial(schedule.given, mapping)), *finishes.other_orders(problem)]
    return driver.run(key, problem, [], steps, None, progress)
