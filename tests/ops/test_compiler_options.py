import jax
import numpy as np

from jgalign.ops import compiling


def test_an_unknown_compiler_option_is_dropped_and_the_others_stay(monkeypatch):
    monkeypatch.setattr(compiling, "LEAST", {"xla_no_such_option": True, "xla_backend_optimization_level": 0})
    monkeypatch.setattr(compiling, "UNTUNED", compiling.LEAST)
    used, jit = [], jax.jit
    monkeypatch.setattr(jax, "jit", lambda f, **more: used.append(more.get("compiler_options")) or jit(f, **more))
    assert compiling.stage(lambda x: x + 1)(np.int32(1)) == 2
    assert used[-1] == {"xla_backend_optimization_level": 0, **compiling.PLAIN_SUMS}
