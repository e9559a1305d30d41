"""`jgalign convert`."""

import argparse

from jgalign.cli.console import DONE, ProgressLine, conclude
from jgalign.cli.inputs import read_vectors
from jgalign.io.output import new_files
from jgalign.io.vectors import check_format, check_writable, files_of, write_table


def run(options: argparse.Namespace) -> int:
    """Write the vectors in the format of the output's name."""
    check_format(options.out, one_cell=options.one_cell)
    inputs = [*files_of(options.vectors), *filter(None, [options.words])]
    with (
        new_files(files_of(options.out, writing=True), inputs, overwrite=options.overwrite) as path,
        ProgressLine(quiet=options.quiet) as progress,
    ):
        table = read_vectors(options.vectors, options, words=options.words, progress=progress)
        if options.means_only:
            table = table._replace(variances=None, factors=None)
        if options.underscores:
            table = table.with_underscores(options.vectors)
        check_writable(options.vectors, table, options.out, whole=True)
        write_table(path, table, one_cell=options.one_cell)
    rows, dimension = table.vectors.shape
    repeated = f", without {table.duplicates:,} repeated ones" if table.duplicates else ""
    facts = {"words": rows, "dimension": dimension, "repeated_words_left_out": table.duplicates}
    conclude(options, f"Wrote {rows:,} vectors of dimension {dimension}{repeated} to {options.out}.", facts)
    return DONE
