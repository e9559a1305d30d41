import gc
import itertools
import os
from importlib import metadata
from pathlib import Path

# As the command sets them, before the libraries load.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Compiling takes most of the suite's time. These flags give every program the quick code generator and the plain sums
# that `stage` asks for, in one thread. An unknown flag ends the process, and jaxlib 0.12 no longer knows the first.
if metadata.version("jaxlib").startswith(("0.10.", "0.11.")):
    os.environ.setdefault(
        "XLA_FLAGS",
        "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1 "
        "--xla_disable_hlo_passes=tree_reduction_rewriter",
    )

import jax
import pytest
from hypothesis import settings
from jax.experimental.compilation_cache import compilation_cache

from jgalign.cli.main import main
from jgalign.ops import compiling

MAPS, TESTS_RUN = Path("/proc/self/maps"), itertools.count()

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """All workers and the commands that they start share what they compile, in a cache that is not the user's."""
    base = tmp_path_factory.getbasetemp()
    cache = {
        "jax_compilation_cache_dir": str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"),
        "jax_persistent_cache_min_compile_time_secs": 0.2,
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in cache.items():
            jax.config.update(name, value)
            patch.setenv(name.upper(), str(value))
        compilation_cache.reset_cache()
        yield


@pytest.fixture(autouse=True)
def few_programs():
    """Compiled code takes memory maps, and Linux ends a process that has 65,530. The cache on disk gives it back."""
    yield
    # Counting them is slow.
    if next(TESTS_RUN) % 5 == 0 and MAPS.exists() and MAPS.read_bytes().count(b"\n") > 40_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture
def quick_compiling(monkeypatch):
    """No optimisation of machine code, for a test that compiles large programs and runs them only briefly."""
    monkeypatch.setattr(compiling, "REDUCED", compiling.LEAST)
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture
def run(capsys):
    """Run the command in this process, for its status, its output and its messages."""

    def run(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run
