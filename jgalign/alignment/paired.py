"""The map for known pairs, in closed form."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array

from jgalign.alignment.fits import Moments, explained, fit_reweighted
from jgalign.alignment.geometry import Geometry, chosen_geometry
from jgalign.embedding import Embedding, as_array, as_embedding
from jgalign.mapping import Mapping, SpaceMap
from jgalign.ops.buckets import bucket, padded_to
from jgalign.ops.compiling import stage
from jgalign.ops.promotion import usual_promotion


@usual_promotion
def fit(
    source_rows: Embedding | ArrayLike,
    target_rows: Embedding | ArrayLike,
    weights: ArrayLike | None = None,
    *,
    geometry: Geometry | None = None,
) -> Mapping:
    """The mapping that takes each of `source_rows` to the same row of `target_rows`, of any two dimensions.

    Both sides are normalised, whitened, turned onto each other, and weighted by how well each axis correlates.
    The noisier the pairs, the less they are whitened.
    In up to 8 dimensions, distances in the shared space are the target's or the source's, up to a scale. This is pure
    and differentiable. It trusts the pairs, and gives no verdict.

    Args:
        source_rows: Raw vectors.
        target_rows: Their partners, row for row.
        weights: What each pair counts for; 1 by default. A pair of weight 0, or with a number that is not finite,
            is left out.
        geometry: As in `Config`. Only its normalisation counts here.

    >>> x = jax.random.normal(jax.random.key(0), (50, 3))
    >>> y = 2 * x[:, ::-1] + 5
    >>> bool(jnp.allclose(fit(x, y).to_target(x), y, atol=1e-3))
    True
    """
    x, y = as_embedding(source_rows, "source_rows").mean, as_embedding(target_rows, "target_rows").mean
    if len(x) != len(y):
        raise ValueError(f"fit takes paired rows, but got {len(x)} and {len(y)}; for rows with no pairs, use align")
    dtype = jnp.result_type(x, y)
    weights = as_array(np.ones(len(x)) if weights is None else weights, dtype)
    if weights.shape != (len(x),):
        raise ValueError(f"weights must have shape ({len(x)},), but has shape {weights.shape}")
    parts = (padded_to(part.astype(dtype), bucket(len(x))) for part in (x, y, weights))
    return _fit(*parts, geometry=chosen_geometry(geometry, x.shape[1], y.shape[1]))


@functools.partial(stage, static=("geometry",))
def _fit(x: Array, y: Array, weights: Array, *, geometry: Geometry) -> Mapping:
    flat = not geometry.on_sphere
    used = weights > 0
    for side in (x, y):
        used &= jnp.isfinite(side).all(axis=1) & (flat | jnp.any(side != 0, axis=1))
    x, y, weights = jnp.where(used[:, None], x, 0), jnp.where(used[:, None], y, 0), jnp.where(used, weights, 0)
    # The fit's ridge goes by the number of pairs, whatever the scale of their weights.
    weights *= weights.sum() / jnp.maximum(jnp.sum(weights**2), jnp.finfo(weights.dtype).tiny)
    frames = [geometry.normalisation(side, weights=weights) for side in (x, y)]
    moments = Moments.of(frames[0].apply(x), frames[1].apply(y), weights)
    if flat:
        maps = fit_reweighted(moments, power=0.0, dewhitening=1.0, alike=1.0)
    else:
        # Noisy pairs count as fewer, and so get a larger ridge. Only a close fit gains by equal de-whitening.
        share = jnp.clip(explained(moments), 0.01, 0.5)
        fewer = jax.tree.map(lambda part: part * share / (1 - share), moments)
        maps = fit_reweighted(fewer, power=0.5, alike=(2 * share) ** 2)
    return Mapping(*map(SpaceMap.followed_by, frames, maps))
