"""Matrix products with a stated precision.

Left alone, a float32 product is TF32 on a GPU and bfloat16 on a TPU, which is too coarse to keep a
matrix orthogonal. Every product in the package goes through this module.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def matmul(left: Float[Array, "..."], right: Float[Array, "..."]) -> Float[Array, "..."]:
    """`left @ right` at full precision."""
    return jnp.matmul(left, right, precision=jax.lax.Precision.HIGHEST)
