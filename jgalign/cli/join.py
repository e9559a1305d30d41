"""`jgalign join`."""

import argparse
import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

import jax

import jgalign
from jgalign.cli.console import DONE, NOT_ALIGNED, ProgressLine, conclude, warn
from jgalign.cli.inputs import read_vectors
from jgalign.cli.results import REPORT, claimed_folder, earlier_report, judged
from jgalign.cli.tables import check_words, embedding_of, write_mapped
from jgalign.io.errors import InputError
from jgalign.io.mapping import write_mapping
from jgalign.io.output import check_replaceable, staged
from jgalign.io.vectors import files_of
from jgalign.ops.neighbours import MAX_DISTANCE_DIMENSION, by_distance
from jgalign.workflows.apply import mapped


def run(options: argparse.Namespace) -> int:
    """Write every space in the shared one or, if any stays outside, nothing."""
    paths = [options.first, *options.others]
    try:
        with _new_folder(options, paths) as folder, ProgressLine(quiet=options.quiet) as progress:
            tables = [read_vectors(path, options, progress=progress) for path in paths]
            for path, table in zip(paths, tables, strict=True):
                check_words(path, table, Path("1.vec"))
                if by_distance(table.vectors.shape[1]):
                    raise InputError(path, f"has {MAX_DISTANCE_DIMENSION} dimensions or fewer; use align, pair by pair")
            maps, attempts = jgalign.align_many(
                jax.random.key(options.seed), list(map(embedding_of, tables)), progress=progress
            )
            tried = [{"spaces": [i + 1, j + 1], **judged(status)} for i, j, status in attempts]
            outside = [str(path) for path, space_map in zip(paths, maps, strict=True) if space_map is None]
            report = {"files": list(map(str, paths)), "outside": outside, "attempts": tried, "seed": options.seed}
            if outside:
                raise _Outside
            progress("writing")
            for number, (path, table, space_map) in enumerate(zip(paths, tables, maps, strict=True), 1):
                write_mapping(folder / f"{number}.mapping.npz", jgalign.Mapping._make([space_map, maps[0]]))
                write_mapped(folder / str(number), mapped(path, table, space_map))  # type: ignore[arg-type]
            (folder / REPORT).write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
    except _Outside:
        if options.json:
            print(json.dumps(report))
        advice = "Nothing was written; leave them out, or put another space first."
        warn(f"failed: these did not join the others: {', '.join(outside)}. {advice}")
        return NOT_ALIGNED
    conclude(options, f"aligned: {len(paths)} spaces are in {options.out}, numbered in the order given.", report)
    return DONE


@contextlib.contextmanager
def _new_folder(options: argparse.Namespace, paths: list[Path]) -> Iterator[Path]:
    """A scratch folder whose files replace all those of an earlier run, which may have had more spaces."""
    with claimed_folder(options.out):
        earlier = earlier_report(options.out / REPORT).get("files")
        numbers = range(1, max(len(paths), len(earlier) if isinstance(earlier, list) else 0) + 1)
        names = [*(f"{number}{suffix}" for number in numbers for suffix in (".vec", ".npz", ".mapping.npz")), REPORT]
        inputs = [file for path in paths for file in files_of(path)]
        check_replaceable([options.out / name for name in names], inputs, overwrite=options.overwrite)
        with staged(options.out, names) as folder:
            yield folder


class _Outside(Exception):
    """Leaves the staging folder, so that earlier results stay as they are."""
