"""What a command says: exit statuses, progress, and its closing line."""

import argparse
import importlib.util
import json
import sys
import time
from typing import Any

from jgalign.io.errors import InputError

DONE, BAD_INPUT, NOT_ALIGNED = 0, 2, 3
# A log file gets a line when the stage changes, and otherwise this often.
LOG_SECONDS = 10


class ProgressLine:
    """Progress on standard error: a bar that is redrawn on a terminal, or a few plain lines in a log."""

    def __init__(self, *, quiet: bool) -> None:
        self.quiet, self.began, self.stage, self.shown = quiet, time.monotonic(), "", 0.0
        self.bar: Any = None
        if not quiet and sys.stderr.isatty():
            from tqdm import tqdm

            self.bar = tqdm(leave=False, dynamic_ncols=True, bar_format=" ", miniters=0)

    def __call__(self, stage: str, done: int = 0, total: int = 1, detail: str = "") -> None:
        seconds = time.monotonic() - self.began
        line = f"{seconds:5.0f} s  {stage}"
        bar, count = (" [{bar:20}]", f" {done:,}/{total:,}{detail}") if total > 1 else ("", detail)
        if self.bar is not None:
            self.bar.bar_format = "{desc}" + bar + count
            self.bar.desc, self.bar.n, self.bar.total = line, done, total
            self.bar.refresh()
        elif not self.quiet and (stage != self.stage or seconds > self.shown + LOG_SECONDS):
            print(line + count, file=sys.stderr, flush=True)
            self.stage, self.shown = stage, seconds

    def say(self, message: str) -> None:
        """Print a line that stays, also under --quiet."""
        if self.bar is not None:
            self.bar.clear()
        warn(message)

    def __enter__(self) -> "ProgressLine":
        return self

    def __exit__(self, *_: object) -> None:
        if self.bar is not None:
            self.bar.close()


def warn(message: str) -> None:
    """Print a line on standard error."""
    print(f"jgalign: {message}", file=sys.stderr)


def conclude(options: argparse.Namespace, sentence: str, facts: dict[str, Any]) -> None:
    """Print what was done, as a sentence or as JSON. It goes to standard error if the result is standard output."""
    from jgalign.io.output import is_standard_output

    print(json.dumps(facts) if options.json else sentence, file=sys.stderr if is_standard_output(options.out) else None)


def require_plots(option: str) -> None:
    """Refuse an option that draws, if matplotlib is not installed."""
    if not importlib.util.find_spec("matplotlib"):
        raise InputError(option, "needs matplotlib: pip install matplotlib")
