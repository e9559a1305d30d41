"""Whole processes, timed from start to exit."""

import os
import subprocess
import sys
import tempfile
import time
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

JGALIGN = [sys.executable, "-m", "jgalign"]


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def measure(command, output=subprocess.DEVNULL, errors=None, cache=None):
    """Run a command that must succeed, with its compiled code under `cache`, or else in a new folder."""
    if cache is None:
        with tempfile.TemporaryDirectory() as folder:
            return measure(command, output, errors, folder)
    # BLAS is left free to pick its best kernels.
    unset = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "JAX_COMPILATION_CACHE_DIR")
    variables = {name: value for name, value in os.environ.items() if name not in unset}
    # Downloaded models stay where they are.
    variables.setdefault("HF_HOME", str(Path(variables.get("XDG_CACHE_HOME", Path.home() / ".cache"), "huggingface")))
    variables["XDG_CACHE_HOME"] = str(cache)
    began = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors, env=variables)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"status {process.returncode} from {' '.join(process.args)}")
    return Cost(time.perf_counter() - began, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9)


def environment():
    """The versions and the hardware that a figure comes from."""
    import jax

    versions = {name: metadata.version(name) for name in ("jax", "jaxlib", "optax", "ott-jax")}
    return {**versions, "device": jax.devices()[0].device_kind, "devices": jax.device_count(), "cores": os.cpu_count()}
