"""Differentiable transport plans, by ott-jax's log-domain solver."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jgalign.ops.promotion import usual_promotion
from jgalign.ops.transport import Transport, marginals

# ott checks its error once in this many iterations, and needs the total to be a multiple of it.
INNER_ITERATIONS = 10


@jax.jit(static_argnames=("tolerance", "max_iterations"))
@usual_promotion
def log_sinkhorn(
    cost: Float[Array, "n m"],
    epsilon: Float[Array, ""] | float,
    *,
    source_mask: Bool[Array, " n"] | None = None,
    target_mask: Bool[Array, " m"] | None = None,
    warm_start: Float[Array, " m"] | None = None,
    tolerance: float = 1e-3,
    max_iterations: int = 1000,
) -> Transport:
    """`sinkhorn`, slower, with reverse-mode gradients in `cost` and `epsilon`.

    An infinite cost forbids a pair. `tolerance` and `max_iterations` are static here, and the latter is rounded up to
    a multiple of 10.

    >>> trace = lambda cost: jnp.trace(log_sinkhorn(cost, 1.0).plan)
    >>> jax.grad(trace)(jnp.zeros((2, 2))).round(2).tolist()
    [[-0.25, 0.25], [0.25, -0.25]]
    """
    # Importing ott takes seconds, which callers of everything else should not pay.
    from ott.geometry.geometry import Geometry
    from ott.problems.linear.linear_problem import LinearProblem
    from ott.solvers.linear.sinkhorn import Sinkhorn

    rows, columns = marginals(cost, source_mask, target_mask)
    present = (rows > 0)[:, None] & (columns > 0)
    forbidden = present & (cost == jnp.inf)
    # The solver sees costs in units of epsilon. An infinite cost stays out of that division, whose gradient in
    # epsilon would be NaN.
    epsilon = jnp.asarray(epsilon, cost.dtype)
    scaled = jnp.where(forbidden, jnp.inf, jnp.where(present & ~forbidden, cost, 0) / epsilon)
    potential = jnp.zeros_like(columns) if warm_start is None else warm_start / epsilon
    solver = Sinkhorn(
        threshold=tolerance,
        norm_error=2,
        inner_iterations=INNER_ITERATIONS,
        max_iterations=-(-max_iterations // INNER_ITERATIONS) * INNER_ITERATIONS,
        implicit_diff=None,
    )

    def solve(cost: Array, rows: Array, columns: Array, potential: Array) -> tuple[Array, ...]:
        # ott updates the columns first, so the problem is transposed for the warm start to count.
        problem = LinearProblem(Geometry(cost_matrix=cost.T, epsilon=1.0), columns, rows)
        start = jnp.where(columns > 0, potential, -jnp.inf), jnp.where(rows > 0, jnp.zeros_like(rows), -jnp.inf)
        with jax.default_matmul_precision("highest"):
            output = solver(problem, init=start)
        return output.f, output.g, output.n_iters

    # ott traces its loop again on the way back, when the caller's rules of promotion are in force again.
    guarded = jax.custom_vjp(solve)
    guarded.defvjp(
        usual_promotion(lambda *arguments: jax.vjp(solve, *arguments)),
        usual_promotion(lambda pull_back, cotangents: pull_back(cotangents)),
    )
    potential, row_potential, iterations = guarded(scaled, rows, columns, potential)
    potential = jnp.where(columns > 0, potential, 0)
    exponent = jnp.where(rows > 0, row_potential, 0)[:, None] + potential - scaled
    plan = jnp.exp(jnp.where(present, exponent, -jnp.inf))
    missed = jax.lax.stop_gradient(jnp.concatenate([plan.sum(1) - rows, plan.sum(0) - columns]))
    error = jnp.linalg.norm(missed)
    return Transport(
        jnp.ones_like(rows),
        plan,
        jnp.ones_like(columns),
        epsilon * potential,
        error,
        jnp.asarray(iterations, jnp.int32),
        error <= tolerance,
    )
