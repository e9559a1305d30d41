"""`jgalign links`."""

import argparse
import contextlib
import dataclasses
import functools
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from jgalign.bitext.batches import Prepared
from jgalign.bitext.config import FAST_ALIGN, Config
from jgalign.bitext.decoding import Links, link, posterior_matrix
from jgalign.bitext.linker import Linker
from jgalign.bitext.lookup import SWAPPED
from jgalign.bitext.spans import between_words
from jgalign.bitext.text import MAX_TOKENS
from jgalign.bitext.training import EncoderNote, Trained
from jgalign.cli import link_reading
from jgalign.cli.arguments import OUTPUTS
from jgalign.cli.console import BAD_INPUT, DONE, ProgressLine, require_plots, warn
from jgalign.cli.link_training import trained_on
from jgalign.encoders.encoder import Encoder
from jgalign.io.columns import is_csv
from jgalign.io.encoder import read_encoder
from jgalign.io.errors import InputError
from jgalign.io.lexicon import write_lexicon
from jgalign.io.link_model import read_link_model, write_link_model
from jgalign.io.links import json_lines, link_lines, link_names
from jgalign.io.output import is_standard_output, is_stream, new_files
from jgalign.io.passages import Passage
from jgalign.io.streams import STANDARD, create_text
from jgalign.io.vectors import check_text_name

PRESETS = {"default": Config(), "fast_align": FAST_ALIGN}
# Each part of the text, its links, and a function that gives it as the model takes it.
Results = Iterator[tuple[Passage, Links, Callable[[], Prepared]]]


def run(options: argparse.Namespace) -> int:
    """Train or load a model, and write what was asked for."""
    wanted = {name: getattr(options, name) for name in OUTPUTS if getattr(options, name)}
    given = _checked(options, wanted)
    files = options.bitext, options.target, options.load, options.dictionary, options.gold, *(options.vectors or ())
    faults, odd = list[InputError](), _OddPairs()

    def faulty(error: InputError) -> None:
        warn(str(error))
        faults[:] = [error]

    with contextlib.ExitStack() as last, contextlib.ExitStack() as stack:
        out: IO[str] = sys.stdout
        if not (options.out or link_reading.is_live(options)):
            # Standard output comes last and whole, so that a closed pipe loses none of the files.
            out = last.enter_context(_printed_afterwards())
        # What is entered first is written last.
        paths = {
            name: stack.enter_context(new_files([path], list(filter(None, files)), overwrite=options.overwrite))
            for name, path in sorted(wanted.items(), key=lambda output: not is_stream(output[1]))
        }
        out = stack.enter_context(create_text(paths["out"])) if options.out else out
        scores = stack.enter_context(create_text(paths["scores"])) if options.scores else None
        progress = stack.enter_context(ProgressLine(quiet=options.quiet or link_reading.is_live(options)))
        trained, results = (
            _loaded(options, given, progress, faulty) if options.load else _trained(options, given, progress)
        )
        for part, links, prepared in results:
            odd.count(part)
            if options.draw and _has_line(options, part):
                _draw(paths["draw"], trained, prepared(), options.line - part.first)
            if scores:
                lowest = np.where(part.text.untranslated()[:, None], [-np.inf, -np.inf, 0], links.scores)
                np.savetxt(scores, lowest, "%.4f", "," if is_csv(paths["scores"]) else "\t")
            out.writelines(_lines(options, part, links))
            out.flush()
        if options.draw and not paths["draw"].exists():
            raise InputError(options.bitext, "has no pair here to draw", options.line)
        if options.save:
            write_link_model(paths["save"], trained)
        if options.lexicon:
            write_lexicon(paths["lexicon"], trained.lexicon())
    odd.tell()
    return BAD_INPUT if faults else DONE


def _checked(options: argparse.Namespace, outputs: dict[str, Path]) -> dict[str, Any]:
    """The settings that are given, if the options go together."""
    names = [field.name for field in dataclasses.fields(Config)]
    given = {name: value for name in names if (value := getattr(options, name, None)) is not None}
    for name in (*given, "preset", "vectors", "dictionary", "gold"):
        if options.load and name != "threshold" and getattr(options, name) is not None:
            raise InputError(f"--{name.replace('_', '-')}", "belongs to training, and cannot go with --load")
    if options.layer is not None and not options.encoder:
        raise InputError("--layer", "needs --encoder")
    options.format = options.format or ("offsets" if options.raw else "positions")
    if options.format == "offsets" and not options.raw:
        raise InputError("--format offsets", "needs --raw")
    if options.subwords and (options.raw or options.format != "positions"):
        raise InputError("--subwords", "takes tokenised text, and gives positions")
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
    return given


