"""Vectors as every command reads them. Nothing here imports JAX, which `convert` does without."""

import argparse
from pathlib import Path
from typing import Any

from jgalign.io.vectors import Table, read_table


def read_vectors(path: Path, options: argparse.Namespace, **more: Any) -> Table:
    """`read_table` with the options that every command has."""
    more = {"max_words": options.max_words, **more}
    names = {"tensor": options.tensor, "id_column": options.id_column, "vector_column": options.vector_column}
    return read_table(path, encoding=options.encoding, **names, **more)
