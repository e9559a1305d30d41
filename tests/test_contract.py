"""What holds for every public kernel. Padding is tested beside each kernel that takes a mask."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AbstractMesh, AxisType, PartitionSpec
from jax.test_util import check_grads

import jgalign
from tests.kernels import KERNELS, copies

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_compiling")]


@pytest.fixture(scope="module", params=KERNELS)
def name(request):
    """Each kernel in turn. The scope makes pytest run a kernel's tests together, so they share what JAX has traced."""
    return request.param


def assert_same(actual, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3, rtol=1e-3), actual, expected)


def stacked(trees):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def widened(arguments):
    return jax.tree.map(lambda leaf: leaf.astype(np.float64) if leaf.dtype == np.float32 else leaf, arguments)


def mesh_of(*names):
    return AbstractMesh((2,) * len(names), names, (AxisType.Auto,) * len(names))


def with_gradients(function, *arguments):
    results, pull_back = jax.vjp(function, *arguments)
    return results, pull_back(results)


@functools.cache
def looped(name):
    """Three sets of arguments and the results of plain calls on them, each stacked."""
    arguments = [KERNELS[name].arguments(seed) for seed in range(3)]
    return stacked(arguments), stacked([KERNELS[name].function(*each) for each in arguments])


def test_vmap_equals_a_loop(name):
    arguments, expected = looped(name)
    assert_same(jax.jit(jax.vmap(KERNELS[name].function))(*arguments), expected)


def test_jit_inside_scan_equals_a_loop(name):
    arguments, expected = looped(name)
    compiled = jax.jit(KERNELS[name].function)
    assert_same(jax.lax.scan(lambda _, each: (None, compiled(*each)), None, arguments)[1], expected)


def compiled_again(caplog, function, arguments):
    """What a plain second call, on other values of the same shapes, compiles."""
    function(*arguments(0))
    with jax.log_compiles():
        function(*arguments(1))
    return re.findall(r"Compiling \S+", caplog.text)


def test_other_values_do_not_retrace(name, caplog):
    assert compiled_again(caplog, *KERNELS[name][:2]) == []


def test_a_kernel_that_retraces_is_caught(caplog):
    def halved(x):
        return jax.lax.fori_loop(0, 3, lambda _, each: each / 2 + x, x)

    assert compiled_again(caplog, halved, lambda seed: (jnp.full(2, seed / 2),))


def test_dtype_is_kept_where_float64_is_enabled(name):
    function, arguments, _ = KERNELS[name]
    with jax.enable_x64():
        for each in (arguments(0), widened(arguments(0))):
            given, returned = (
                {np.dtype(leaf.dtype) for leaf in jax.tree.leaves(tree) if jnp.issubdtype(leaf.dtype, jnp.floating)}
                for tree in (each, jax.eval_shape(function, *each))
            )
            assert returned <= given or not given


def test_strict_promotion_in_the_callers_program_changes_nothing(name):
    function, arguments, differentiable = KERNELS[name]

    given = jax.device_put(arguments(0))
    for each in (function, functools.partial(with_gradients, function))[: 1 + differentiable]:
        expected = jax.eval_shape(each, *given)
        with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
            assert jax.eval_shape(each, *given) == expected


def test_shard_map_accepts_it_whichever_arguments_vary(name):
    """The first argument varies over one mesh axis and the others over another, so neither covers for the other.

    Loops pass if they come from `ops.control`, and gradients inside a kernel if they use its `varying_like`.
    """
    function, arguments, differentiable = KERNELS[name]
    first, *others = stacked([arguments(0)] * 2)
    both = ("first", "others")

    def on_device(*given):
        given = jax.tree.map(lambda leaf: leaf[0], given)
        assert "psum" not in str(jax.make_jaxpr(function)(*given)), "one device's result depends on another's"
        results = with_gradients(function, *given) if differentiable else function(*given)
        return jax.tree.map(lambda leaf: leaf[None], results)

    specs = PartitionSpec("first"), *[PartitionSpec("others")] * len(others)
    mapped = jax.shard_map(on_device, mesh=mesh_of(*both), in_specs=specs, out_specs=PartitionSpec(both))
    found = jax.eval_shape(mapped, first, *others)
    expected = jax.eval_shape(on_device, first, *others)
    assert [(leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(found)] == [
        ((4, *leaf.shape[1:]), leaf.dtype) for leaf in jax.tree.leaves(expected)
    ]


@pytest.mark.parametrize("differentiable", [name for name, kernel in KERNELS.items() if kernel.differentiable])
def test_gradients_match_finite_differences(differentiable):
    function, arguments, _ = KERNELS[differentiable]
    with jax.enable_x64():
        check_grads(jax.jit(function), widened(arguments(0)), order=1, modes=["rev"], atol=2e-3, rtol=2e-3)


def test_exports_for_accelerators_with_precision_pinned(name):
    function, arguments, _ = KERNELS[name]
    exported = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(*arguments(0))
    assert exported.platforms == ("cuda", "tpu")
    assert all("HIGHEST" in line for line in re.findall(r"stablehlo\.dot_general.*", exported.mlir_module()))


@pytest.mark.parametrize("config", [jgalign.Config(), jgalign.PaperConfig()], ids=["default", "paper"])
def test_shard_map_accepts_align_with_sharded_keys_and_replicated_data(config):
    _, x, y, *_ = copies(0)

    def on_device(keys):
        return jax.tree.map(lambda leaf: leaf[None], jgalign.align(keys[0], x, y, config))

    split = PartitionSpec("seeds")
    mapped = jax.shard_map(on_device, mesh=mesh_of("seeds"), in_specs=split, out_specs=split)
    assert jax.eval_shape(mapped, jax.random.split(jax.random.key(0))).status.code.shape == (2,)
