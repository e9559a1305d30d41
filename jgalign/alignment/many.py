"""Three or more spaces in one, so that any two translate."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float, PRNGKeyArray

from jgalign.alignment.cloud import FRAME_WORDS, principal_axes
from jgalign.alignment.config import Config
from jgalign.alignment.driver import Progress, align_with_progress
from jgalign.alignment.patient import WEIGHTING, weighted_match
from jgalign.alignment.reweighting import Spectrum
from jgalign.alignment.verdict import Status
from jgalign.embedding import Embedding, as_embedding
from jgalign.mapping import Mapping, SpaceMap, sphere_map
from jgalign.ops.neighbours import MAX_FLAT_DIMENSION, is_flat
from jgalign.ops.normalise import unit
from jgalign.ops.products import matmul

JOINT_ROUNDS = 4


class Joined(NamedTuple):
    """Spaces in one.

    Attributes:
        maps: Each space's way into the shared one, or None if it could not be aligned with any other.
        attempts: Each pair that was tried, as two places in the list of spaces, and its verdict.
    """

    maps: list[SpaceMap | None]
    attempts: list[tuple[int, int, Status]]


def align_many(
    key: PRNGKeyArray,
    spaces: Sequence[Embedding | ArrayLike],
    config: Config | None = None,
    *,
    progress: Progress = lambda *_: None,
) -> Joined:
    """Grow a group from the first space, and refine all its members together. This is a host loop.

    A space that does not align with the first is tried with every other member, so an easy pair can
    bring in a hard one.
    """
    config = Config() if config is None else config
    sides = [as_embedding(space, f"space {place + 1}") for place, space in enumerate(spaces)]
    size = min((side.mean.shape[1] for side in sides), default=0)
    if len(sides) < 2 or is_flat(size) or config.orthogonal:
        raise ValueError(
            f"this takes two or more spaces of over {MAX_FLAT_DIMENSION} dimensions, and no orthogonal map"
        )
    frames = [sphere_map(side.mean[:FRAME_WORDS]) for side in sides]
    heads = [side.mean[: config.refine_words] for side in sides]
    points = [frame.normalise(head)[0] for frame, head in zip(frames, heads, strict=True)]
    members, matrices, attempts = [0], [principal_axes(points[0], size)[1]], []
    # The list grows while it is walked, so each new member is offered the spaces that are still outside.
    for place, member in enumerate(members):
        for other in [other for other in range(len(sides)) if other not in members]:

            def report(stage: str, done: int, total: int, pair: str = f"spaces {member + 1} and {other + 1}") -> None:
                progress(f"{pair}: {stage}", done, total)

            pair_key = jax.random.fold_in(key, member * len(sides) + other)
            mapping, status = align_with_progress(pair_key, sides[member], sides[other], config, progress=report)
            attempts.append((member, other, status))
            if status.aligned:
                members.append(other)
                matrices.append(
                    _carried(
                        mapping, heads[member], heads[other], matmul(points[member], matrices[place]), points[other]
                    )
                )
    maps: list[SpaceMap | None] = [None] * len(sides)
    if len(members) > 1:
        for done in range(JOINT_ROUNDS):
            progress("joint refinement", done, JOINT_ROUNDS)
            matrices = jax.block_until_ready(joint_step([points[member] for member in members], matrices))
        for member, matrix in zip(members, matrices, strict=True):
            maps[member] = frames[member]._replace(matrix=matrix)
    return Joined(maps, attempts)


def joint_step(
    points: Sequence[Float[Array, "_ _"]], matrices: Sequence[Float[Array, "_ k"]]
) -> list[Float[Array, "_ k"]]:
    """Match every two spaces under `matrices`, and fit all to all those pairs.

    The shared axes are the leading eigenvectors of the matrix of all whitened cross-correlations.
    """
    count, size = len(points), matrices[0].shape[1]
    mapped = [unit(matmul(rows, matrix)) for rows, matrix in zip(points, matrices, strict=True)]
    moments = [[jnp.zeros((x.shape[1], y.shape[1]), x.dtype) for y in points] for x in points]
    for i, j in itertools.combinations(range(count), 2):
        first, cross, second = _moments(mapped[i], mapped[j], points[i], points[j])
        moments[i][j], moments[j][i] = cross, cross.T
        moments[i][i] += first / (count - 1)
        moments[j][j] += second / (count - 1)
    spectra = [Spectrum.of(moments[i][i], len(points[i])) for i in range(count)]
    whiteners = [spectrum.power(-0.5) for spectrum in spectra]
    blocks = [
        [(i != j) * matmul(matmul(whiteners[i], moments[i][j]), whiteners[j]) for j in range(count)]
        for i in range(count)
    ]
    values, vectors = jnp.linalg.eigh(jnp.block(blocks))
    correlations = jnp.maximum(values[::-1][:size], 0) / (count - 1)
    edges = list(itertools.accumulate(len(whitener) for whitener in whiteners))[:-1]
    turns = [jnp.linalg.svd(part, full_matrices=False) for part in jnp.split(vectors[:, ::-1][:, :size], edges)]
    return [
        spectrum.matrix(matmul(left, right), correlations, WEIGHTING)
        for spectrum, (left, _, right) in zip(spectra, turns, strict=True)
    ]


@jax.jit
def _moments(left: Array, right: Array, source: Array, target: Array) -> tuple[Array, Array, Array]:
    """The means of xᵀx, xᵀy and yᵀy over the words that `left` and `right` match."""
    first, cross, second, weight = weighted_match(left, right).moments(source, target)
    return first / weight, cross / weight, second / weight


def _carried(mapping: Mapping, member: Array, other: Array, placed: Array, points: Array) -> Array:
    """The matrix that takes a newcomer's `points` to where their partners in a member are `placed`."""
    cross = _moments(unit(mapping.map_source(member)), unit(mapping.map_target(other)), placed, points)[1]
    left, _, right = jnp.linalg.svd(cross.T, full_matrices=False)
    return matmul(left, right)
