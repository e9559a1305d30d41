"""Training runs that report their progress, write checkpoints and resume from them."""

import functools
import time
from collections.abc import Sequence
from pathlib import Path

from jgalign.io.checkpoint import read_checkpoint, write_checkpoint
from jgalign.training import trainer
from jgalign.training.schedule import side_by_side
from jgalign.training.text import Text
from jgalign.workflows import run_settings
from jgalign.workflows.arguments import DetailedProgress


class Run:
    """One text's training: its `state` after `done` chunks. It resumes from `checkpoint` if that file exists.

    `init` is the `run_settings.digest` of the first means, if they were given.
    """

    def __init__(self, text: Text, state: trainer.State, checkpoint: Path | None, init: str | None = None) -> None:
        self.text, self.checkpoint, self.done, self.state = text, checkpoint, 0, state
        self.settings = run_settings.of_training(text, init)
        if checkpoint and checkpoint.exists():
            self.resume(checkpoint)

    def resume(self, path: Path) -> None:
        """Take the state in a checkpoint, or refuse the checkpoint if it is from another run."""
        differences = functools.partial(run_settings.differences, self.settings)
        self.done, self.state = read_checkpoint(
            path, self.settings, self.state, differences, migrate=run_settings.training_from_version_1
        )

    def save(self) -> None:
        """Write the checkpoint, if the run has one."""
        if self.checkpoint:
            write_checkpoint(self.checkpoint, self.settings, self.done, self.state)


def finish(runs: Sequence[Run], checkpoint_seconds: float, progress: DetailedProgress) -> None:
    """Train the runs to their ends, side by side, and save each one every `checkpoint_seconds`."""
    for run in runs:
        if run.done and run.checkpoint:
            progress(f"resuming {run.checkpoint.stem} after {run.done / run.text.chunks:.0%} of its training")
    total, epochs = sum(run.text.chunks for run in runs), max(run.text.passes for run in runs)
    tokens_a_chunk = sum(run.text.corpus.length * run.text.passes for run in runs) / total
    began, saved = 0.0, [time.monotonic()] * len(runs)
    states = side_by_side([run.text.run(run.state, range(run.done, run.text.chunks)) for run in runs])
    # The speed is measured without each run's first chunk, whose time is mostly compiling.
    for timed_chunks, (number, state) in enumerate(states, 1 - len(runs)):
        run, now = runs[number], time.monotonic()
        run.state, run.done = state, run.done + 1
        if timed_chunks > 0:
            done, speed = sum(each.done for each in runs), timed_chunks / max(now - began, 1e-3)
            detail = f", {speed * tokens_a_chunk:,.0f} words a second, {(total - done) / speed:,.0f} s left"
            progress("epoch", (done - 1) * epochs // total + 1, epochs, detail)
        else:
            began = now
        if now - saved[number] >= checkpoint_seconds:
            run.save()
            saved[number] = time.monotonic()
