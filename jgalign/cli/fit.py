"""`jgalign fit`."""

import argparse
import json
import time
from pathlib import Path

from jgalign.alignment.supervised import HeldOut, fit_dictionary
from jgalign.cli import results
from jgalign.cli.console import ProgressLine
from jgalign.cli.tables import check_words, read_sides
from jgalign.io.lexicon import read_lexicon


def run(options: argparse.Namespace) -> int:
    """Fit a map to all the pairs, and score one that was fitted without some of them."""
    with (
        results.new_folder(options, options.dictionary) as (folder, names),
        ProgressLine(quiet=options.quiet) as progress,
    ):
        times = [time.monotonic()]
        lexicon = read_lexicon(options.dictionary, options.encoding) if options.dictionary else None
        tables = read_sides(options, progress)
        for path, table in zip((options.source, options.target), tables, strict=True):
            check_words(path, table, Path(results.RESULTS[0]))
        pairs, counts = results.known_rows(
            options, lexicon, tables[0].words, tables[1].words, identical=lexicon is None
        )
        assert pairs is not None
        assert counts is not None
        times.append(time.monotonic())

        progress("fitting")
        mapping, held_out = fit_dictionary(tables[0].vectors, tables[1].vectors, pairs)
        times.append(time.monotonic())

        progress("writing")
        good, verdict = held_out.passed, _judged(held_out, len(tables[1].words))
        prefix = results.write_results(options, folder, names, mapping, tables, good)
        report = {
            **verdict,
            "dictionary": counts | {"used": held_out.pairs},
            **results.circumstances(options, tables, [*times, time.monotonic()]),
        }
        (folder / (prefix + results.REPORT)).write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
    return results.close(options, report, tables, good)


def _judged(held_out: HeldOut, candidates: int) -> dict[str, object]:
    """The report's account of the test."""
    count, scores = len(held_out.ranks), {f"P@{k}": round(100 * held_out.precision(k), 1) for k in (1, 10)}
    if held_out.passed:
        found = f"{scores['P@1']}% of {count:,} held-out words have a partner as their nearest among {candidates:,}"
        message = f"fitted: to {held_out.pairs:,} pairs; {found}."
    else:
        found = f"chance can explain how well {count:,} held-out words find their partners"
        message = f"failed: {found}. Check the pairs, or give more of them."
    verdict = "fitted" if held_out.passed else "failed"
    return {"verdict": verdict, "message": message, "held_out": {"words": count, **scores}}
