import gc
import itertools
import os
from pathlib import Path

# As the command sets them, before the libraries load.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import jax
import pytest
from hypothesis import settings
from jax.experimental.compilation_cache import compilation_cache

from jgalign.cli.main import main

MAPS, TESTS_RUN = Path("/proc/self/maps"), itertools.count()

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """All workers and the commands that they start share what they compile, in a cache that is not the user's."""
    base = tmp_path_factory.getbasetemp()
    cache = {
        "jax_compilation_cache_dir": str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"),
        "jax_compilation_cache_max_size": 2**30,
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
def run(capsys):
    """Run the command in this process, for its status, its output and its messages."""

    def run(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run
