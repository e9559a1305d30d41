"""`jgalign apply`."""

import argparse

from jgalign.cli.console import DONE, ProgressLine, conclude
from jgalign.workflows.apply import apply

OPTIONS = (
    *("side", "into", "dtype", "exact", "underscores", "one_cell", "overwrite"),
    *("max_words", "encoding", "tensor", "id_column", "vector_column"),
)


def run(options: argparse.Namespace) -> int:
    """Write the vectors in the shared space, or among the other side's raw vectors."""
    given = {name: getattr(options, name) for name in OPTIONS}
    with ProgressLine(quiet=options.quiet) as progress:
        rows = apply(options.mapping, options.vectors, options.out, progress=progress, **given)
    conclude(options, f"Mapped {rows:,} vectors to {options.out}.", {"words": rows})
    return DONE
