"""`jgalign train`."""

import argparse
import ast
import dataclasses
import functools
import hashlib
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jgalign.cli.console import DONE, ProgressLine, conclude
from jgalign.cli.inputs import read_vectors
from jgalign.io.checkpoint import read_checkpoint, write_checkpoint
from jgalign.io.corpus import MAX_WORD_BYTES, Corpus, read_corpus, text_files
from jgalign.io.errors import InputError
from jgalign.io.output import new_files
from jgalign.io.vectors import Table, files_of, write_table
from jgalign.options import MIN_COUNT
from jgalign.training import batches, schedule, trainer
from jgalign.training.config import Config

# What each preset gives the settings that are left out.
PRESETS: dict[str, dict[str, Any]] = {
    "default": {
        "min_count": MIN_COUNT,
        "subsampling": schedule.SUBSAMPLING,
        "first_variance": trainer.INITIAL_VARIANCE,
    },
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
    if options.keep_case and not options.raw:
        raise InputError("--keep-case", "needs --raw; tokenised text always keeps its case")
    given = PRESETS[options.preset] | {name: value for name, value in vars(options).items() if value is not None}
    config = Config(**{field.name: given[field.name] for field in dataclasses.fields(Config) if field.name in given})
    options.subsampling, options.first_variance = given["subsampling"], given["first_variance"]
    checkpoint = options.out.with_name(options.out.name + ".checkpoint")
    # An earlier result may lie in a folder of the corpus.
    own = {path.resolve() for path in (options.out, checkpoint)} - {path.resolve() for path in options.corpus}
    if not (texts := [path for path in text_files(options.corpus) if path.resolve() not in own]):
        raise InputError(options.corpus[0], "holds no files")
    inputs = [*texts, *(files_of(options.init) if options.init else ())]
    with (
        new_files([options.out], inputs, overwrite=options.overwrite) as out,
        tempfile.TemporaryFile(dir=out.parent) as scratch,
        ProgressLine(quiet=options.quiet) as progress,
    ):
        first = read_vectors(options.init, options, max_words=None) if options.init else None
        if first:
            config = dataclasses.replace(config, dimension=first.vectors.shape[1])
            if options.dimension not in (None, config.dimension):
                raise InputError(options.init, f"has dimension {config.dimension}; leave out --dimension")
        corpus = read_corpus(
            texts,
            scratch,
            given["min_count"],
            options.max_words,
            lambda tokens: progress("reading", detail=f" {tokens:,} tokens"),
            options.encoding,
            tokenised=options.tokenised,
            split=functools.partial(_raw_words, lower=not options.keep_case) if options.raw else None,
        )
        means = _first_means(options.init, first, corpus.words) if first else None
        epochs = given.get("epochs") or schedule.default_epochs(int(corpus.counts.sum()))
        state = _train(corpus, means, _fingerprint(first, corpus), config, epochs, checkpoint, options, progress)
        mean, variance, _ = jax.device_get(trainer.embedding(state, config))
        if not np.isfinite(mean).all():
            raise InputError("--rate", "is so high that training overflowed")
        write_table(out, Table(corpus.words, mean, variance))
    checkpoint.unlink(missing_ok=True)
    started = "" if means is None else f" ({np.count_nonzero(means.any(axis=1)):,} of them from --init)"
    left_out = corpus.tokens - int(corpus.counts.sum())
    causes = f"seen under {given['min_count']} times, longer than {MAX_WORD_BYTES} bytes or past --max-words"
    sentences = [
        f"Trained {len(corpus.words):,} words{started} for {epochs} epochs.",
        f"Left out {left_out:,} of {corpus.tokens:,} tokens ({left_out / corpus.tokens:.1%}), of words {causes}.",
        f"The result is in {options.out}.",
    ]
    facts = {"words": len(corpus.words), "epochs": epochs, "tokens": corpus.tokens, "tokens_left_out": left_out}
    conclude(options, " ".join(sentences), facts)
    return DONE


def _raw_words(line: str, *, lower: bool) -> list[str]:
    from jgalign.io.tokens import tokenise

    return tokenise(line.lower() if lower else line)[0]


def _train(
    corpus: Corpus,
    means: np.ndarray | None,
    start: str | None,
    config: Config,
    epochs: int,
    checkpoint: Path,
    options: argparse.Namespace,
    progress: ProgressLine,
) -> trainer.State:
    name = repr((corpus.digest, start, dataclasses.astuple(config), epochs, options.subsampling, options.seed))
    key, counts = jax.random.key(options.seed), corpus.counts.astype(np.float32)
    done, state = 0, jax.jit(trainer.init)(key, counts, config, means, options.first_variance)
    if checkpoint.exists():
        done, state = read_checkpoint(checkpoint, name, state, functools.partial(_differences, name))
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


def _differences(present: str, stored: str) -> str:
    """The options that the `stored` run had and the `present` one has not."""
    names = [*(field.name for field in dataclasses.fields(Config)), "epochs", "subsampling", "seed"]
    try:
        (text, start, config, *rest), (old_text, old_start, old_config, *old_rest) = map(
            ast.literal_eval, (present, stored)
        )
        values = list(zip(names, (*config, *rest), (*old_config, *old_rest), strict=True))
    except (ValueError, TypeError, SyntaxError):
        return ""
    options = [
        f"no --{name}" if old is None else f"--{name.replace('_', '-')} {old}"
        for name, new, old in values
        if new != old
    ]
    other = {"other text or another vocabulary": text != old_text, "another --init": start != old_start}
    return ", ".join(filter(None, [*filter(other.get, other), " ".join(options)]))


def _fingerprint(first: Table | None, corpus: Corpus) -> str | None:
    """What a checkpoint knows --init by."""
    return hashlib.sha256(first.lookup(corpus.words, exact=True).tobytes()).hexdigest() if first else None


def _first_means(path: Path, table: Table, words: list[str]) -> np.ndarray:
    means = table.lookup(words)
    if not means.any():
        raise InputError(path, f"has a vector for none of the corpus's {len(words)} words")
    return means
