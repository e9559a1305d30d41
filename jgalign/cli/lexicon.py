"""`jgalign lexicon`."""

import argparse
import contextlib
import functools
import hashlib
import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import jax
import numpy as np

import jgalign
from jgalign.cli import results, training
from jgalign.cli.console import ProgressLine
from jgalign.embedding import Embedding
from jgalign.io.checkpoint import read_checkpoint, write_checkpoint
from jgalign.io.errors import InputError
from jgalign.io.lexicon import read_lexicon, write_lexicon
from jgalign.io.vectors import Table, write_table
from jgalign.training import together
from jgalign.training.config import Config
from jgalign.training.text import Text

LEXICON = "lexicon.tsv"
ALIGNED, APART = ("src.npz", "tgt.npz"), ("apart-src.npz", "apart-tgt.npz")
# What a refused run has trained. Unlike an interrupted run's checkpoints, these give way to other settings.
KEPT = "apart-src.checkpoint", "apart-tgt.checkpoint"
CHECKPOINTS = "src.checkpoint", "tgt.checkpoint", "rounds.checkpoint"
# The options that the rounds depend on, and training apart does not.
OF_ROUNDS = "rounds", "max_starts", "costly_starts"


def run(options: argparse.Namespace) -> int:
    """Train apart, align, and train together if the verdict is `aligned`."""
    training.check_case(options)
    own = [options.out / name for name in (*results.ALL_NAMES, LEXICON, *APART, *KEPT, *CHECKPOINTS)]
    files = [training.corpus_files([path], own) for path in (options.source, options.target)]
    with contextlib.ExitStack() as stack:
        inputs = options.dictionary, *files[0], *files[1]
        folder, names = stack.enter_context(
            results.new_folder(options, *inputs, more=[LEXICON], leftovers=APART + KEPT)
        )
        progress, times = stack.enter_context(ProgressLine(quiet=options.quiet)), [time.monotonic()]
        lexicon = read_lexicon(options.dictionary, options.encoding) if options.dictionary else None
        runs = [
            _run(side, files[side], stack.enter_context(tempfile.TemporaryFile(dir=folder)), options, progress)
            for side in (0, 1)
        ]
        texts = runs[0].text, runs[1].text
        words = texts[0].corpus.words, texts[1].corpus.words
        dictionary, counts = results.known_rows(options, lexicon, *words, identical=options.identical)
        rounds = Rounds(runs, dictionary, options)
        times.append(time.monotonic())

        training.finish(runs, options, progress)
        for each in runs:
            each.save()
        sides = texts[0].embedding(runs[0].state), texts[1].embedding(runs[1].state)
        times.append(time.monotonic())

        config = jgalign.Config(max_starts=options.max_starts, costly_starts=options.costly_starts)
        mapping, status, *masks = jax.device_get(
            jgalign.align_words(
                jax.random.key(options.seed), *sides, words, config, dictionary=dictionary, progress=progress
            )
        )
        times.append(time.monotonic())

        if good := bool(status.aligned):
            sides = rounds.finish((mapping.map_source(sides[0]), mapping.map_target(sides[1])), progress)
        times.append(time.monotonic())

        progress("writing")
        tables = Table(words[0], *jax.device_get(sides[0])), Table(words[1], *jax.device_get(sides[1]))
        for name, table in zip(ALIGNED if good else APART, tables, strict=True):
            write_table(folder / name, table)
        if good:
            write_lexicon(folder / LEXICON, _entries(sides, words))
        else:
            for each, name in zip(runs, KEPT, strict=True):
                each.save(folder / name)
        prefix = "" if good else results.write_refused(options, folder, names, mapping, APART + KEPT)
        phases = "read", "train", "align", "together", "write"
        report = {
            **results.judged(status),
            "dictionary": counts,
            "settings": {
                name: getattr(options, name) for name in (*OF_ROUNDS, "seed", "min_count", "max_words", "raw")
            },
            **results.circumstances(options, tables, [*times, time.monotonic()], phases),
        }
        results.note_copies(report, words, masks)
        for name, text in zip(("source", "target"), texts, strict=True):
            report[name] |= training.coverage(text)
        report["message"] += f" {training.left_out_note(texts, options)}"
        (folder / (prefix + results.REPORT)).write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
    for name in reversed(CHECKPOINTS):
        (options.out / name).unlink(missing_ok=True)
    note = f"No lexicon was written. {options.out} keeps the training, so a run with --dictionary goes on from there."
    return results.close(options, report, tables, good, note)


def _run(
    side: int, files: list[Path], scratch: BinaryIO, options: argparse.Namespace, progress: ProgressLine
) -> training.Run:
    """One side's training, from where an interrupted or a refused run has left it."""
    corpus = training.read_text(files, scratch, options, progress)
    text = Text(corpus, Config(dimension=options.dimension), options.epochs, seed=options.seed)
    work, kept = training.Run(text, text.init(), options.out / CHECKPOINTS[side]), options.out / KEPT[side]
    if not work.done and kept.exists():
        with contextlib.suppress(InputError):
            work.resume(kept)
    return work


class Rounds:
    """Training together, from the last round that has a checkpoint."""

    def __init__(self, runs: list[training.Run], dictionary: np.ndarray | None, options: argparse.Namespace) -> None:
        known = None if dictionary is None else hashlib.sha256(dictionary.tobytes()).hexdigest()
        self.name = json.dumps([runs[0].name, runs[1].name, known, [getattr(options, name) for name in OF_ROUNDS]])
        self.runs, self.count, self.done, self.state = runs, options.rounds, 0, None
        self.checkpoint = options.out / CHECKPOINTS[2]
        if self.checkpoint.exists():
            means = [run.state.words.parameters[:, : run.text.config.dimension] for run in runs]
            like = together.State._make([tuple(run.state for run in runs), tuple(map(Embedding, means, means))])
            differences = functools.partial(_differences, self.name)
            self.done, self.state = read_checkpoint(self.checkpoint, self.name, like, differences)

    def finish(self, aligned: tuple[Embedding, Embedding], progress: ProgressLine) -> tuple[Embedding, Embedding]:
        """Both sides after the last round. The runs must have ended, and `aligned` is their first alignment."""
        (source, target), rounds = self.runs, range(self.done, self.count)
        apart = source.state, target.state
        states = together.run(
            last := self.state or together.State(apart, aligned), apart, (source.text, target.text), rounds, progress
        )
        for number, last in zip(rounds, states, strict=True):
            write_checkpoint(self.checkpoint, self.name, number + 1, last)
        return last.aligned


def _differences(present: str, stored: str) -> str:
    def settings(name: str) -> dict[str, object]:
        *_, known, values = json.loads(name)
        return {"known": known, **dict(zip(OF_ROUNDS, values, strict=True))}

    with contextlib.suppress(ValueError, TypeError):
        return training.differences(settings(present), settings(stored), {"known": "other known pairs"})
    return ""


def _entries(
    sides: tuple[Embedding, Embedding], words: tuple[list[str], list[str]]
) -> Iterator[tuple[str, str, float]]:
    indices, confidence, _ = jax.device_get(jgalign.rank_translations(*sides, words=words))
    for word, index, chance in zip(words[0], indices[:, 0].tolist(), confidence[:, 0].tolist(), strict=True):
        if index >= 0:
            yield word, words[1][index], chance
