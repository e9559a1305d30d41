"""What `train` and `lexicon` share: their text, and runs that show progress and resume."""

import argparse
import ast
import dataclasses
import functools
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from jgalign.cli.console import ProgressLine
from jgalign.io.checkpoint import read_checkpoint, write_checkpoint
from jgalign.io.corpus import MAX_WORD_BYTES, Corpus, read_corpus, text_files
from jgalign.io.errors import InputError
from jgalign.io.vectors import Table, check_writable
from jgalign.training import trainer
from jgalign.training.config import Config
from jgalign.training.schedule import side_by_side
from jgalign.training.text import Text


def check_case(options: argparse.Namespace) -> None:
    """Refuse --keep-case where it would do nothing."""
    if options.keep_case and not options.raw:
        raise InputError("--keep-case", "needs --raw; tokenised text always keeps its case")


def corpus_files(paths: Sequence[Path], outputs: Iterable[Path]) -> list[Path]:
    """The files of a corpus, without the `outputs` that an earlier run has left in one of its folders."""
    own = {path.resolve() for path in outputs} - {path.resolve() for path in paths}
    if not (files := [path for path in text_files(paths) if path.resolve() not in own]):
        raise InputError(paths[0], "holds no files")
    return files


def read_text(files: list[Path], scratch: BinaryIO, options: argparse.Namespace, progress: ProgressLine) -> Corpus:
    """`read_corpus` by the options. A word that could not be written at the end is refused now."""
    corpus = read_corpus(
        files,
        scratch,
        options.min_count,
        options.max_words,
        lambda tokens: progress("reading", detail=f" {tokens:,} tokens"),
        options.encoding,
        tokenised=options.tokenised,
        split=functools.partial(_raw_words, lower=not options.keep_case) if options.raw else None,
        text_field=options.text_field,
    )
    check_writable(files[0], Table(corpus.words, np.empty(0)), Path("vectors.npz"))
    return corpus


def _raw_words(line: str, *, lower: bool) -> list[str]:
    from jgalign.io.tokens import word_spans

    return [word for word, _, _ in word_spans(line.lower() if lower else line)]


def coverage(text: Text) -> dict[str, int]:
    """The size of the vocabulary and the text, the epochs, and the tokens that were left out."""
    corpus = text.corpus
    left_out = corpus.tokens - int(corpus.counts.sum())
    return {"words": len(corpus.words), "epochs": text.passes, "tokens": corpus.tokens, "tokens_left_out": left_out}


def left_out_note(texts: Sequence[Text], options: argparse.Namespace) -> str:
    """A sentence that says how many tokens of each text were left out."""
    counts = [(each["tokens_left_out"], each["tokens"]) for each in map(coverage, texts)]
    shares = " and ".join(f"{part:,} of {whole:,} tokens ({part / whole:.1%})" for part, whole in counts)
    causes = f"seen under {options.min_count} times, longer than {MAX_WORD_BYTES} bytes or past --max-words"
    return f"Left out {shares}, of words {causes}."


class Run:
    """One text's training, from its `checkpoint` if that exists. `start` is what the first means are known by."""

    def __init__(self, text: Text, state: trainer.State, checkpoint: Path, start: str | None = None) -> None:
        settings = dataclasses.astuple(text.config), text.passes, text.subsampling, text.seed
        self.name = repr((text.corpus.digest, start, *settings, *filter(None, [text.spelling])))
        self.text, self.checkpoint, self.done, self.state = text, checkpoint, 0, state
        if checkpoint.exists():
            self.resume(checkpoint)

    def resume(self, path: Path) -> None:
        """Take the state in a checkpoint, or refuse it if it is of another run."""
        self.done, self.state = read_checkpoint(path, self.name, self.state, self._differences)

    def save(self, path: Path | None = None) -> None:
        """Write a checkpoint."""
        write_checkpoint(path or self.checkpoint, self.name, self.done, self.state)

    def _differences(self, stored: str) -> str:
        """The options that the `stored` run had and this one has not."""
        inputs = {"text": "other text or another vocabulary", "start": "another --init"}
        try:
            return differences(_settings(self.name), _settings(stored), inputs)
        except (ValueError, TypeError, SyntaxError):
            return ""


def differences(present: dict[str, object], earlier: dict[str, object], inputs: dict[str, str]) -> str:
    """What sets an `earlier` run apart: in the words given for each of its `inputs`, and else as its options."""
    other = {name: old for name, old in earlier.items() if present[name] != old}
    options = [
        f"no --{name}" if old is None else f"--{name.replace('_', '-')} {old}"
        for name, old in other.items()
        if name not in inputs
    ]
    return ", ".join(filter(None, [*map(inputs.get, other), " ".join(options)]))


def _settings(name: str) -> dict[str, object]:
    text, start, config, epochs, subsampling, seed, *spelling = ast.literal_eval(name)
    fields = dict(zip((field.name for field in dataclasses.fields(Config)), config, strict=True))
    rest = {"epochs": epochs, "subsampling": subsampling, "seed": seed, "spelling": sum(spelling)}
    return {"text": text, "start": start, **fields, **rest}


def finish(runs: Sequence[Run], options: argparse.Namespace, progress: ProgressLine) -> None:
    """Train to the end, side by side, with a checkpoint of each run every --checkpoint-seconds."""
    for run in runs:
        if run.done:
            progress(f"resuming {run.checkpoint.stem} after {run.done / run.text.chunks:.0%} of its training")
    total, epochs = sum(run.text.chunks for run in runs), max(run.text.passes for run in runs)
    tokens_a_chunk = sum(run.text.corpus.length * run.text.passes for run in runs) / total
    began, saved = 0.0, [time.monotonic()] * len(runs)
    states = side_by_side([run.text.run(run.state, range(run.done, run.text.chunks)) for run in runs])
    # The pace leaves out each run's first chunk, which is compiled.
    for count, (number, state) in enumerate(states, 1 - len(runs)):
        run, now = runs[number], time.monotonic()
        run.state, run.done = state, run.done + 1
        if count > 0:
            done, pace = sum(each.done for each in runs), count / max(now - began, 1e-3)
            detail = f", {pace * tokens_a_chunk:,.0f} words a second, {(total - done) / pace:,.0f} s left"
            progress("epoch", (done - 1) * epochs // total + 1, epochs, detail)
        else:
            began = now
        if now - saved[number] >= options.checkpoint_seconds:
            run.save()
            saved[number] = time.monotonic()
