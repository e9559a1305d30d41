"""`jgalign links`."""

import argparse
import contextlib
import dataclasses
import sys
from pathlib import Path

import numpy as np

from jgalign.bitext.batches import Prepared, prepare
from jgalign.bitext.config import FAST_ALIGN, Config
from jgalign.bitext.decoding import link, posterior_matrix
from jgalign.bitext.text import Bitext
from jgalign.bitext.training import Trained, train
from jgalign.bitext.vector_prior import with_vectors
from jgalign.cli.console import DONE, ProgressLine, require_plots
from jgalign.io.bitext import read_bitext
from jgalign.io.errors import InputError
from jgalign.io.link_model import read_link_model, write_link_model
from jgalign.io.links import json_lines, link_lines
from jgalign.io.output import staged_files
from jgalign.io.streams import create_text
from jgalign.io.vectors import read_table

PRESETS = {"default": Config(), "fast_align": FAST_ALIGN}
OUTPUTS = ("out", "scores", "lexicon", "save", "draw")


def run(options: argparse.Namespace) -> int:
    """Train or load a model, and write what was asked for."""
    names = [field.name for field in dataclasses.fields(Config)]
    given = {name: getattr(options, name) for name in names if getattr(options, name) is not None}
    for name in (*given, "preset", "vectors"):
        if options.load and name != "threshold" and getattr(options, name) is not None:
            raise InputError(f"--{name.replace('_', '-')}", "belongs to training, and cannot go with --load")
    inputs = [path for path in (options.bitext, options.target, options.load, *(options.vectors or ())) if path]
    wanted = {name: getattr(options, name) for name in OUTPUTS if getattr(options, name)}
    if len({path.resolve() for path in wanted.values()}) < len(wanted):
        raise InputError("links", "two outputs have the same name")
    if options.draw:
        require_plots("--draw")
        if options.draw.suffix.lower() not in (".svg", ".png"):
            raise InputError(options.draw, "must end in .svg or .png")
    with contextlib.ExitStack() as stack:
        paths = {
            name: stack.enter_context(staged_files([path], inputs, overwrite=options.overwrite))
            for name, path in wanted.items()
        }
        with ProgressLine(quiet=options.quiet) as progress:
            text = read_bitext(options.bitext, options.target, options.encoding)
            if not len(text.source.lengths) or not (options.load or text.source.words):
                raise InputError(options.bitext, "holds no pair with words on both sides")
            if options.draw and not text.source.lengths[options.line - 1 : options.line].any():
                raise InputError(options.bitext, "has no pair here to draw", options.line)
            if options.load:
                trained, prepared = read_link_model(options.load).adapt(text)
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
    if len(empty := np.flatnonzero(text.source.lengths == 0)):
        counted = f"{len(empty):,} of {len(links.counts):,} pairs have an empty side and get an empty line"
        print(f"jgalign: {counted}; the first is line {empty[0] + 1}", file=sys.stderr)
    # This comes last, so that a closed pipe loses none of the files.
    if not options.out:
        sys.stdout.writelines(written)
    return DONE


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
    table = read_table(path, options.max_words, options.encoding)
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
            np.savetxt(file, scores, "%.4f", "\t")
    if "lexicon" in paths:
        with create_text(paths["lexicon"]) as file:
            file.writelines(f"{left}\t{right}\t{score:.4f}\n" for left, right, score in trained.lexicon())
