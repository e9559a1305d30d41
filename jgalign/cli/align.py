"""Map two embedding files into one space."""

import argparse
import dataclasses
import json
import math
import sys
import time
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jgalign
from jgalign.cli.common import DONE, NOT_ALIGNED, ProgressLine, embedding_of, integer, mapped
from jgalign.io.errors import InputError
from jgalign.io.lexicon import known_pairs, read_lexicon
from jgalign.io.mapping import write_mapping
from jgalign.io.output import check_replaceable, staged
from jgalign.io.vectors import Table, check_writable_as_text, read_table, write_table

RESULTS = ("src.vec", "tgt.vec", "src.npz", "tgt.npz", "mapping.npz")
REPORT = "report.json"
MAX_STARTS = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("source", type=Path, metavar="SRC", help="a .vec or .npz file, most frequent words first")
    parser.add_argument("target", type=Path, metavar="TGT", help="the same for the other side")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    parser.add_argument("--preset", choices=("default", "paper"), default="default", help="the method")
    parser.add_argument("--seed", type=integer(0, 2**32 - 1), default=0, metavar="N", help="(default: 0)")
    parser.add_argument("--dictionary", type=Path, metavar="FILE", help="known pairs of words, one a line")
    parser.add_argument("--identical", action="store_true", help="take words spelled alike as known pairs")
    parser.add_argument("--orthogonal", action="store_true", help="only rotate, so that distances are kept")
    parser.add_argument(
        "--max-starts",
        type=integer(2, MAX_STARTS),
        default=jgalign.Config.max_starts,
        metavar="N",
        help="give up after this many starts (default: %(default)s)",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier result in DIR")
    parser.add_argument("--quiet", action="store_true", help="show no progress")


def run(options: argparse.Namespace) -> int:
    """Align, and write the results or, if the verdict is not `aligned`, the report alone."""
    config = _config(options)
    inputs = [path for path in (options.source, options.target, options.dictionary) if path]
    check_replaceable([options.out / name for name in RESULTS], inputs, overwrite=options.overwrite)
    check_replaceable([options.out / REPORT], inputs, overwrite=options.overwrite or _refused(options.out / REPORT))
    with staged(options.out, (*RESULTS, REPORT)) as folder, ProgressLine(quiet=options.quiet) as progress:
        times = [time.monotonic()]
        lexicon = read_lexicon(options.dictionary) if options.dictionary else None
        source, target = read_table(options.source), read_table(options.target)
        check_writable_as_text(options.source, source)
        check_writable_as_text(options.target, target)
        dictionary, counts = _known_rows(options, lexicon, source, target)
        times.append(time.monotonic())

        sides = embedding_of(source), embedding_of(target)
        mapping, status = jax.device_get(
            jgalign.align_with_progress(
                jax.random.key(options.seed), *sides, config, dictionary=dictionary, progress=progress
            )
        )
        del sides
        times.append(time.monotonic())

        if status.aligned:
            progress("writing")
            write_mapping(folder / "mapping.npz", mapping)
            _write_side(folder / "src", mapped(options.source, source, mapping.source))
            _write_side(folder / "tgt", mapped(options.target, target, mapping.target))
        times.append(time.monotonic())
        gaussian = source.gaussian and target.gaussian
        report = {
            "verdict": status.verdict,
            "message": status.message,
            "evidence": {name: _plain(value) for name, value in status._asdict().items() if name != "code"},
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
    if not status.aligned:
        print(f"jgalign: {status.message} Only {options.out / REPORT} was written.", file=sys.stderr)
        return NOT_ALIGNED
    print(f"{status.message} The results are in {options.out}.")
    return DONE


def _config(options: argparse.Namespace) -> jgalign.Config | jgalign.PaperConfig:
    config = jgalign.Config(orthogonal=options.orthogonal, max_starts=options.max_starts)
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
            "unknown_source_words": len({left for left, _ in lexicon} - sources.keys()),
            "unknown_target_words": len({right for _, right in lexicon} - targets.keys()),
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


def _write_side(stem: Path, table: Table) -> None:
    write_table(stem.with_suffix(".vec"), table)
    if table.gaussian:
        write_table(stem.with_suffix(".npz"), table)


def _plain(number: np.ndarray) -> float | None:
    return round(number.item(), 4) if math.isfinite(number) else None


def _describe(path: Path, table: Table) -> dict[str, Any]:
    return {
        "file": str(path),
        "words": len(table.words),
        "dimension": table.vectors.shape[1],
        "gaussian": table.gaussian,
        "repeated_words_left_out": table.duplicates,
    }
