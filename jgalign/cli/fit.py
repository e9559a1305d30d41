"""`jgalign fit`."""

import argparse
import json
import time
from typing import Any

from jgalign.alignment.classes import TINY_CLASS, FittedClasses, TooFewClassesError, fit_labels
from jgalign.alignment.supervised import MIN_TRUST, Fitted, fit_dictionary
from jgalign.cli import results
from jgalign.cli.console import ProgressLine
from jgalign.cli.labels import has_labels, read_side_labels
from jgalign.cli.migration import add_overlap, may_move_an_index
from jgalign.cli.tables import embedding_of, read_sides
from jgalign.io.errors import InputError
from jgalign.io.lexicon import read_lexicon
from jgalign.io.vectors import Table


def run(options: argparse.Namespace) -> int:
    """Fit a map to all the pairs or labelled rows, and score one that was fitted without some of them."""
    labelled = has_labels(options)
    with (
        results.new_folder(options, options.dictionary, *(options.labels or ())) as (folder, names),
        ProgressLine(quiet=options.quiet) as progress,
    ):
        times = [time.monotonic()]
        lexicon = read_lexicon(options.dictionary, options.encoding) if options.dictionary else None
        source, target = tables = read_sides(options, progress, repeats=labelled)
        results.check_words(options, tables)

        fitted: Fitted | FittedClasses
        if labelled:
            source_labels, target_labels = read_side_labels(options, tables)
            times.append(time.monotonic())
            progress("fitting")
            try:
                fitted = fit_labels(source.vectors, target.vectors, source_labels, target_labels)
            except TooFewClassesError as error:
                raise InputError("--labels" if options.labels else "--label-column", str(error)) from None
            report = _class_report(fitted)
        else:
            pairs, counts = results.known_rows(options, lexicon, source.words, target.words, identical=lexicon is None)
            assert pairs is not None
            assert counts is not None
            times.append(time.monotonic())
            progress("fitting")
            fitted = fit_dictionary(embedding_of(source), embedding_of(target), pairs)
            report = _pair_report(fitted, tables) | {"dictionary": counts | {"used": fitted.held_out.pairs}}
            if fitted.held_out.passed and may_move_an_index(tables, by_dictionary=lexicon is not None):
                add_overlap(report, fitted)
        times.append(time.monotonic())

        progress("writing")
        good = report["verdict"] != "failed"
        prefix = results.write_results(options, folder, names, fitted.mapping, tables, good)
        report |= results.circumstances(options, tables, [*times, time.monotonic()])
        (folder / (prefix + results.REPORT)).write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
    return results.close(options, report, tables, good)


def _pair_report(fitted: Fitted, tables: tuple[Table, Table]) -> dict[str, Any]:
    """The report's account of a fit to pairs."""
    held_out, noun = fitted.held_out, results.row_noun(tables[0].words, tables[1].words)
    count, scores = len(held_out.ranks), {f"P@{k}": round(100 * held_out.precision(k), 1) for k in (1, 10)}
    if held_out.passed:
        found = (
            f"from {held_out.pairs:,} pairs, {scores['P@1']}% of {count:,} held-out {noun} have a partner as their "
            f"nearest among {len(tables[1].words):,}."
        )
    else:
        found = (
            f"chance can explain how well {count:,} held-out {noun} find their partners. "
            "Check the pairs, or give more of them."
        )
    return _verdict(held_out.passed, found, fitted.open_directions, "pairs") | {"held_out": {"words": count, **scores}}


def _class_report(fitted: FittedClasses) -> dict[str, Any]:
    """The report's account of a fit to classes."""
    counts, (forth, back) = fitted.counts, fitted.held_out
    rows = forth.rows + back.rows
    if fitted.passed:
        found = (
            f"from {counts.shared:,} classes, {forth.accuracy:.1%} of {forth.rows:,} held-out source rows have their "
            f"class in their nearest target row, where chance gives {forth.chance:.1%}."
        )
        if fitted.trust < MIN_TRUST:
            found += " The classes' covariances hardly agree, so the map rests on their means."
    else:
        found = (
            f"chance can explain how well {rows:,} held-out rows find their class on the other side. "
            "Check the labels, or give more rows."
        )
    if alone := counts.source_only + counts.target_only:
        found += f" Classes on one side only, which were left out: {alone:,}."
    if counts.tiny:
        found += f" Classes with under {TINY_CLASS} rows on a side: {counts.tiny:,}."
    held_out = {
        name: {"rows": side.rows, "same_class": round(100 * side.accuracy, 1), "chance": round(100 * side.chance, 1)}
        for name, side in (("source", forth), ("target", back))
    }
    details = {"held_out": held_out, "classes": counts._asdict(), "covariance_trust": round(fitted.trust, 2)}
    return _verdict(fitted.passed, found, fitted.open_directions, "classes") | details


def _verdict(passed: bool, found: str, open_directions: int, evidence: str) -> dict[str, Any]:
    """A report's verdict and message. `found` tells of the test, and `evidence` names what the map was fitted to."""
    verdict = "fitted" if passed else "failed"
    if passed and open_directions:
        verdict = "undetermined"
        found += (
            f" The {evidence} leave {open_directions:,} of the map's directions open, and what a row has in those is "
            f"lost; more {evidence} would settle them."
        )
    return {"verdict": verdict, "message": f"{verdict}: {found}", "open_directions": open_directions}
