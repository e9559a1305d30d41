"""Three or more spaces in one, so that any two translate."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray

from jgalign.alignment.align import align_words, assess
from jgalign.alignment.config import Config
from jgalign.alignment.fits import fit_jointly
from jgalign.alignment.geometry import chosen_geometry
from jgalign.alignment.problem import cloud
from jgalign.alignment.refinement import loop
from jgalign.alignment.schedule import Start, StartFunction
from jgalign.alignment.status import Status
from jgalign.embedding import Embedding, as_embedding, as_mask
from jgalign.mapping import Mapping, SpaceMap
from jgalign.ops.compiling import stage
from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion
from jgalign.ops.sampling import fold_in
from jgalign.ops.spectral import principal_axes
from jgalign.settings import Progress, silent


class Joined(NamedTuple):
    """Spaces in one.

    Attributes:
        maps: Each space's way into the shared one, or None if it is not aligned with the others.
        attempts: Each pair that was tried, as two places in the list of spaces, and its verdict. Where the pair
            brought a space in, that is the verdict on the two finished `maps`.
    """

    maps: list[SpaceMap | None]
    attempts: list[tuple[int, int, Status]]


@usual_promotion
def align_many(
    key: PRNGKeyArray,
    spaces: Sequence[Embedding | ArrayLike],
    config: Config | None = None,
    *,
    words: Sequence[Sequence[str]] | None = None,
    masks: Sequence[ArrayLike | None] | None = None,
    dictionaries: dict[tuple[int, int], ArrayLike] | None = None,
    starts: Sequence[Start | StartFunction] | None = None,
    progress: Progress = silent,
) -> Joined:
    """Grow a group from the first space, refine all its members together, and judge the result. This is a host loop.

    A space that does not align with the first is tried with every other member, so an easy pair can
    bring in a hard one. `words` and `masks` have an entry for each space, and `dictionaries` the known pairs of any
    two spaces, by their places in the list. Otherwise the options are those of `align`.
    """
    config = Config() if config is None else config
    sides = [as_embedding(space, f"space {place + 1}") for place, space in enumerate(spaces)]
    size = min((side.mean.shape[1] for side in sides), default=0)
    geometry = chosen_geometry(config.geometry, size)
    if len(sides) < 2 or not geometry.on_sphere or config.orthogonal:
        raise ValueError("this takes two or more spaces, the geometry SPHERE, and no orthogonal map")
    config = dataclasses.replace(config, geometry=geometry)
    used = [
        as_mask(mask, side, "each of masks") for mask, side in zip(masks or [None] * len(sides), sides, strict=True)
    ]
    known = {(j, i): np.asarray(pairs)[:, ::-1] for (i, j), pairs in (dictionaries or {}).items()} | (
        dictionaries or {}
    )
    judged = {}
    members, found, attempts = [0], {}, []
    # The list grows while it is walked, so each new member is offered the spaces that are still outside.
    for member in members:
        for other in [other for other in range(len(sides)) if other not in members]:

            def report(stage: str, done: int, total: int, pair: str = f"spaces {member + 1} and {other + 1}") -> None:
                progress(f"{pair}: {stage}", done, total)

            pair_key = fold_in(key, member * len(sides) + other)
            dictionary = known.get((member, other))
            mapping, status, source_mask, target_mask = align_words(
                pair_key,
                sides[member],
                sides[other],
                words and (words[member], words[other]),  # type: ignore[arg-type]
                config,
                dictionary=dictionary,
                source_mask=used[member],
                target_mask=used[other],
                starts=starts,
                progress=report,
            )
            judged[member, other] = {"dictionary": dictionary, "source_mask": source_mask, "target_mask": target_mask}
            attempts.append((member, other, status))
            if status.aligned:
                members.append(other)
                found[other] = members.index(member), mapping
    if not found:
        return Joined([None] * len(sides), attempts)
    earlier, links = zip(*found.values(), strict=True)
    state = _together([(sides[member], used[member]) for member in members], earlier, links, size, config)
    for done in range(rounds := 2 * config.refine_rounds):
        progress("joint refinement", done, rounds)
        state, info = jax.block_until_ready(_step(key, state, geometry.matcher, fit_jointly, None))
    maps, joined = dict(zip(members, info.maps, strict=True)), {0}
    for place, (member, other, status) in enumerate(attempts):
        if status.aligned:
            progress(f"spaces {member + 1} and {other + 1}: final verdict", 0, 1)
            final = assess(
                key, Mapping(maps[member], maps[other]), sides[member], sides[other], config, **judged[member, other]
            )
            attempts[place] = member, other, final._replace(starts=status.starts)
            joined |= {other} if final.aligned and member in joined else set()
    return Joined(
        [maps[place] if place in joined and len(joined) > 1 else None for place in range(len(sides))], attempts
    )


@functools.partial(stage, static=("members", "size"))
def _together(
    sides: list[tuple[Embedding, Array | None]],
    members: tuple[int, ...],
    links: tuple[Mapping, ...],
    size: int,
    config: Config,
) -> loop.State:
    """All `sides` in the first one's principal axes. Each later one has an earlier member, and a link to that."""
    clouds = [cloud(side, mask, size, config)[0] for side, mask in sides]
    spaces = [each.points(each.head(config.refine_words), each.normalisation) for each in clouds]
    mapped = [matmul(spaces[0].vectors, principal_axes(spaces[0].vectors, size)[1])]
    for space, member, mapping in zip(spaces[1:], members, links, strict=True):
        # The pair's shared space is turned to where the member's words already lie.
        placed = matmul(matmul(spaces[member].vectors, mapping.source.matrix).T, mapped[member])
        left, _, right = jnp.linalg.svd(placed, full_matrices=False)
        mapped.append(matmul(matmul(space.vectors, mapping.target.matrix), matmul(left, right)))
    return loop.State(tuple(spaces), tuple(mapped))


_step = stage(loop.step, ("matcher", "fit", "split"))
