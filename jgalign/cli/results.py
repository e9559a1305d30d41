"""What `align`, `fit` and `lexicon` share: their known pairs, their folder of results and their report."""

import argparse
import contextlib
import itertools
import json
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jgalign
from jgalign.alignment.regions import Regions
from jgalign.alignment.rules import MIN_AGREEMENT, Rule
from jgalign.alignment.spelling import has_words
from jgalign.alignment.status import Status
from jgalign.cli import tables as table_files
from jgalign.cli.console import DONE, NOT_ALIGNED, conclude, warn
from jgalign.cli.tables import write_mapped
from jgalign.io import lexicon as lexicon_files
from jgalign.io.errors import InputError
from jgalign.io.mapping import write_mapping
from jgalign.io.output import check_replaceable, claimed, staged
from jgalign.io.streams import STANDARD
from jgalign.io.vectors import Table, files_of
from jgalign.mapping import Mapping
from jgalign.workflows.apply import mapped

RESULTS = ("src.vec", "tgt.vec", "src.npz", "tgt.npz", "mapping.npz")
PAGE, REPORT = REPORTS = ("report.html", "report.json")
# The prefix of a refused run's files, wherever they could be taken for part of a good result.
UNCONFIRMED = "unconfirmed-"
LEFTOVERS = tuple(UNCONFIRMED + name for name in ("mapping.npz", *REPORTS))
ALL_NAMES = *LEFTOVERS, *RESULTS, *REPORTS


@contextlib.contextmanager
def claimed_folder(out: Path) -> Iterator[None]:
    """Keep other runs out of a folder of results."""
    if out == STANDARD:
        raise InputError("--out", "names a folder, which standard output cannot be")
    with claimed(out / REPORT):
        yield


@contextlib.contextmanager
def new_folder(
    options: argparse.Namespace,
    *others: Path | None,
    initial: Path | None = None,
    more: Sequence[str] = (),
    leftovers: Sequence[str] = (),
) -> Iterator[tuple[Path, list[str]]]:
    """A scratch folder for the results, and the names of the files that a good result replaces or removes.

    Files that may not be replaced are refused at once. `others` are further inputs, `more` further results, and
    `leftovers` further files of a refused run.
    """
    inputs = [*files_of(options.source), *files_of(options.target), *filter(None, others)]
    out, names = options.out, [*leftovers, *more, *ALL_NAMES]
    with claimed_folder(out):
        retry = options.overwrite or _refused(out / REPORT)
        check_replaceable(
            [out / name for name in (*more, *RESULTS)], [*inputs, *filter(None, [initial])], overwrite=options.overwrite
        )
        # A run may go on from the map that an earlier one left in this very folder.
        check_replaceable([out / name for name in (*REPORTS, *LEFTOVERS, *leftovers)], inputs, overwrite=retry)
        with staged(out, names) as folder:
            yield folder, names


def earlier_report(path: Path) -> dict[str, Any]:
    """What an earlier run has reported in `path`, if anything."""
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (OSError, ValueError, TypeError):
        return {}


def _refused(report: Path) -> bool:
    """Whether jgalign wrote `report` for a refused run, so that another try may replace it."""
    content = earlier_report(report)
    return content.get("verdict") in ("uncertain", "failed") and "jgalign" in str(content.get("versions"))


def known_rows(
    options: argparse.Namespace,
    lexicon: list[tuple[str, str]] | None,
    source: list[str],
    target: list[str],
    *,
    identical: bool,
) -> tuple[np.ndarray | None, dict[str, int] | None]:
    """The rows of the known pairs, and counts for the report."""
    names = options.dictionary, options.source, options.target
    return lexicon_files.known_rows(lexicon, source, target, names, identical=identical)


def check_words(options: argparse.Namespace, tables: tuple[Table, Table]) -> None:
    """Refuse, before any long work, words that `write_results` could not write."""
    if not options.map_only:
        for path, table in zip((options.source, options.target), tables, strict=True):
            table_files.check_words(path, table, Path(RESULTS[0]))


def row_noun(source: Sequence[str], target: Sequence[str]) -> str:
    """What messages call the rows of two sides with these names: "words", or "rows" if the names are ids."""
    return "words" if has_words((source, target)) else "rows"


