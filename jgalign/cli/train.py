"""`jgalign train`."""

import argparse
import dataclasses
import hashlib
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jgalign.cli.console import DONE, ProgressLine, conclude
from jgalign.io.checkpoint import read_checkpoint, write_checkpoint
from jgalign.io.corpus import Corpus, read_corpus
from jgalign.io.errors import InputError
from jgalign.io.output import staged_files
from jgalign.io.vectors import Table, files_of, read_table, write_table
from jgalign.training import batches, schedule, trainer
from jgalign.training.config import Config

# What each preset gives the settings that are left out.
PRESETS: dict[str, dict[str, Any]] = {
    "default": {"min_count": 5, "subsampling": schedule.SUBSAMPLING, "first_variance": trainer.INITIAL_VARIANCE},
    "paper": {
        # Section 4.1 of the paper.
        **{"min_count": 101, "epochs": 3, "rate": 0.05, "variance_rate": 0.05, "covariance": "diagonal"},
        # What it leaves open.
        **{"window": 3, "margin": 2.0, "max_length": 8.0, "subsampling": 1e-4, "first_variance": 1.0},
    },
}


def run(options: argparse.Namespace) -> int:
    """Train, from FILE.npz.checkpoint if an interrupted run left one."""
    if options.out.suffix.lower() != ".npz":
        raise InputError(options.out, "must end in .npz, since text cannot hold variances")
    if options.preset == "paper" and not options.init:
        raise InputError("--preset paper", "fine-tunes given vectors, and needs --init")
    given = PRESETS[options.preset] | {name: value for name, value in vars(options).items() if value is not None}
    config = Config(**{field.name: given[field.name] for field in dataclasses.fields(Config) if field.name in given})
    options.subsampling, options.first_variance = given["subsampling"], given["first_variance"]
    checkpoint = options.out.with_name(options.out.name + ".checkpoint")
    inputs = [options.corpus, *(files_of(options.init) if options.init else ())]
    with (
        staged_files([options.out], inputs, overwrite=options.overwrite) as out,
        tempfile.TemporaryFile(dir=out.parent) as scratch,
        ProgressLine(quiet=options.quiet) as progress,
    ):
        first = read_table(options.init, encoding=options.encoding) if options.init else None
        if first:
            config = dataclasses.replace(config, dimension=first.vectors.shape[1])
            if options.dimension not in (None, config.dimension):
                raise InputError(options.init, f"has dimension {config.dimension}; leave out --dimension")
        corpus = read_corpus(
            options.corpus,
            scratch,
            given["min_count"],
            options.max_words,
            lambda tokens: progress("reading", detail=f" {tokens:,} tokens"),
            options.encoding,
        )
        means = _first_means(options.init, first, corpus.words) if first else None
        epochs = given.get("epochs") or schedule.default_epochs(int(corpus.counts.sum()))
        state = _train(corpus, means, config, epochs, checkpoint, options, progress)
        mean, variance, _ = jax.device_get(trainer.embedding(state, config))
        if not np.isfinite(mean).all():
            raise InputError("--rate", "is so high that training overflowed")
        write_table(out, Table(corpus.words, mean, variance))
    checkpoint.unlink(missing_ok=True)
    started = "" if means is None else f" ({np.count_nonzero(means.any(axis=1)):,} of them from --init)"
    sentence = f"Trained {len(corpus.words):,} words{started} for {epochs} epochs. The result is in {options.out}."
    conclude(options, sentence, {"words": len(corpus.words), "epochs": epochs})
    return DONE


def _train(
    corpus: Corpus,
    means: np.ndarray | None,
    config: Config,
    epochs: int,
    checkpoint: Path,
    options: argparse.Namespace,
    progress: ProgressLine,
) -> trainer.State:
    start = None if means is None else hashlib.sha256(means.tobytes()).hexdigest()
    name = repr((corpus.digest, start, dataclasses.astuple(config), epochs, options.subsampling, options.seed))
    key, counts = jax.random.key(options.seed), corpus.counts.astype(np.float32)
    done, state = 0, jax.jit(trainer.init)(key, counts, config, means, options.first_variance)
    if checkpoint.exists():
        done, state = read_checkpoint(checkpoint, name, state)
        progress(f"resuming from {checkpoint}")
    an_epoch = batches.chunks_an_epoch(corpus.length)
    chunks = range(done, epochs * an_epoch)
    chances = batches.keep_chances(corpus.counts, options.subsampling)
    states = schedule.run(state, corpus.read, corpus.length, chances, config, options.seed, chunks)
    began = saved = time.monotonic()
    for count, (state, _) in enumerate(states, 1):
        now = time.monotonic()
        if count > 1:
            pace = (count - 1) / (now - began)
            detail = (
                f", {pace * corpus.length / an_epoch:,.0f} words a second, {(len(chunks) - count) / pace:,.0f} s left"
            )
            progress("epoch", (done + count - 1) // an_epoch + 1, epochs, detail)
        else:
            began = now
        if now - saved >= options.checkpoint_seconds:
            write_checkpoint(checkpoint, name, done + count, state)
            saved = time.monotonic()
    return state


def _first_means(path: Path, table: Table, words: list[str]) -> np.ndarray:
    means = table.lookup(words)
    if not means.any():
        raise InputError(path, f"has a vector for none of the corpus's {len(words)} words")
    return means
