"""Map more raw vectors by a saved mapping."""

import argparse
from pathlib import Path

from jgalign.cli.common import DONE, mapped
from jgalign.io.errors import InputError
from jgalign.io.mapping import SIDES, read_mapping
from jgalign.io.output import staged_file
from jgalign.io.vectors import check_writable_as_text, is_archive, read_table, write_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("mapping", type=Path, metavar="MAPPING", help="the mapping.npz that align wrote")
    parser.add_argument("vectors", type=Path, metavar="VECTORS", help="raw vectors, as align was given them")
    parser.add_argument("--side", choices=SIDES, required=True, help="the space that VECTORS are in")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .vec or .npz file to write")
    parser.add_argument("--exact", action="store_true", help="write whole covariances, not just their diagonals")
    parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")


def run(options: argparse.Namespace) -> int:
    """Write the vectors in the shared space."""
    with staged_file(options.out, [options.mapping, options.vectors], overwrite=options.overwrite) as path:
        space_map = getattr(read_mapping(options.mapping), options.side)
        table = read_table(options.vectors)
        if not is_archive(path):
            if table.gaussian:
                raise InputError(options.out, f"text cannot hold the variances of {options.vectors}; write a .npz file")
            check_writable_as_text(options.vectors, table)
        write_table(path, mapped(options.vectors, table, space_map, exact=options.exact))
    return DONE
