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


def run(options: argparse.Namespace) -> int:
    """Train apart, align, and train together if the verdict is `aligned`."""
    training.check_case(options)
    *checkpoints, last_round = (options.out / name for name in CHECKPOINTS)
    own = [options.out / name for name in (*results.ALL_NAMES, LEXICON, *APART, *KEPT, *CHECKPOINTS)]
    files = [training.corpus_files([path], own) for path in (options.source, options.target)]
    with contextlib.ExitStack() as stack:
        folder, names = stack.enter_context(
            results.new_folder(
                options, options.dictionary, *files[0], *files[1], more=(LEXICON,), leftovers=APART + KEPT
            )
        )
        progress, times = stack.enter_context(ProgressLine(quiet=options.quiet)), [time.monotonic()]
        lexicon = read_lexicon(options.dictionary, options.encoding) if options.dictionary else None
        config, runs = Config(dimension=options.dimension), []
        for side, checkpoint, kept in zip(files, checkpoints, KEPT, strict=True):
            corpus = training.read_text(
                side, stack.enter_context(tempfile.TemporaryFile(dir=folder)), options, progress
            )
            text = Text(corpus, config, options.epochs, seed=options.seed)
            runs.append(training.Run(text, text.init(), checkpoint))
            if not runs[-1].done and (options.out / kept).exists():
                with contextlib.suppress(InputError):
                    runs[-1].resume(options.out / kept)
        texts = runs[0].text, runs[1].text
        words = texts[0].corpus.words, texts[1].corpus.words
        dictionary, counts = results.known_rows(options, lexicon, *words, identical=options.identical)
        rounds = Rounds(runs, dictionary, options.rounds, last_round)
        times.append(time.monotonic())

        training.finish(runs, options, progress)
        for each in runs:
            each.save()
        sides = texts[0].embedding(runs[0].state), texts[1].embedding(runs[1].state)
        times.append(time.monotonic())

        mapping, status, *masks = jax.device_get(
            jgalign.align_words(jax.random.key(options.seed), *sides, words, dictionary=dictionary, progress=progress)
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
            "settings": {name: getattr(options, name) for name in ("seed", "rounds", "min_count", "max_words", "raw")},
            **results.circumstances(options, tables, [*times, time.monotonic()], phases),
        }
        results.note_copies(report, words, masks)
        for name, text in zip(("source", "target"), texts, strict=True):
            report[name] |= training.coverage(text)
        report["message"] += f" {training.left_out_note(texts, options)}"
        (folder / (prefix + results.REPORT)).write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
    for checkpoint in (last_round, *checkpoints):
        checkpoint.unlink(missing_ok=True)
    note = f"No lexicon was written. {options.out} keeps the training, so a run with --dictionary goes on from there."
    return results.close(options, report, tables, good, note)


class Rounds:
    """Training together, from the last round in `checkpoint` if that exists."""

    def __init__(self, runs: list[training.Run], dictionary: np.ndarray | None, count: int, checkpoint: Path) -> None:
        known = None if dictionary is None else hashlib.sha256(dictionary.tobytes()).hexdigest()
        self.name = json.dumps([runs[0].name, runs[1].name, known, count])
        self.runs, self.count, self.checkpoint, self.done, self.state = runs, count, checkpoint, 0, None
        if checkpoint.exists():
            means = [run.state.words.parameters[:, : run.text.config.dimension] for run in runs]
            like = together.State._make([tuple(run.state for run in runs), tuple(map(Embedding, means, means))])
            differences = functools.partial(_differences, self.name)
            self.done, self.state = read_checkpoint(checkpoint, self.name, like, differences)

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
    with contextlib.suppress(ValueError, TypeError):
        (*_, known, count), (*_, old_known, old_count) = json.loads(present), json.loads(stored)
        causes = {"other known pairs": known != old_known, f"--rounds {old_count}": count != old_count}
        return ", ".join(filter(causes.get, causes))
    return ""


def _entries(
    sides: tuple[Embedding, Embedding], words: tuple[list[str], list[str]]
) -> Iterator[tuple[str, str, float]]:
    indices, confidence, _ = jax.device_get(jgalign.rank_translations(*sides, words=words))
    for word, index, chance in zip(words[0], indices[:, 0].tolist(), confidence[:, 0].tolist(), strict=True):
        if index >= 0:
            yield word, words[1][index], chance
