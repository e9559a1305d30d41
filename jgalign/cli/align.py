"""`jgalign align`."""

import argparse
import dataclasses
import json
import sys
import time
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jgalign
from jgalign.alignment import search
from jgalign.cli.console import DONE, NOT_ALIGNED, ProgressLine, conclude, require_plots
from jgalign.cli.tables import check_words, embedding_of, gold_rows, mapped, read_sides, write_mapped
from jgalign.io.errors import InputError
from jgalign.io.lexicon import known_pairs, read_lexicon, unknown_words
from jgalign.io.mapping import write_mapping
from jgalign.io.output import check_replaceable, staged
from jgalign.io.vectors import Table, files_of

RESULTS = ("src.vec", "tgt.vec", "src.npz", "tgt.npz", "mapping.npz")
REPORT, PAGE = "report.json", "report.html"


def run(options: argparse.Namespace) -> int:
    """Align, and write the results or, if the verdict is not `aligned`, the report alone."""
    config = _config(options)
    inputs = [*files_of(options.source), *files_of(options.target), *filter(None, (options.dictionary, options.test))]
    check_replaceable([options.out / name for name in RESULTS], inputs, overwrite=options.overwrite)
    reports = [options.out / PAGE, options.out / REPORT]
    check_replaceable(reports, inputs, overwrite=options.overwrite or _refused(options.out / REPORT))
    with staged(options.out, (*RESULTS, PAGE, REPORT)) as folder, ProgressLine(quiet=options.quiet) as progress:
        times = [time.monotonic()]
        lexicon, test = (
            read_lexicon(path, options.encoding) if path else None for path in (options.dictionary, options.test)
        )
        source, target = read_sides(options, progress)
        for path, table in ((options.source, source), (options.target, target)):
            check_words(path, table, Path(RESULTS[0]))
        gold = gold_rows(options.test, test, source, target) if test else {}
        dictionary, counts = _known_rows(options, lexicon, source, target)
        times.append(time.monotonic())

        states: list[search.State] = []
        sides = embedding_of(source), embedding_of(target)
        mapping, status = jax.device_get(
            jgalign.align_with_progress(
                jax.random.key(options.seed),
                *sides,
                config,
                dictionary=dictionary,
                progress=progress,
                searched=states.append,
            )
        )
        del sides
        times.append(time.monotonic())

        if status.aligned:
            progress("writing")
            write_mapping(folder / "mapping.npz", mapping)
            write_mapped(folder / "src", mapped(options.source, source, mapping.source))
            write_mapped(folder / "tgt", mapped(options.target, target, mapping.target))
        times.append(time.monotonic())
        gaussian = source.gaussian and target.gaussian
        report = {
            "verdict": status.verdict,
            "message": status.message,
            "evidence": {name: round(value.item(), 4) for name, value in status._asdict().items() if name != "code"},
            "source": _describe(options.source, source),
            "target": _describe(options.target, target),
            "dictionary": counts,
            "covariance_refinement": gaussian and options.preset == "paper",
            "settings": {"preset": options.preset, "seed": options.seed, **dataclasses.asdict(config)},
            "versions": {"jgalign": jgalign.__version__, **{name: metadata.version(name) for name in ("jax", "optax")}},
            "device": jax.devices()[0].device_kind,
            "seconds": dict(zip(("read", "align", "write"), np.diff(times).round(2).tolist(), strict=True)),
        }
        (folder / REPORT).write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
        if options.html:
            from jgalign.report.page import page

            progress("drawing")
            content = page(report, states[-1], mapping, (source, target), gold)
            (folder / PAGE).write_text(content, encoding="utf-8", errors="backslashreplace")
    if not status.aligned:
        if options.json:
            print(json.dumps(report))
        print(f"jgalign: {status.message} Only the report was written, to {options.out}.", file=sys.stderr)
        return NOT_ALIGNED
    spaced = any(" " in word for table in (source, target) for word in table.words)
    note = " The .vec files have _ for a space inside a word; the .npz files have the words as they were." * spaced
    conclude(options, f"{status.message} The results are in {options.out}.{note}", report)
    return DONE


def _config(options: argparse.Namespace) -> jgalign.Config | jgalign.PaperConfig:
    if options.html:
        require_plots("--html")
    elif options.test:
        raise InputError("--test", "is scored in the HTML report; add --html, or use jgalign evaluate")
    budget = {name: getattr(options, name) for name in ("max_starts", "costly_starts")}
    config = jgalign.Config(orthogonal=options.orthogonal, **{name: n for name, n in budget.items() if n is not None})
    if options.preset == "default":
        return config
    for name in ("dictionary", "identical", "orthogonal"):
        if getattr(options, name):
            raise InputError(f"--{name}", "belongs to the default preset, and cannot go with --preset paper")
    return jgalign.PaperConfig(check=config)


def _refused(report: Path) -> bool:
    """Whether `report` is ours and tells of no result, so that another try may replace it."""
    try:
        content = json.loads(report.read_bytes())
        return content["verdict"] != "aligned" and "jgalign" in content["versions"]
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _known_rows(
    options: argparse.Namespace, lexicon: list[tuple[str, str]] | None, source: Table, target: Table
) -> tuple[np.ndarray | None, dict[str, int] | None]:
    """The rows of the known pairs, and counts for the report."""
    if lexicon is None and not options.identical:
        return None, None
    sources, targets = source.rows(), target.rows()
    pairs, counts = [], {}
    if lexicon is not None:
        pairs = known_pairs(options.dictionary, lexicon, sources, targets)
        counts = {
            "pairs": len(lexicon),
            "pairs_with_unknown_words": len(lexicon) - len(pairs),
            "unknown_source_words": len(unknown_words([left for left, _ in lexicon], sources)),
            "unknown_target_words": len(unknown_words([right for _, right in lexicon], targets)),
        }
    if options.identical:
        identical = [(row, targets[word]) for word, row in sources.items() if word in targets]
        if not identical and not pairs:
            raise InputError(options.target, f"shares no word with {options.source}; leave out --identical")
        counts["identical"] = len(identical)
        pairs += identical
    # Sorted, so that the order of the file's lines does not change the result.
    rows = np.unique(np.array(pairs, np.int32), axis=0)
    return rows, {**counts, "used": len(rows)}


def _describe(path: Path, table: Table) -> dict[str, Any]:
    return {
        "file": str(path),
        "words": len(table.words),
        "dimension": table.vectors.shape[1],
        "gaussian": table.gaussian,
        "repeated_words_left_out": table.duplicates,
    }