def write_results(
    options: argparse.Namespace,
    folder: Path,
    names: list[str],
    mapping: Mapping,
    tables: tuple[Table, Table],
    good: bool,
) -> str:
    """Write the map and the mapped vectors into the scratch `folder`. Return the prefix of the reports' names."""
    if not good:
        return write_refused(options, folder, names, mapping)
    write_mapping(folder / "mapping.npz", mapping)
    if not options.map_only:
        write_mapped(folder / "src", mapped(options.source, tables[0], mapping.source))
        write_mapped(folder / "tgt", mapped(options.target, tables[1], mapping.target))
    return ""


def write_refused(
    options: argparse.Namespace, folder: Path, names: list[str], mapping: Mapping, leftovers: Sequence[str] = ()
) -> str:
    """Write a refused map alone, and return the prefix of the reports' names.

    The results are removed from `names`, the files that this run replaces, so that an earlier result stays whole.
    """
    write_mapping(folder / LEFTOVERS[0], mapping)
    earlier = any((options.out / name).exists() for name in RESULTS)
    names[:] = *leftovers, *LEFTOVERS, *(() if earlier else REPORTS)
    return UNCONFIRMED if earlier else ""


def note_copies(report: dict[str, Any], words: Sequence[list[str]], masks: Sequence[np.ndarray]) -> None:
    """Add to `report` the words that `align_words` left out as a copy of the other side."""
    for name, side, mask in zip(("source", "target"), words, masks, strict=True):
        part = report[name]["words_of_a_copied_part"] = list(itertools.compress(side, ~mask))
        if part:
            count = f"{len(part):,} {row_noun(*words)}"
            report["message"] += f" {count} of the {name} form a copy of the other side, and took no part."


def note_regions(report: dict[str, Any], names: Sequence[list[str]], regions: Regions) -> None:
    """Put the map's quality in `report`, with the names of the rows that it fits badly."""
    report["quality"] = round(float(regions.quality), 2)
    for side, own, agreement in zip(("source", "target"), names, regions[1:], strict=True):
        report[side]["badly_fitting"] = list(itertools.compress(own, agreement < MIN_AGREEMENT))


def judged(status: Status) -> dict[str, Any]:
    """A verdict, for a report."""
    evidence = {name: value.item() for name, value in status._asdict().items() if name not in ("code", "rule")}
    return {
        "verdict": status.verdict,
        "message": status.message,
        "rule": Rule(int(status.rule)).name.lower(),
        "evidence": {name: round(value, 4) if isinstance(value, float) else value for name, value in evidence.items()},
    }


def circumstances(
    options: argparse.Namespace,
    tables: tuple[Table, Table],
    times: list[float],
    phases: Sequence[str] = ("read", "align", "write"),
) -> dict[str, Any]:
    """What every report says of the input, the software and the `times` at which the `phases` began and ended."""
    sides = {
        name: {
            "file": str(getattr(options, name)),
            "words": len(table.words),
            "dimension": table.vectors.shape[1],
            "gaussian": table.gaussian,
            "repeated_words_left_out": table.duplicates,
        }
        for name, table in zip(("source", "target"), tables, strict=True)
    }
    return sides | {
        "versions": {"jgalign": jgalign.__version__, **{name: metadata.version(name) for name in ("jax", "optax")}},
        "device": jax.devices()[0].device_kind,
        "seconds": dict(zip(phases, np.diff(times).round(2).tolist(), strict=True)),
    }


def close(
    options: argparse.Namespace, report: dict[str, Any], tables: tuple[Table, Table], good: bool, kept: str = ""
) -> int:
    """Say what was written, or what a refused run has `kept`, and return the exit status."""
    if not good:
        if options.json:
            print(json.dumps(report))
        where = f"No vectors were written; the map is in {options.out / LEFTOVERS[0]}, beside a report."
        warn(f"{report['message']} {kept or where}")
        return NOT_ALIGNED
    note = ""
    if (options.out / RESULTS[0]).exists() and any(" " in word for table in tables for word in table.words):
        note = " The .vec files have _ for a space inside a name; the .npz files have the names as they were."
    conclude(options, f"{report['message']} The results are in {options.out}.{note}", report)
    return DONE
