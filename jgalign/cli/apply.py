"""`jgalign apply`."""

import argparse

from jgalign.cli.console import DONE, conclude
from jgalign.cli.inputs import read_vectors
from jgalign.cli.tables import mapped
from jgalign.io.errors import InputError
from jgalign.io.mapping import read_mapping
from jgalign.io.output import new_files
from jgalign.io.vectors import check_format, check_writable, files_of, write_table


def run(options: argparse.Namespace) -> int:
    """Write the vectors in the shared space, or among the other side's raw vectors."""
    if options.into == options.side:
        raise InputError(f"--into {options.into}", "is the side that the vectors are in; name the other one")
    check_format(options.out, one_cell=options.one_cell)
    inputs = [options.mapping, *files_of(options.vectors)]
    with new_files(files_of(options.out, writing=True), inputs, overwrite=options.overwrite) as path:
        maps = read_mapping(options.mapping)._asdict()
        table = read_vectors(options.vectors, options, repeats=True)
        if options.underscores:
            table = table.with_underscores(options.vectors)
        check_writable(options.vectors, table, options.out, whole=True)
        table = mapped(options.vectors, table, maps[options.side], maps.get(options.into), exact=options.exact)
        write_table(path, table, one_cell=options.one_cell)
    conclude(options, f"Mapped {len(table.words):,} words to {options.out}.", {"words": len(table.words)})
    return DONE
