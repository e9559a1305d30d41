"""What a command says: exit statuses, progress, and its closing line."""

import argparse
import importlib.util
import json
import shutil
import sys
import time
from typing import Any

from jgalign.io.errors import InputError

DONE, BAD_INPUT, NOT_ALIGNED = 0, 2, 3
# A log file gets a line when the stage changes, and otherwise this often.
LOG_SECONDS = 10
BAR_WIDTH = 20


class ProgressLine:
    """Progress on standard error: a bar that is redrawn on a terminal, or a few plain lines in a log."""

    def __init__(self, *, quiet: bool) -> None:
        self.quiet, self.began, self.stage, self.shown = quiet, time.monotonic(), "", 0.0

    def __call__(self, stage: str, done: int = 0, total: int = 1, detail: str = "") -> None:
        if self.quiet:
            return
        seconds = time.monotonic() - self.began
        line, count = f"{seconds:5.0f} s  {stage}", f" {done:,}/{total:,}" * (total > 1) + detail
        if sys.stderr.isatty():
            bar = f" [{'#' * (BAR_WIDTH * done // total):{BAR_WIDTH}}]" if total > 1 else ""
            print(
                "\x1b[K" + (line + bar + count)[: shutil.get_terminal_size().columns - 1],
                end="\r",
                file=sys.stderr,
                flush=True,
            )
        elif stage != self.stage or seconds > self.shown + LOG_SECONDS:
            print(line + count, file=sys.stderr, flush=True)
            self.stage, self.shown = stage, seconds

    def __enter__(self) -> "ProgressLine":
        return self

    def __exit__(self, *_: object) -> None:
        if not self.quiet and sys.stderr.isatty():
            print("\x1b[K", end="", file=sys.stderr, flush=True)


def conclude(options: argparse.Namespace, sentence: str, facts: dict[str, Any]) -> None:
    """Print what was done, in words or as JSON."""
    print(json.dumps(facts) if options.json else sentence)


def require_plots(option: str) -> None:
    """Refuse an option that draws, if matplotlib is not installed."""
    if not importlib.util.find_spec("matplotlib"):
        raise InputError(option, "needs matplotlib: pip install 'jgalign[plots]'")
