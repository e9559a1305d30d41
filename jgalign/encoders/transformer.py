"""The layers of BERT and RoBERTa, as a pure function of rows that may each hold several sentences."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jgalign.ops.products import matmul
from jgalign.ops.promotion import usual_promotion


class Affine(NamedTuple):
    """The weight and bias of a dense layer, with a row for each output, or of a layer normalisation."""

    weight: Float[Array, "outputs ..."]
    bias: Float[Array, " outputs"]


class Layer(NamedTuple):
    """One layer's weights, in the order of their use."""

    query: Affine
    key: Affine
    value: Affine
    attended: Affine
    attended_norm: Affine
    wide: Affine
    narrow: Affine
    narrow_norm: Affine


@usual_promotion
def normalised(states: Float[Array, "... d"], norm: Affine, epsilon: float) -> Float[Array, "... d"]:
    """Layer normalisation."""
    centred = states - states.mean(axis=-1, keepdims=True)
    return centred * jax.lax.rsqrt(jnp.mean(centred**2, axis=-1, keepdims=True) + epsilon) * norm.weight + norm.bias


@usual_promotion
def advanced(
    states: Float[Array, "rows length d"], owners: Int[Array, "rows length"], layer: Layer, heads: int, epsilon: float
) -> Float[Array, "rows length d"]:
    """The states after one more layer. A piece attends only to pieces with its number in `owners`: its sentence."""

    def dense(values: Array, affine: Affine) -> Array:
        return matmul(values, affine.weight.T) + affine.bias

    flat = states.reshape(-1, states.shape[-1])
    query, key, value = (dense(flat, part).reshape(*owners.shape, heads, -1).swapaxes(1, 2) for part in layer[:3])
    logits = matmul(query, key.mT) / query.shape[-1] ** 0.5
    attention = jax.nn.softmax(jnp.where((owners[:, :, None] == owners[:, None])[:, None], logits, -jnp.inf))
    attended = matmul(attention, value).swapaxes(1, 2).reshape(flat.shape)
    flat = normalised(flat + dense(attended, layer.attended), layer.attended_norm, epsilon)
    wide = dense(flat, layer.wide)
    wide *= (1 + jax.lax.erf(wide / 2**0.5)) / 2
    return normalised(flat + dense(wide, layer.narrow), layer.narrow_norm, epsilon).reshape(states.shape)
