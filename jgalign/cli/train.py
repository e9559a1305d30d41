"""`jgalign train`."""

import argparse
import dataclasses
import hashlib
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jgalign.cli import training
from jgalign.cli.console import DONE, ProgressLine, conclude
from jgalign.cli.inputs import read_vectors
from jgalign.io.corpus import Corpus
from jgalign.io.errors import InputError
from jgalign.io.output import new_files
from jgalign.io.vectors import Table, files_of, write_table
from jgalign.options import MIN_COUNT
from jgalign.training import trainer
from jgalign.training.config import Config
from jgalign.training.text import Text

# What each preset gives the settings that are left out.
PRESETS: dict[str, dict[str, Any]] = {
    "default": {"min_count": MIN_COUNT, "first_variance": trainer.INITIAL_VARIANCE},
    "paper": {
        # Section 4.1 of the paper.
        **{"min_count": 101, "epochs": 3, "rate": 0.05, "variance_rate": 0.05, "covariance": "diagonal"},
        # What it leaves open.
        **{"window": 3, "margin": 2.0, "max_length": 8.0, "subsampling": 1e-4, "first_variance": 1.0, "spelling": 0},
    },
}


def run(options: argparse.Namespace) -> int:
    """Train, from FILE.npz.checkpoint if an interrupted run left one."""
    if options.out.suffix.lower() != ".npz":
        raise InputError(options.out, "must end in .npz, since text cannot hold variances")
    if options.preset == "paper" and not options.init:
        raise InputError("--preset paper", "fine-tunes given vectors, and needs --init")
    training.check_case(options)
    given = PRESETS[options.preset] | {name: value for name, value in vars(options).items() if value is not None}
    config = Config(**{field.name: given[field.name] for field in dataclasses.fields(Config) if field.name in given})
    options.min_count = given["min_count"]
    checkpoint = options.out.with_name(options.out.name + ".checkpoint")
    files = training.corpus_files(options.corpus, (options.out, checkpoint))
    inputs = [*files, *(files_of(options.init) if options.init else ())]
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
        corpus = training.read_text(files, scratch, options, progress)
        means = _first_means(options.init, first, corpus.words) if first else None
        settings = {name: given[name] for name in ("epochs", "subsampling", "spelling", "seed") if name in given}
        text = Text(corpus, config, **settings)
        work = training.Run(text, text.init(means, given["first_variance"]), checkpoint, _fingerprint(first, corpus))
        training.finish([work], options, progress)
        progress("writing")
        mean, variance, _ = jax.device_get(text.embedding(work.state))
        if not np.isfinite(mean).all():
            raise InputError("--rate", "is so high that training overflowed")
        write_table(out, Table(corpus.words, mean, variance))
    checkpoint.unlink(missing_ok=True)
    started = "" if means is None else f" ({np.count_nonzero(means.any(axis=1)):,} of them from --init)"
    sentences = [
        f"Trained {len(corpus.words):,} words{started} for {text.passes} epochs.",
        training.left_out_note([text], options),
        f"The result is in {options.out}.",
    ]
    conclude(options, " ".join(sentences), training.coverage(text))
    return DONE


def _fingerprint(first: Table | None, corpus: Corpus) -> str | None:
    """What a checkpoint knows --init by."""
    return hashlib.sha256(first.lookup(corpus.words, exact=True).tobytes()).hexdigest() if first else None


def _first_means(path: Path, table: Table, words: list[str]) -> np.ndarray:
    means = table.lookup(words)
    if not means.any():
        raise InputError(path, f"has a vector for none of the corpus's {len(words)} words")
    return means
