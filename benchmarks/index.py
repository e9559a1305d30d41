"""Moving an index to a new encoder: recall through a fitted map, beside linear baselines, and `apply`'s memory.

Recall is the share of a query's ten nearest sentences by the new encoder that a search finds, in per cent.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import scipy.linalg

import jgalign
from benchmarks.data import add_data_argument
from benchmarks.process import JGALIGN, measure
from jgalign.io.vectors import read_table, write_batches

QUERIES, FIRST_PAIR, INDEX = slice(1000), 1000, slice(6000, None)
NEIGHBOURS, RIDGES = 10, np.logspace(-3, 2, 11)


def nearest(queries, index):
    scores = queries @ (index / np.linalg.norm(index, axis=1, keepdims=True)).T
    return np.argpartition(-scores, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]


def recall(queries, index, truth):
    return 100 * (nearest(queries[QUERIES], index[INDEX])[:, :, None] == truth[:, None]).any(axis=2).mean()


def procrustes(x, y):
    """The matrix of a rotation and a scale, for centred pairs."""
    return scipy.linalg.orthogonal_procrustes(x, y)[0] * np.linalg.norm(y) / np.linalg.norm(x)


def ridge(x, y):
    """The matrix of the ridge regression with the least leave-one-out error, for centred pairs."""
    left, values, right = np.linalg.svd(x, full_matrices=False)
    projected = left.T @ y

    def error(penalty):
        kept = values**2 / (values**2 + penalty)
        leverage = left**2 @ kept + 1 / len(x)
        return np.mean(((y - (left * kept) @ projected) / (1 - leverage[:, None])) ** 2)

    return (right.T * values / (values**2 + min(RIDGES, key=error))) @ projected


def print_recall(old, new, counts):
    truth = nearest(new[QUERIES], new[INDEX])
    print(f"Not migrating: {recall(old, old, truth):.1f}. Each cell is mapped queries / mapped index.")
    print("| Pairs | Procrustes | Ridge | jgalign | What fit reports: queries / index / not migrating |")
    for count in counts:
        rows = np.arange(FIRST_PAIR, FIRST_PAIR + count)
        x, y = old[rows].mean(axis=0), new[rows].mean(axis=0)
        mapped = [(old - x) @ method(old[rows] - x, new[rows] - y) + y for method in (procrustes, ridge)]
        mapping, held_out, _ = jgalign.fit_dictionary(old, new, np.column_stack([rows, rows]))
        mapped.append(np.asarray(mapping.to_target(old)))
        cells = [f"{recall(each, new, truth):.1f} / {recall(new, each, truth):.1f}" for each in mapped]
        overlap = held_out.overlap()
        reported = " / ".join(f"{100 * share:.1f}" for share in overlap[:3]) + f", {overlap.verdict}" if overlap else ""
        print(f"| {count:,} |", " | ".join([*cells, reported]), "|", flush=True)


def print_memory(files, old, sizes):
    with tempfile.TemporaryDirectory() as name:
        mapping, source, out = (Path(name, file) for file in ("mapping.npz", "old.parquet", "new.parquet"))
        measure([*JGALIGN, "fit", *files, "--out", name, "--max-words", 1000, "--map-only", "--quiet"])
        for size in sizes:
            parts = np.array_split(np.arange(size), -(-size // len(old)))
            write_batches(source, ((list(map(str, rows)), {"vectors": old[: len(rows)]}) for rows in parts))
            options = ["--side", "source", "--into", "target", "--out", out, "--overwrite", "--quiet"]
            cost = measure([*JGALIGN, "apply", mapping, source, *options])
            print(f"apply on {size:,} rows of Parquet: {cost.gigabytes:.2f} GB, {cost.seconds:.0f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--encoders", nargs=2, default=["minilm", "e5"], metavar=("OLD", "NEW"))
    parser.add_argument("--pairs", type=int, nargs="*", default=[100, 1000, 5000])
    parser.add_argument("--rows", type=int, nargs="*", default=[100_000, 500_000], help="the sizes of apply's input")
    options = parser.parse_args()
    files = [options.data / f"sentences/{name}.npz" for name in options.encoders]
    old, new = (read_table(file).vectors for file in files)
    # A child process inherits its parent's peak memory, so this comes before the fits.
    print_memory(files, old, options.rows)
    print_recall(old, new, options.pairs)


if __name__ == "__main__":
    main()
