import itertools

import jax
import jax.extend
import numpy as np
import pytest

import jgalign
from jgalign.alignment.schedule import TRANSPORT_STARTS
from jgalign.parallel.sweep import run_bytes
from tests.planted import clustered, copy_of

pytestmark = pytest.mark.slow
KEY = jax.random.key(0)


def test_a_grid_in_chunks_equals_single_calls_and_compiles_once(caplog):
    x = clustered(1, 300, 16)
    y, _ = copy_of(x, noise=0.02)
    keys, rates = jax.random.split(KEY, (3, 1)), np.array([500, np.nan, 300], "f4")
    # Two runs fit beside the copies of the inputs.
    memory = 3 * run_bytes(jgalign.Embedding(x), jgalign.Embedding(y), jgalign.Config())
    starts = TRANSPORT_STARTS[2:3]
    with jax.log_compiles():
        for scale in (2, 1):
            results = jgalign.sweep(keys, x, y, jgalign.Config(rate=scale * rates), memory=memory, starts=starts)
    assert caplog.text.count("Compiling jit(_sweep)") == 1
    assert results.status.code.tolist() == [[0, 3, 0]] * 3
    for seed, place in itertools.product(range(3), (0, 2)):
        status = jgalign.align(keys[seed, 0], x, y, jgalign.Config(rate=rates[place]), starts=starts).status
        assert float(results.status.contrast[seed, place]) == pytest.approx(float(status.contrast), rel=0.01)
        assert results.status.rule[seed, place] == status.rule


@pytest.mark.usefixtures("quick_compiling")
@pytest.mark.long
def test_a_large_sweep_keeps_to_its_budget_and_holds_no_similarity_matrix():
    cloud, budget = jax.ShapeDtypeStruct((200_000, 300), "float32"), 3 * 2**30
    traced = jax.jit(lambda keys, x, y: jgalign.sweep(keys, x, y, memory=budget)).trace(
        jax.random.split(KEY, 64), cloud, cloud
    )
    assert traced.lower().compile().memory_analysis().temp_size_in_bytes < budget


def branches(program):
    own = sum(equation.primitive.name == "cond" for equation in program.eqns)
    return own + sum(map(branches, jax.extend.core.subjaxprs(program)))


@pytest.mark.parametrize("config", [jgalign.Config(start_words=200), jgalign.PaperConfig(epochs=1)])
def test_vmapped_runs_lower_for_accelerators_with_precision_pinned_and_no_batched_branch_or_callback(config):
    x = clustered(1, 300, 16)
    runs = jax.jit(jax.vmap(lambda key: jgalign.align(key, x, x, config)))
    text = jax.export.export(runs, platforms=["cuda", "tpu"])(jax.random.split(KEY, 2)).mlir_module()
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)
    program = jax.make_jaxpr(jgalign.align)(KEY, x, x, config)
    # A branch whose choice differs within the batch would turn into all of its sides.
    assert branches(jax.make_jaxpr(runs)(KEY[None]).jaxpr) == branches(program.jaxpr)
    assert "callback" not in str(program)
