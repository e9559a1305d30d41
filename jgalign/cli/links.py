"""Align the words of parallel text, and print i-j links line for line."""

import argparse
import contextlib
import dataclasses
import sys
from pathlib import Path

import numpy as np

from jgalign.bitext.batches import Prepared, prepare
from jgalign.bitext.config import FAST_ALIGN, Config
from jgalign.bitext.decoding import MODES, link
from jgalign.bitext.text import Bitext
from jgalign.bitext.training import Trained, train
from jgalign.bitext.vector_prior import with_vectors
from jgalign.cli.common import DONE, ProgressLine, integer, number, share
from jgalign.io.bitext import read_bitext
from jgalign.io.errors import InputError
from jgalign.io.link_model import read_link_model, write_link_model
from jgalign.io.links import link_lines
from jgalign.io.output import staged_file
from jgalign.io.text import open_text_for_writing
from jgalign.io.vectors import read_table

PRESETS = {"default": Config(), "fast_align": FAST_ALIGN}
OUTPUTS = ("out", "scores", "lexicon", "save")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add = parser.add_argument
    add("bitext", type=Path, metavar="BITEXT", help="tokenised text with `source ||| target` on each line")
    add("target", type=Path, nargs="?", metavar="TARGET", help="the target side, if BITEXT holds only the source")
    add("--out", type=Path, metavar="FILE", help="write the links here (default: standard output)")
    add("--mode", choices=MODES, default="posterior", help="how the two directions combine (default: posterior)")
    add("--threshold", type=share, metavar="P", help="the least posterior of a link; higher is more precise")
    add("--probabilities", action="store_true", help="write links as i-j:probability")
    add("--scores", type=Path, metavar="FILE", help="write three scores for each pair, to filter a corpus by")
    add("--lexicon", type=Path, metavar="FILE", help="write the likely translations, as a dictionary")
    add("--save", type=Path, metavar="FILE.npz", help="write the model")
    add("--load", type=Path, metavar="FILE.npz", help="align with a saved model, and do not train")
    add("--overwrite", action="store_true", help="replace files that exist")
    add("--quiet", action="store_true", help="show no progress")
    add = parser.add_argument_group("training").add_argument
    add("--preset", choices=PRESETS, help="what the options below default to")
    add("--vectors", type=Path, nargs=2, metavar=("SRC", "TGT"), help="aligned vectors, as a prior on translations")
    add("--model", choices=("ibm1", "ibm2", "diagonal", "hmm"), help="the model of positions")
    add("--joint", action=argparse.BooleanOptionalAction, help="train the two directions to agree")
    add("--sparse", action=argparse.BooleanOptionalAction, help="use a sparse prior on translations")
    add("--learn-positions", action=argparse.BooleanOptionalAction, help="update distances, tension or jumps")
    add("--first-rounds", type=integer(0, 1000), metavar="N", help="rounds of IBM 1")
    add("--rounds", type=integer(1, 1000), metavar="N", help="rounds of the model")
    add("--null-rate", type=share, metavar="P", help="the chance that a word has no partner")
    add("--concentration", type=number, metavar="X", help="of the sparse prior")
    add("--prefix", type=integer(1), metavar="N", help="words that share this many first letters back each other up")
    add("--backoff", type=number, metavar="X", help="the weight of that; 0 for none")
    add("--spelling", type=number, metavar="X", help="the weight of like spellings; 0 for none")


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
    with contextlib.ExitStack() as stack:
        paths = {
            name: stack.enter_context(staged_file(path, inputs, overwrite=options.overwrite))
            for name, path in wanted.items()
        }
        with ProgressLine(quiet=options.quiet) as progress:
            text = read_bitext(options.bitext, options.target)
            if not len(text.source.lengths) or not (options.load or text.source.words):
                raise InputError(options.bitext, "holds no pair with words on both sides")
            if options.load:
                trained, prepared = read_link_model(options.load).adapt(text)
                trained = trained._replace(config=dataclasses.replace(trained.config, **given))
            else:
                config = dataclasses.replace(PRESETS[options.preset or "default"], **given)
                trained, prepared = _train(text, config, options, progress)
            links = link(trained, prepared, options.mode, progress)
        _write_extras(paths, trained, links.scores)
        if options.out:
            with open_text_for_writing(paths["out"]) as file:
                file.writelines(link_lines(links, probabilities=options.probabilities))
    if len(empty := np.flatnonzero(text.source.lengths == 0)):
        counted = f"{len(empty):,} of {len(links.counts):,} pairs have an empty side and get an empty line"
        print(f"jgalign: {counted}; the first is line {empty[0] + 1}", file=sys.stderr)
    # This comes last, so that a closed pipe loses none of the files.
    if not options.out:
        sys.stdout.writelines(link_lines(links, probabilities=options.probabilities))
    return DONE


def _train(
    text: Bitext, config: Config, options: argparse.Namespace, progress: ProgressLine
) -> tuple[Trained, Prepared]:
    vectors = [_vectors(path, side.words) for path, side in zip(options.vectors or (), text, strict=False)]
    if vectors and vectors[0].shape[1] != vectors[1].shape[1]:
        raise InputError(options.vectors[1], f"has another dimension than {options.vectors[0]}; give aligned vectors")
    progress("pairing words")
    prepared = prepare(text, config)
    if vectors:
        prepared = prepared._replace(table=with_vectors(prepared.table, *vectors))
    return train(prepared, config, progress), prepared


def _vectors(path: Path, words: list[str]) -> np.ndarray:
    table = read_table(path)
    vectors = table.lookup(words)
    if not vectors.any():
        raise InputError(path, f"has a vector for none of its side's {len(words):,} words")
    return vectors


def _write_extras(paths: dict[str, Path], trained: Trained, scores: np.ndarray) -> None:
    if "save" in paths:
        write_link_model(paths["save"], trained)
    if "scores" in paths:
        with open_text_for_writing(paths["scores"]) as file:
            np.savetxt(file, scores, "%.4f", "\t")
    if "lexicon" in paths:
        with open_text_for_writing(paths["lexicon"]) as file:
            file.writelines(f"{left}\t{right}\t{score:.4f}\n" for left, right, score in trained.lexicon())
