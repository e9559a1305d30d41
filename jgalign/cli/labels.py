"""Class labels, as `align` and `fit` take them."""

import argparse

from jgalign.io.errors import InputError
from jgalign.io.labels import read_label_column, read_labels
from jgalign.io.vectors import Table


def has_labels(options: argparse.Namespace) -> bool:
    """Whether labels are given. They go by a row's place, so rows with a repeated name must then be kept."""
    if sum(map(bool, (options.dictionary, options.labels, options.label_column))) > 1:
        raise InputError(options.command, "takes only one of --dictionary, --labels and --label-column")
    return bool(options.labels or options.label_column)


def read_side_labels(options: argparse.Namespace, tables: tuple[Table, Table]) -> list[list[str]]:
    """Each side's labels."""
    if options.labels:
        files = zip(options.labels, tables, strict=True)
        return [read_labels(path, table.words, options.max_words, options.encoding) for path, table in files]
    reading = {"encoding": options.encoding, "vector_column": options.vector_column}
    files = zip((options.source, options.target), tables, strict=True)
    return [read_label_column(path, table, options.label_column, options.max_words, **reading) for path, table in files]
