"""Matching two sets by how their members relate to each other."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jgalign.ops.control import fori_loop, scan
from jgalign.ops.products import matmul

# A plan stays soft, so that a doubtful match counts for little. These temperatures are for 100 members.
TEMPERATURES = np.geomspace(0.06, 0.04, 30)
# Sinkhorn iterations at each temperature.
BALANCINGS = 4
# Keeps every sum of a plan positive.
FLOOR = 1e-12


def graduated_assignment(
    first: Float[Array, "measures k k"],
    second: Float[Array, "measures k k"],
    cost: Float[Array, "k k"],
    live: Bool[Array, " k"] | None = None,
) -> Float[Array, "k k"]:
    """A plan P that makes P second Pᵀ like `first` at a low `cost`, by cooling (Gold and Rangarajan 1996).

    The relations have a standard deviation of about 1. Only the `live` members of both sets take part.
    """
    live = jnp.ones(len(cost), bool) if live is None else live
    count, allowed = live.sum(dtype=cost.dtype), live[:, None] & live

    def balance(_: Array, plan: Array) -> Array:
        plan /= plan.sum(axis=0) + ~live
        return plan / (plan.sum(axis=1) + ~live)[:, None]

    def cool(plan: Array, temperature: Array) -> tuple[Array, None]:
        fit = matmul(matmul(first, plan), second).mean(axis=0) / count
        plan = jax.nn.softmax(jnp.where(live, (fit - cost) / temperature, -jnp.inf)) + FLOOR
        return fori_loop(0, BALANCINGS, balance, jnp.where(allowed, plan, 0)), None

    return scan(cool, allowed / count, jnp.asarray(TEMPERATURES, cost.dtype) * jnp.sqrt(100 / count))[0]
