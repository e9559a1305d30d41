"""`jgalign align`."""

import argparse
import dataclasses
import json
import time
from typing import Any

import jax

import jgalign
from jgalign.alignment.spelling import has_words
from jgalign.cli import results
from jgalign.cli.console import ProgressLine, require_plots
from jgalign.cli.labels import has_labels, read_side_labels
from jgalign.cli.tables import embedding_of, gold_rows, read_sides
from jgalign.io.errors import InputError
from jgalign.io.lexicon import read_lexicon
from jgalign.io.mapping import read_mapping
from jgalign.ops.neighbours import by_distance
from jgalign.workflows.apply import check_dimension


def run(options: argparse.Namespace) -> int:
    """Align, and write the results or, if the verdict is not `aligned`, the report and the unconfirmed map."""
    config, labelled = _config(options), has_labels(options)
    with (
        results.new_folder(
            options, options.dictionary, options.test, *(options.labels or ()), initial=options.initial
        ) as (folder, names),
        ProgressLine(quiet=options.quiet) as progress,
    ):
        times = [time.monotonic()]
        lexicon, test = (
            read_lexicon(path, options.encoding) if path else None for path in (options.dictionary, options.test)
        )
        initial = read_mapping(options.initial) if options.initial else None
        tables = read_sides(options, progress, repeats=labelled)
        results.check_words(options, tables)
        if initial:
            check_dimension(options.source, tables[0], initial.source)
            check_dimension(options.target, tables[1], initial.target)
        gold = gold_rows(options.test, test, *tables) if test else {}
        words = tables[0].words, tables[1].words
        dictionary, counts = results.known_rows(options, lexicon, *words, identical=options.identical)
        labels = read_side_labels(options, tables) if labelled else None
        times.append(time.monotonic())

        key, sides = jax.random.key(options.seed), (embedding_of(tables[0]), embedding_of(tables[1]))
        given: dict[str, Any] = {"dictionary": dictionary, "labels": labels, "initial": initial, "progress": progress}
        result = jgalign.align_words(key, *sides, words, config, return_curves=True, **given)
        (mapping, status, *masks), curves = jax.device_get(result)
        times.append(time.monotonic())

        progress("writing")
        prefix = results.write_results(options, folder, names, mapping, tables, bool(status.aligned))
        report = {
            **results.judged(status),
            "dictionary": counts,
            "covariance_refinement": all(table.gaussian for table in tables) and options.preset == "paper",
            "settings": {"preset": options.preset, "seed": options.seed, **dataclasses.asdict(config)},
            **results.circumstances(options, tables, [*times, time.monotonic()]),
        }
        if not (status.aligned or status.ordered or by_distance(int(status.dimension))) and has_words(words):
            report["message"] += " If the words are not sorted by frequency, put the most frequent first."
        if not (status.ordered or by_distance(int(status.dimension))):
            results.note_regions(report, words, jax.device_get(jgalign.regions(key, mapping, *sides)))
        results.note_copies(report, words, masks)
        (folder / (prefix + results.REPORT)).write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
        if options.html:
            from jgalign.report.page import page

            progress("drawing")
            content = page(report, curves, mapping, tables, gold)
            (folder / (prefix + results.PAGE)).write_text(content, encoding="utf-8", errors="backslashreplace")
    return results.close(options, report, tables, bool(status.aligned))


def _config(options: argparse.Namespace) -> jgalign.Config | jgalign.PaperConfig:
    if options.html:
        require_plots("--html")
    elif options.test:
        raise InputError("--test", "is scored in the HTML report; add --html, or use jgalign evaluate")
    if options.identical and (options.labels or options.label_column):
        raise InputError("--identical", "gives known pairs, and cannot go with labels")
    config = jgalign.Config(
        orthogonal=options.orthogonal, max_starts=options.max_starts, costly_starts=options.costly_starts
    )
    if options.preset == "default":
        return config
    for name in ("dictionary", "identical", "initial", "orthogonal", "labels", "label_column"):
        if getattr(options, name):
            raise InputError(
                "--" + name.replace("_", "-"), "belongs to the default preset, and cannot go with --preset paper"
            )
    return jgalign.PaperConfig(check=config)