def _trained(options: argparse.Namespace, given: dict[str, Any], progress: ProgressLine) -> tuple[Trained, Results]:
    text = link_reading.whole(options)
    if options.draw and not _has_line(options, text):
        raise InputError(options.bitext, "has no pair here to draw", options.line)
    config = dataclasses.replace(PRESETS[options.preset or "default"], **given)
    trained, prepared = trained_on(text.text, config, options, progress)
    return trained, iter([(text, link(trained, prepared, options.mode, progress), lambda: prepared)])


def _loaded(
    options: argparse.Namespace, given: dict[str, Any], progress: ProgressLine, faulty: Callable[[InputError], None]
) -> tuple[Trained, Results]:
    trained = read_link_model(options.load)
    trained = trained._replace(config=dataclasses.replace(trained.config, **given))
    try:
        linker = Linker(trained, _encoder_for(trained.encoder, options, progress), options.mode)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(options.load, str(error)) from None
    if link_reading.is_live(options):
        linker.warm_up()

    def results() -> Results:
        for part in link_reading.in_parts(options, faulty):
            progress("linking", detail=f" from line {part.first:,}")
            if part.first == 1 and linker.lookup.swapped(part.text):
                raise InputError(options.load, SWAPPED)
            yield part, linker.link(part.text), functools.partial(linker.prepare, part.text)

    return trained, results()


def _encoder_for(note: EncoderNote | None, options: argparse.Namespace, progress: ProgressLine) -> Encoder | None:
    """The encoder that a saved model was trained with or, if there was none, the one that the options name."""
    read = functools.partial(read_encoder, progress=progress, announce=progress.say)
    if not note:
        return read(options.encoder, options.layer) if options.encoder else None
    if options.layer not in (None, note.layer):
        raise InputError("--layer", f"cannot change in a model that was trained on layer {note.layer}")
    if options.encoder not in (None, note.name):
        return read(options.encoder, note.layer)
    reason = f"{options.load} was trained with an encoder"
    try:
        return read(
            note.name, note.layer, revision=note.revision, announce=lambda text: progress.say(f"{reason}; {text}")
        )
    except InputError as error:
        raise InputError(options.load, f"needs its encoder, {error}; if that has moved, pass --encoder") from None


def _lines(options: argparse.Namespace, part: Passage, links: Links) -> Iterator[str]:
    links = between_words(links, part.text, options.subwords) if options.subwords else links
    names = None if options.format == "positions" else link_names(links, part, options.format)
    return json_lines(links, names) if options.json else link_lines(links, names, probabilities=options.probabilities)


@contextlib.contextmanager
def _printed_afterwards() -> Iterator[IO[str]]:
    with tempfile.SpooledTemporaryFile(2**24, "w+", encoding="utf-8", newline="\n") as file:
        yield file
        file.seek(0)
        shutil.copyfileobj(file, sys.stdout)


class _OddPairs:
    """How many pairs of each kind were not aligned as others are, and the first line of each kind."""

    def __init__(self) -> None:
        self.total, self.kinds = 0, dict[str, tuple[int, int]]()

    def count(self, part: Passage) -> None:
        self.total += len(part.text.source.lengths)
        empty = part.text.source.lengths == 0
        empty[part.too_long] = False
        kinds = {
            "have an empty side and get an empty line": np.flatnonzero(empty),
            f"have over {MAX_TOKENS:,} tokens on a side and get an empty line": np.array(part.too_long),
            "are copies, with the same words on both sides, and get the lowest scores": np.flatnonzero(
                part.text.copies()
            ),
        }
        for kind, places in kinds.items():
            if len(places):
                count, first = self.kinds.get(kind, (0, part.first + places[0]))
                self.kinds[kind] = count + len(places), first

    def tell(self) -> None:
        for kind, (count, first) in self.kinds.items():
            warn(f"{count:,} of {self.total:,} pairs {kind}; the first is line {first}")


def _has_line(options: argparse.Namespace, part: Passage) -> bool:
    return options.line >= part.first and bool(part.text.source.lengths[options.line - part.first :][:1].any())


def _draw(path: Path, trained: Trained, prepared: Prepared, line: int) -> None:
    from jgalign.report import plots

    figure = plots.posterior_matrix(
        posterior_matrix(trained, prepared, line), *(side.sentence(line) for side in prepared.text)
    )
    path.write_bytes(plots.rendered(figure, path.suffix[1:].lower()))
