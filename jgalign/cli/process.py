"""What only a program may set, and no library: signals, threads, and XLA's log."""

import _thread
import contextlib
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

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


def quieten_xla() -> None:
    """Silence XLA's log, where jaxlib 0.10.1 warns falsely about the processor for every program that it loads."""
    # A parent process that has imported JAX passes on the level 1.
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL", "1") == "1":
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
