"""`jgalign links`."""

import argparse
import contextlib
import dataclasses
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from jgalign.bitext.config import Config
from jgalign.bitext.text import MAX_TOKENS
from jgalign.cli.arguments import OUTPUTS
from jgalign.cli.console import BAD_INPUT, DONE, ProgressLine, require_plots, warn
from jgalign.cli.inputs import read_vectors
from jgalign.io.columns import is_csv
from jgalign.io.errors import InputError
from jgalign.io.lexicon import write_lexicon
from jgalign.io.links import json_lines, link_lines
from jgalign.io.output import is_standard_output, is_stream, new_files
from jgalign.io.streams import STANDARD, create_text
from jgalign.io.vectors import check_text_name
from jgalign.workflows.link import link
from jgalign.workflows.link_results import LinkedPart, Posteriors

OPTIONS = "raw tokenised subwords format mode encoder layer load preset dictionary gold vectors encoding".split()
UNUSUAL = {
    "empty": "have an empty side and get an empty line",
    "too_long": f"have over {MAX_TOKENS:,} tokens on a side and get an empty line",
    "copies": "are copies, with the same words on both sides, and get the lowest scores",
}


def run(options: argparse.Namespace) -> int:
    """Link the text, and write the outputs that were asked for."""
    outputs = {name: getattr(options, name) for name in OUTPUTS if getattr(options, name)}
    _check_outputs(options, outputs)
    files = options.bitext, options.target, options.load, options.dictionary, options.gold, *(options.vectors or ())
    # A saved model answers each line of a pipe as it arrives.
    live = bool(options.load) and is_stream(options.bitext) and not options.target and not options.out
    status = DONE

    def report_bad_line(error: InputError) -> None:
        nonlocal status
        warn(str(error))
        status = BAD_INPUT

    with contextlib.ExitStack() as stack:
        # The stack ends in reverse order: files, then pipes, then standard output. So a closed pipe loses no file.
        out: IO[str] = sys.stdout if options.out or live else stack.enter_context(_printed_afterwards())
        paths = {
            name: stack.enter_context(new_files([path], list(filter(None, files)), overwrite=options.overwrite))
            for name, path in sorted(outputs.items(), key=lambda output: not is_stream(output[1]))
        }
        out = stack.enter_context(create_text(paths["out"])) if options.out else out
        scores = stack.enter_context(create_text(paths["scores"])) if options.scores else None
        progress = stack.enter_context(ProgressLine(quiet=options.quiet or live))

        def write(part: LinkedPart) -> None:
            if scores:
                np.savetxt(scores, part.scores(), "%.4f", "," if is_csv(paths["scores"]) else "\t")
            if options.json:
                out.writelines(json_lines(part.links, part.names))
            else:
                out.writelines(link_lines(part.links, part.names, probabilities=options.probabilities))
            out.flush()

        result = link(
            options.bitext,
            options.target,
            columns=(options.columns[0] - 1, options.columns[1] - 1) if options.columns else None,
            save=paths.get("save"),
            posteriors_of=options.line - 1 if options.draw else None,
            read_vectors=lambda path: read_vectors(path, options),
            on_part=write,
            on_bad_line=report_bad_line if live else None,
            progress=progress,
            announce=progress.say,
            **_library_options(options),
        )
        if result.posteriors:
            _draw(paths["draw"], result.posteriors)
        if options.lexicon:
            write_lexicon(paths["lexicon"], result.model.lexicon())
    for kind, (count, first) in result.unusual.items():
        warn(f"{count:,} of {result.total:,} pairs {UNUSUAL[kind]}; the first is line {first + 1}")
    return status


def _library_options(options: argparse.Namespace) -> dict[str, Any]:
    settings = [field.name for field in dataclasses.fields(Config) if field.name in options]
    return {name: getattr(options, name) for name in (*OPTIONS, *settings)}


def _check_outputs(options: argparse.Namespace, outputs: dict[str, Path]) -> None:
    for name in ("out", "scores", "lexicon"):
        if name in outputs:
            check_text_name(outputs[name], json_lines=name == "out" and options.json)
    files = [path.resolve() for path in outputs.values() if not is_stream(path)]
    if len(set(files)) < len(files):
        raise InputError("links", "two outputs have the same name")
    printed = [path for path in {"out": STANDARD, **outputs}.values() if is_standard_output(path)]
    if sum(path != Path(os.devnull) for path in printed) > 1:
        raise InputError("links", "two outputs would go to standard output, where the links go without --out")
    if options.draw:
        require_plots("--draw")
        if options.draw.suffix.lower() not in (".svg", ".png"):
            raise InputError(options.draw, "must end in .svg or .png")


@contextlib.contextmanager
def _printed_afterwards() -> Iterator[IO[str]]:
    """A file whose text is printed once the block has ended without an error."""
    with tempfile.SpooledTemporaryFile(2**24, "w+", encoding="utf-8", newline="\n") as file:
        yield file
        file.seek(0)
        shutil.copyfileobj(file, sys.stdout)


def _draw(path: Path, posteriors: Posteriors) -> None:
    from jgalign.report import plots

    path.write_bytes(plots.rendered(plots.posterior_matrix(*posteriors), path.suffix[1:].lower()))
