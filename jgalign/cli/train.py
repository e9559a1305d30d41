"""`jgalign train`."""

import argparse

from jgalign.cli import training
from jgalign.cli.console import DONE, ProgressLine, conclude
from jgalign.cli.inputs import read_vectors
from jgalign.io.errors import InputError
from jgalign.io.output import new_files
from jgalign.io.vectors import files_of, write_table
from jgalign.workflows.corpora import corpus_files
from jgalign.workflows.train import train

OPTIONS = (
    "init preset energy covariance window negatives rate variance_rate subsampling margin max_length spelling"
).split()


def run(options: argparse.Namespace) -> int:
    """Train, from FILE.npz.checkpoint if an interrupted run left one, and write the embedding."""
    if options.out.suffix.lower() != ".npz":
        raise InputError(options.out, "must end in .npz, since text cannot hold variances")
    checkpoint = options.out.with_name(options.out.name + ".checkpoint")
    files = corpus_files(options.corpus, (options.out, checkpoint))
    inputs = [*files, *(files_of(options.init) if options.init else ())]
    with (
        new_files([options.out], inputs, overwrite=options.overwrite) as out,
        ProgressLine(quiet=options.quiet) as progress,
    ):
        trained = train(
            files,
            read_vectors=lambda path: read_vectors(path, options, max_words=None),
            checkpoint=checkpoint,
            progress=progress,
            **training.library_options(options, OPTIONS),
        )
        progress("writing")
        write_table(out, trained.table())
    checkpoint.unlink(missing_ok=True)
    started = f" ({trained.initialised:,} of them from --init)" if options.init else ""
    sentences = [
        f"Trained {len(trained.words):,} words{started} for {trained.epochs} epochs.",
        training.left_out_note([trained]),
        f"The result is in {options.out}.",
    ]
    conclude(options, " ".join(sentences), training.coverage(trained))
    return DONE
