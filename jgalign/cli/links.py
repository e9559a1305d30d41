"""`jgalign links`."""

import argparse
import contextlib
import dataclasses
import os
import sys
from pathlib import Path

import numpy as np

from jgalign.bitext.batches import Prepared, prepare
from jgalign.bitext.config import FAST_ALIGN, Config
from jgalign.bitext.decoding import link, posterior_matrix
from jgalign.bitext.text import MAX_TOKENS, Bitext
from jgalign.bitext.training import Trained, train
from jgalign.bitext.vector_prior import with_vectors
from jgalign.cli.arguments import OUTPUTS
from jgalign.cli.console import DONE, ProgressLine, require_plots, warn
from jgalign.cli.inputs import read_vectors
from jgalign.io.bitext import read_bitext
from jgalign.io.columns import is_csv
from jgalign.io.errors import InputError
from jgalign.io.lexicon import write_lexicon
from jgalign.io.link_model import read_link_model, write_link_model
from jgalign.io.links import json_lines, link_lines
from jgalign.io.output import is_standard_output, is_stream, new_files
from jgalign.io.segmentation import check_segmented
from jgalign.io.streams import STANDARD, create_text

PRESETS = {"default": Config(), "fast_align": FAST_ALIGN}


def run(options: argparse.Namespace) -> int:
    """Train or load a model, and write what was asked for."""
    names = [field.name for field in dataclasses.fields(Config)]
    given = {name: getattr(options, name) for name in names if getattr(options, name) is not None}
    for name in (*given, "preset", "vectors"):
        if options.load and name != "threshold" and getattr(options, name) is not None:
            raise InputError(f"--{name.replace('_', '-')}", "belongs to training, and cannot go with --load")
    inputs = [path for path in (options.bitext, options.target, options.load, *(options.vectors or ())) if path]
    wanted = {name: getattr(options, name) for name in OUTPUTS if getattr(options, name)}
    _check_apart(wanted)
    if options.draw:
        require_plots("--draw")
        if options.draw.suffix.lower() not in (".svg", ".png"):
            raise InputError(options.draw, "must end in .svg or .png")
    with contextlib.ExitStack() as stack:
        # What is entered first is written last, so that a closed pipe loses none of the files.
        paths = {
            name: stack.enter_context(new_files([path], inputs, overwrite=options.overwrite))
            for name, path in sorted(wanted.items(), key=lambda output: not is_stream(output[1]))
        }
        with ProgressLine(quiet=options.quiet) as progress:
            text, long = _read(options)
            if options.draw and not text.source.lengths[options.line - 1 : options.line].any():
                raise InputError(options.bitext, "has no pair here to draw", options.line)
            if options.load:
                trained, prepared = _adapted(read_link_model(options.load), text, options.load)
                trained = trained._replace(config=dataclasses.replace(trained.config, **given))
            else:
                config = dataclasses.replace(PRESETS[options.preset or "default"], **given)
                trained, prepared = _train(text, config, options, progress)
            links = link(trained, prepared, options.mode, progress)
        written = json_lines(links) if options.json else link_lines(links, probabilities=options.probabilities)
        if options.draw:
            _draw(paths["draw"], trained, prepared, options.line - 1)
        _write_extras(paths, trained, links.scores)
        if options.out:
            with create_text(paths["out"]) as file:
                file.writelines(written)
    _name_unaligned(text, long)
    if not options.out:
        sys.stdout.writelines(written)
    return DONE


def _check_apart(outputs: dict[str, Path]) -> None:
    files = [path.resolve() for path in outputs.values() if not is_stream(path)]
    if len(set(files)) < len(files):
        raise InputError("links", "two outputs have the same name")
    printed = [path for path in {"out": STANDARD, **outputs}.values() if is_standard_output(path)]
    if sum(path != Path(os.devnull) for path in printed) > 1:
        raise InputError("links", "two outputs would go to standard output, where the links go without --out")


def _read(options: argparse.Namespace) -> tuple[Bitext, list[int]]:
    """The text, and the lines that are too long, from 1."""
    if options.columns and (options.target or options.columns[0] == options.columns[1]):
        raise InputError("--columns", "names two different columns of one file")
    long: list[int] = []
    columns = options.columns and (options.columns[0] - 1, options.columns[1] - 1)
    text = read_bitext(options.bitext, options.target, options.encoding, columns=columns, too_long=long.append)
    if not len(text.source.lengths) or not (options.load or text.source.words):
        limit = f", and at most {MAX_TOKENS:,} tokens on each; give a sentence a line" * bool(long)
        raise InputError(options.bitext, f"holds no pair with words on both sides{limit}")
    if not options.tokenised:
        for path, side in zip((options.bitext, options.target or options.bitext), text, strict=True):
            check_segmented(path, zip(side.words, side.counts().tolist(), strict=True))
    return text, long


def _adapted(trained: Trained, text: Bitext, path: Path) -> tuple[Trained, Prepared]:
    try:
        return trained.adapt(text)
    except ValueError as error:
        raise InputError(path, str(error)) from None


def _name_unaligned(text: Bitext, long: list[int]) -> None:
    kinds = {
        "have an empty side and get an empty line": np.setdiff1d(np.flatnonzero(text.source.lengths == 0) + 1, long),
        f"have over {MAX_TOKENS:,} tokens on a side and get an empty line": np.array(long),
        "are copies, with the same words on both sides, and get the lowest scores": np.flatnonzero(text.copies()) + 1,
    }
    for kind, lines in kinds.items():
        if len(lines):
            warn(f"{len(lines):,} of {len(text.source.lengths):,} pairs {kind}; the first is line {lines[0]:.0f}")


def _train(
    text: Bitext, config: Config, options: argparse.Namespace, progress: ProgressLine
) -> tuple[Trained, Prepared]:
    vectors = [_vectors(path, side.words, options) for path, side in zip(options.vectors or (), text, strict=False)]
    if vectors and vectors[0].shape[1] != vectors[1].shape[1]:
        raise InputError(options.vectors[1], f"has another dimension than {options.vectors[0]}; give aligned vectors")
    progress("pairing words")
    prepared = prepare(text, config)
    if vectors:
        prepared = prepared._replace(table=with_vectors(prepared.table, *vectors))
    return train(prepared, config, progress), prepared


def _vectors(path: Path, words: list[str], options: argparse.Namespace) -> np.ndarray:
    table = read_vectors(path, options)
    vectors = table.lookup(words)
    if not vectors.any():
        raise InputError(path, f"has a vector for none of its side's {len(words):,} words")
    return vectors


def _draw(path: Path, trained: Trained, prepared: Prepared, line: int) -> None:
    from jgalign.report import plots

    figure = plots.posterior_matrix(
        posterior_matrix(trained, prepared, line), *(side.sentence(line) for side in prepared.text)
    )
    path.write_bytes(plots.rendered(figure, path.suffix[1:].lower()))


def _write_extras(paths: dict[str, Path], trained: Trained, scores: np.ndarray) -> None:
    if "save" in paths:
        write_link_model(paths["save"], trained)
    if "scores" in paths:
        with create_text(paths["scores"]) as file:
            np.savetxt(file, scores, "%.4f", "," if is_csv(paths["scores"]) else "\t")
    if "lexicon" in paths:
        write_lexicon(paths["lexicon"], trained.lexicon())
