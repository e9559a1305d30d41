"""What only a program may set, and no library: signals, threads, and where JAX keeps what it has compiled."""

import _thread
import contextlib
import gc
import os
import re
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs

from jgalign.cli.console import warn

CACHE_BYTES = 2**30
CACHE_FAULT = re.compile(r"Error (reading|writing) persistent compilation cache entry for '([^']+)'")
STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Stopped(KeyboardInterrupt):
    """A signal, whose number is the argument, has asked the run to end. Unwinding removes the run's scratch files.

    It is a KeyboardInterrupt because that is what makes huggingface-hub cancel a download.
    """


@contextlib.contextmanager
def stoppable() -> Iterator[None]:
    """Raise `Stopped` on a signal, and go on raising it until it gets through.

    Python drops an exception that is raised in a finaliser or a collector's callback, and an import may drop one too.
    """
    received: list[int] = []
    ended = threading.Event()

    def insist() -> None:
        while not ended.is_set():
            _thread.interrupt_main(received[0])  # type: ignore[arg-type]
            time.sleep(0.05)

    def stop(number: int, _: Any) -> None:
        received.append(number)
        if len(received) == 1:
            threading.Thread(target=insist, daemon=True).start()
        error = sys.exception()
        while error is not None and not isinstance(error, Stopped):
            error = error.__context__
        if error is None and not ended.is_set():
            raise Stopped(received[0])

    def report(fault: Any) -> None:
        if not isinstance(fault.exc_value, Stopped):
            sys.__unraisablehook__(fault)

    sys.unraisablehook = report
    # An extension whose import is cut short prints the exception itself.
    sys.excepthook = lambda *fault: None if received else sys.__excepthook__(*fault)
    for number in STOPS:
        # An ignored signal stays ignored, which is how nohup keeps a run going.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)
    try:
        yield
    finally:
        ended.set()
        if received:
            # A library may have turned `Stopped` into an error of its own.
            raise Stopped(received[0])


def spare_the_cores() -> None:
    """Keep the garbage collector and idle OpenBLAS threads from taking CPU time."""
    # Importing and tracing make millions of small objects, and hardly any cycles.
    gc.set_threshold(100_000)
    # OpenBLAS's threads would spin after every small factorisation, in XLA's way.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


def keep_compiled_code() -> None:
    """Give JAX a compilation cache of jgalign's own, in which damaged entries are removed.

    A cache that the user has named may hold other programs' entries, so nothing in it is ever removed.
    """
    own, reported = None, False
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with contextlib.suppress(OSError):
            folder = platformdirs.user_cache_path("jgalign")
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                own, os.environ["JAX_COMPILATION_CACHE_DIR"] = folder, str(folder)
                os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(CACHE_BYTES))
                os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.02")
    # jaxlib 0.10.1 logs a false alarm about the processor for every program that it loads.
    # A parent process that has imported JAX passes on the level 1.
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL", "1") == "1":
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    show = warnings.showwarning

    def mend(message: Any, *rest: Any, **keywords: Any) -> None:
        nonlocal reported
        if not (fault := CACHE_FAULT.match(str(message))):
            show(message, *rest, **keywords)
        elif own:
            _forget(own, fault[2], strays=fault[1] == "writing")
        elif not reported:
            reported = True
            warn(f"JAX_COMPILATION_CACHE_DIR: {message}; the run goes on without that entry")

    warnings.filterwarnings("always", CACHE_FAULT.pattern)
    warnings.showwarning = mend


def _forget(cache: Path, program: str, *, strays: bool) -> None:
    """Remove a program's entries, since JAX never replaces one that was cut short.

    With `strays`, also remove the entries that have no access-time file, which make every later write fail.
    """
    with contextlib.suppress(OSError):
        for entry in cache.glob("*-cache"):
            used = entry.with_name(entry.name.removesuffix("cache") + "atime")
            if entry.name.startswith(f"{program}-") or (strays and not used.exists()):
                entry.unlink(missing_ok=True)
                used.unlink(missing_ok=True)
