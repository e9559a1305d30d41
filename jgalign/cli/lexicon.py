"""`jgalign lexicon`."""

import argparse
import itertools
import json
import time
from typing import Any

from jgalign.cli import results, training
from jgalign.cli.console import ProgressLine
from jgalign.io.lexicon import write_lexicon
from jgalign.io.vectors import Table, write_table
from jgalign.workflows.corpora import corpus_files
from jgalign.workflows.lexicon import CHECKPOINTS, Lexicon, lexicon

LEXICON = "lexicon.tsv"
ALIGNED, APART = ("src.npz", "tgt.npz"), ("apart-src.npz", "apart-tgt.npz")
OPTIONS = "dictionary", "identical", "rounds", "max_starts", "costly_starts"
REPORTED_OPTIONS = "rounds", "max_starts", "costly_starts", "seed", "min_count", "max_words", "raw"


def run(options: argparse.Namespace) -> int:
    """Learn a lexicon, and write it with the embeddings and a report."""
    own_files = [options.out / name for name in (*results.ALL_NAMES, LEXICON, *APART, *CHECKPOINTS)]
    source, target = (corpus_files([path], own_files) for path in (options.source, options.target))
    with (
        results.new_folder(options, options.dictionary, *source, *target, more=[LEXICON], leftovers=APART) as staged,
        ProgressLine(quiet=options.quiet) as progress,
    ):
        folder, names = staged
        found = lexicon(
            source, target, checkpoints=options.out, progress=progress, **training.library_options(options, OPTIONS)
        )
        progress("writing")
        began, aligned = time.monotonic(), bool(found.status.aligned)
        tables = found.source.table(), found.target.table()
        for name, table in zip(ALIGNED if aligned else APART, tables, strict=True):
            write_table(folder / name, table)
        if aligned:
            write_lexicon(folder / LEXICON, found.entries)
        prefix = "" if aligned else results.write_refused(options, folder, names, found.mapping, APART)
        report = _report(options, found, tables, {**found.seconds, "write": time.monotonic() - began})
        (folder / (prefix + results.REPORT)).write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
    if aligned:
        for name in CHECKPOINTS:
            (options.out / name).unlink(missing_ok=True)
    note = f"No lexicon was written. {options.out} keeps the training, so a run with --dictionary goes on from there."
    return results.close(options, report, tables, aligned, note)


def _report(
    options: argparse.Namespace, found: Lexicon, tables: tuple[Table, Table], seconds: dict[str, float]
) -> dict[str, Any]:
    times = list(itertools.accumulate(seconds.values(), initial=0.0))
    report = {
        **results.judged(found.status),
        "dictionary": found.known_pairs,
        "settings": {name: getattr(options, name) for name in REPORTED_OPTIONS},
        **results.circumstances(options, tables, times, list(seconds)),
    }
    results.note_copies(report, (found.source.words, found.target.words), found.masks)
    report["source"] |= training.coverage(found.source)
    report["target"] |= training.coverage(found.target)
    report["message"] += f" {training.left_out_note([found.source, found.target])}"
    return report
