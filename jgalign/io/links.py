"""Links as text: `i-j` for a source and a target position from 0, with one line for each pair of sentences."""

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jgalign.bitext.decoding import Links
from jgalign.bitext.text import MAX_TOKENS
from jgalign.evaluation.links import Gold, Link
from jgalign.io.errors import InputError
from jgalign.io.passages import Passage
from jgalign.io.text import every_line
from jgalign.options import LinkFormat

LINK = re.compile(r"([0-9]{1,9})([-?p])([0-9]{1,9})(?::[0-9.]+)?")
NUMBERED = re.compile(r"([0-9]{1,18})(?:\t(.*[-?p].*)|[ \t]*)")
SHARED_TASK = re.compile(r"\s*([0-9]{1,9})\s+([0-9]{1,9})\s+([0-9]{1,9})(?:\s+([SP]))?(?:\s+[0-9.]+)?\s*")
# Lines formatted at a time.
BLOCK_LINES = 20_000

Names = list[tuple[Any, ...]]


def link_names(links: Links, part: Passage, kind: LinkFormat) -> Names:
    """What stands for each link's two ends: words, or the first character and the one past the last."""
    lines, names = np.repeat(np.arange(len(links.counts)), links.counts), list[list[Any]]()
    for index, (side, places) in enumerate(zip(part.text, (links.source, links.target), strict=True)):
        tokens = side.starts()[lines] + places
        if part.offsets and kind == "offsets":
            names.append(list(map(tuple, part.offsets[index][tokens].tolist())))
        else:
            names.append([side.words[token] for token in side.tokens[tokens].tolist()])
    return list(zip(*names, strict=True))


def link_lines(links: Links, names: Names | None = None, *, probabilities: bool = False) -> Iterator[str]:
    """The text, many lines at a time. With `probabilities`, a link reads `i-j:0.987`."""
    edges = np.concatenate([[0], np.cumsum(links.counts)])
    for first in range(0, len(links.counts), BLOCK_LINES):
        ends = edges[first : first + BLOCK_LINES + 1]
        block, offsets = slice(ends[0], ends[-1]), (ends - ends[0]).tolist()
        if names is None:
            codes = (links.source[block].astype(int) * MAX_TOKENS + links.target[block]).tolist()
            known = {code: f"{code // MAX_TOKENS}-{code % MAX_TOKENS}" for code in set(codes)}
            fields = list(map(known.__getitem__, codes))
        else:
            fields = [f"{a}<sep>{b}" if isinstance(a, str) else "{},{}-{},{}".format(*a, *b) for a, b in names[block]]
        if probabilities:
            fields = list(map("{}:{:.3f}".format, fields, links.probability[block].tolist()))
        yield "".join(" ".join(fields[start:end]) + "\n" for start, end in itertools.pairwise(offsets))


def json_lines(links: Links, names: Names | None = None) -> Iterator[str]:
    """For each pair of sentences, a line with a list of [source, target, probability]."""
    ends = itertools.chain.from_iterable(links.sentences()) if names is None else names
    rows = ([*pair, round(float(chance), 3)] for pair, chance in zip(ends, links.probability, strict=True))
    for count in links.counts.tolist():
        yield json.dumps(list(itertools.islice(rows, count))) + "\n"


def parse_links(path: Path, number: int, line: str) -> Gold:
    """A line's sure links, `i-j`, and its possible ones, `i?j` or `ipj`."""
    sure: set[Link] = set()
    possible: set[Link] = set()
    for field in line.split():
        if not (found := LINK.fullmatch(field)):
            raise InputError(path, f"expected links such as 0-1 or 2?3, but found {field[:40]!r}", number)
        (sure if found[2] == "-" else possible).add((int(found[1]), int(found[3])))
    return sure, possible


def read_link_lines(path: Path, encoding: str = "utf-8") -> list[str]:
    """The lines of a file of links, without the running numbers that SimAlign puts before them."""
    lines = list(every_line(path, encoding))
    numbered = [NUMBERED.fullmatch(line) for line in lines]
    if not any(found and found[2] for found in numbered):
        return lines
    first = next(int(found[1]) - place for place, found in enumerate(numbered) if found)
    for place, (line, found) in enumerate(zip(lines, numbered, strict=True)):
        if line.strip() and not (found and int(found[1]) == first + place):
            raise InputError(path, f"should have the number {first + place}; give every sentence its line", place + 1)
    return [found[2] or "" if found else "" for found in numbered]


def read_gold(path: Path, encoding: str = "utf-8") -> tuple[dict[int, Gold], bool]:
    """Each judged sentence's links by its line from 0, and whether the format says where positions count from.

    The shared tasks' format has a link a line: the sentence, the two positions from 1, and S or P.
    """
    lines = read_link_lines(path, encoding)
    if not SHARED_TASK.fullmatch(next(filter(str.strip, lines), "")):
        return {place: parse_links(path, place + 1, line) for place, line in enumerate(lines)}, False
    gold: dict[int, Gold] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        if not (found := SHARED_TASK.fullmatch(line)) or not int(found[1]):
            cause = f"expected a sentence from 1, two positions and S or P, but found {line[:40]!r}"
            raise InputError(path, cause, number)
        sentence, source, target = (int(field) - 1 for field in found.groups()[:3])
        links = gold.setdefault(sentence, (set(), set()))
        # Position 0 is the null word.
        if min(source, target) >= 0:
            links[found[4] == "P"].add((source, target))
    return gold, True
