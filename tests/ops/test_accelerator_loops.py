"""A GPU waits for its host at each check of a loop whose length it does not know. This runs that path on the CPU."""

import re

import jax
import numpy as np
import optax
import pytest
import scipy.linalg

import jgalign
from jgalign.alignment import paper, wasserstein
from jgalign.alignment.starts import transport
from jgalign.ops import control
from jgalign.ops.orthogonal import nearest_orthogonal
from jgalign.ops.transport import sinkhorn
from tests.planted import clustered, copy_of, normal, rotation, unit

pytestmark = pytest.mark.slow
X = unit(clustered(1, 500, 64) - clustered(1, 500, 64).mean(0))
Y = copy_of(X, noise=0.3)[0]
CONFIG, OPTIMISER = jgalign.PaperConfig(), optax.sgd(500.0)


def paper_step(turn):
    problem = paper.prepare(jgalign.Embedding(X), jgalign.Embedding(Y), CONFIG)
    return paper.step(jax.random.key(0), paper.State(turn, 0), problem, CONFIG, 500, paper.SLACK)[0].rotation


def search_step(turn):
    limits = {"tolerance": transport.TOLERANCE, "max_iterations": transport.MAX_ITERATIONS}
    return wasserstein.update(wasserstein.init(turn, OPTIMISER), X, unit(Y), OPTIMISER, **limits)[0].rotation


@pytest.fixture
def checks(monkeypatch):
    """Takes the accelerator's side of every loop, and counts the checks of those of unknown length."""
    made, loop = [], jax.lax.while_loop

    def counted(wanted, turn, state):
        return loop(lambda state: (jax.debug.callback(lambda: made.append(1)), wanted(state))[1], turn, state)

    monkeypatch.setattr(control, "_by_platform", lambda _, accelerator, state: accelerator(state))
    monkeypatch.setattr(jax.lax, "while_loop", counted)
    jax.clear_caches()
    yield made
    jax.clear_caches()


@pytest.mark.parametrize("step", [paper_step, search_step])
def test_lowered_for_cuda_a_step_has_two_loops_of_unknown_length(step):
    text = jax.jit(step).trace(rotation(0, 64)).lower(lowering_platforms=("cuda",)).as_text()
    conditions = re.findall(r"stablehlo\.while.*?cond \{(.*?)\} do", text, re.DOTALL)
    counting = r"\s*\S+ = stablehlo.constant dense<\d+>.*\s*\S+ = stablehlo.compare +LT.*\s*stablehlo.return.*\s*"
    assert sum(not re.fullmatch(counting, condition) for condition in conditions) == 2


@pytest.mark.long
def test_a_step_makes_two_checks_and_hard_problems_still_converge(checks):
    for step in (paper_step, search_step):
        checks.clear()
        turn = jax.jit(step)(rotation(0, 64))
        jax.effects_barrier()
        assert len(checks) == 2
        np.testing.assert_allclose(turn @ turn.T, np.eye(64), atol=0.02)
    hard = sinkhorn(normal(0, 30, 30), 0.05)
    assert (bool(hard.converged), int(hard.iterations) > 20) == (True, True)
    exact = sinkhorn(normal(0, 30, 30), 0.5, tolerance=0.0)
    assert (bool(exact.converged), int(exact.iterations) < 500) == (True, True)
    matrix = rotation(0, 12) * np.logspace(0, -3, 12, dtype="f4") @ rotation(1, 12)
    np.testing.assert_allclose(nearest_orthogonal(matrix), scipy.linalg.polar(matrix)[0], atol=1e-3)
