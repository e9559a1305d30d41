"""`jgalign fit`."""

import argparse
import json
import time
from pathlib import Path

import jax
import numpy as np

import jgalign
from jgalign.cli import results
from jgalign.cli.console import ProgressLine
from jgalign.cli.tables import check_words, read_sides
from jgalign.evaluation.translation import padded_answers, translation_ranks
from jgalign.io.lexicon import read_lexicon
from jgalign.io.vectors import Table
from jgalign.ops.compiling import light_stage
from jgalign.ops.neighbours import by_distance

# Every fifth source word is held out, up to this many.
MAX_HELD_OUT = 1000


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
        times.append(time.monotonic())

        progress("fitting")
        rows = tables[0].vectors[pairs[:, 0]], tables[1].vectors[pairs[:, 1]]
        mapping = jax.device_get(jgalign.fit(*rows))
        ranks = _held_out_ranks(rows, pairs, tables)
        times.append(time.monotonic())

        progress("writing")
        good, verdict = _judged(ranks, len(pairs), len(tables[1].words))
        prefix = results.write_results(options, folder, names, mapping, tables, good)
        report = {**verdict, "dictionary": counts, **results.circumstances(options, tables, [*times, time.monotonic()])}
        (folder / (prefix + results.REPORT)).write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
    return results.close(options, report, tables, good)


def _held_out_ranks(rows: tuple[np.ndarray, np.ndarray], pairs: np.ndarray, tables: tuple[Table, Table]) -> np.ndarray:
    """For some source words, the rank among all target words of the best translation, under a fit to the others."""
    words = np.unique(pairs[:, 0])
    step = max(5, -(-len(words) // MAX_HELD_OUT))
    tested = words[step - 1 :: step]
    if not len(tested):
        return np.zeros(0)
    # A pair that shares a target word with a tested one would give its answer away.
    hidden = np.isin(pairs[:, 1], pairs[np.isin(pairs[:, 0], tested), 1])
    mapping = jgalign.fit(*rows, np.where(hidden, np.float32(0), np.float32(1)))
    queries, candidates = _mapped(mapping, tables[0].vectors[tested], tables[1].vectors)
    answers = padded_answers([pairs[pairs[:, 0] == word, 1].tolist() for word in tested])
    criterion = "euclidean" if by_distance(queries.shape[1]) else "nn"
    return np.asarray(translation_ranks(queries, candidates, np.arange(len(tested)), answers, criterion))  # type: ignore[arg-type]


_mapped = light_stage(lambda mapping, source, target: (mapping.map_source(source), mapping.map_target(target)))


def _judged(ranks: np.ndarray, pairs: int, candidates: int) -> tuple[bool, dict[str, object]]:
    """Whether the map may be written, and the report's account of it."""
    count = len(ranks)
    scores = {f"P@{k}": round(100 * float(np.mean(ranks <= k)), 1) for k in (1, 10) if count}
    # Under wrong pairs a translation is as often in the far half of the target as in the near one.
    near = np.mean(ranks <= candidates / 2) if count else 1
    good = bool(count < 30 or near >= 0.5 + 1.5 / count**0.5)
    if not count:
        message = f"fitted: {pairs:,} pairs are too few to hold any out, so the map has not been tested."
    elif good:
        found = f"{scores['P@1']}% of {count:,} held-out words have a partner as their nearest"
        message = f"fitted: to {pairs:,} pairs; {found} among {candidates:,}."
    else:
        message = f"failed: {count:,} held-out words find their partners no better than by chance. Check the pairs."
    return good, {"verdict": "fitted" if good else "failed", "message": message, "held_out": {"words": count, **scores}}
