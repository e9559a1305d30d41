"""How `jgalign links` reads its text: whole, in parts, or as it arrives."""

import argparse
import collections
from collections.abc import Callable, Iterator, Sequence

from jgalign.bitext.text import MAX_TOKENS
from jgalign.io.bitext import arriving_pairs, read_pairs
from jgalign.io.errors import InputError
from jgalign.io.output import is_stream
from jgalign.io.passages import Passage, parts, passage
from jgalign.io.segmentation import check_segmented


def is_live(options: argparse.Namespace) -> bool:
    """Whether each line is to be answered as it arrives."""
    return bool(options.load) and is_stream(options.bitext) and not options.target and not options.out


def whole(options: argparse.Namespace) -> Passage:
    """All of a text to train on."""
    found = _passage(options, _pairs(options), 1)
    if not found.text.source.words:
        limit = f", and at most {MAX_TOKENS:,} tokens on each; give a sentence a line" * bool(found.too_long)
        raise InputError(options.bitext, f"holds no pair with words on both sides{limit}")
    return found


def in_parts(options: argparse.Namespace, faulty: Callable[[InputError], None]) -> Iterator[Passage]:
    """A text for a saved model. In a live one, a `faulty` line stands for an empty pair."""
    if is_live(options):
        check = not (options.tokenised or options.raw)
        blocks = arriving_pairs(options.bitext, options.encoding, _columns(options), faulty, check=check)
    else:
        # A fault anywhere in a file is found before the work starts.
        files = [path for path in (options.bitext, options.target) if path]
        if not any(map(is_stream, files)):
            collections.deque(_pairs(options), 0)
        blocks = parts(_pairs(options))
    first = 1
    for block in blocks:
        yield _passage(options, block, first)
        first += len(block)
    if first == 1 and not is_live(options):
        raise InputError(options.bitext, "holds no pair with words on both sides")


def _columns(options: argparse.Namespace) -> tuple[int, int] | None:
    if options.columns and (options.target or options.columns[0] == options.columns[1]):
        raise InputError("--columns", "names two different columns of one file")
    return (options.columns[0] - 1, options.columns[1] - 1) if options.columns else None


def _pairs(options: argparse.Namespace) -> Iterator[Sequence[str]]:
    return read_pairs(options.bitext, options.target, options.encoding, _columns(options))


def _passage(options: argparse.Namespace, pairs: Iterator[Sequence[str]] | list[Sequence[str]], first: int) -> Passage:
    paths = options.bitext, options.target or options.bitext
    found = passage(pairs, paths, first, raw=options.raw)
    if first == 1 and not (options.tokenised or options.raw or is_live(options)):
        for path, side in zip(paths, found.text, strict=True):
            check_segmented(path, zip(side.words, side.counts().tolist(), strict=True))
    return found
