"""Links as text: `i-j` for a source and a target position from 0, with one line for each pair of sentences."""

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jgalign.bitext.decoding import Links
from jgalign.bitext.text import MAX_TOKENS
from jgalign.evaluation.links import Link
from jgalign.io.errors import InputError
from jgalign.io.text import every_line

LINK = re.compile(r"([0-9]{1,9})([-?p])([0-9]{1,9})(?::[0-9.]+)?")
# Lines formatted at a time.
BLOCK_LINES = 20_000


def link_lines(links: Links, *, probabilities: bool = False) -> Iterator[str]:
    """The text, many lines at a time. With `probabilities`, a link reads `i-j:0.987`."""
    edges = np.concatenate([[0], np.cumsum(links.counts)])
    for first in range(0, len(links.counts), BLOCK_LINES):
        ends = edges[first : first + BLOCK_LINES + 1]
        block, offsets = slice(ends[0], ends[-1]), (ends - ends[0]).tolist()
        codes = (links.source[block].astype(int) * MAX_TOKENS + links.target[block]).tolist()
        names = {code: f"{code // MAX_TOKENS}-{code % MAX_TOKENS}" for code in set(codes)}
        fields = list(map(names.__getitem__, codes))
        if probabilities:
            fields = list(map("{}:{:.3f}".format, fields, links.probability[block].tolist()))
        yield "".join(" ".join(fields[start:end]) + "\n" for start, end in itertools.pairwise(offsets))


def json_lines(links: Links) -> Iterator[str]:
    """For each pair of sentences, a line with a list of [source, target, probability]."""
    chances = iter(links.probability)
    for sentence in links.sentences():
        yield json.dumps([[i, j, round(float(next(chances)), 3)] for i, j in sentence]) + "\n"


def read_links(path: Path, encoding: str = "utf-8") -> Iterator[tuple[set[Link], set[Link]]]:
    """Each line's sure links, `i-j`, and its possible ones, `i?j` or `ipj`."""
    for number, line in enumerate(every_line(path, encoding), 1):
        sure: set[Link] = set()
        possible: set[Link] = set()
        for field in line.split():
            if not (found := LINK.fullmatch(field)):
                raise InputError(path, f"expected links such as 0-1 or 2?3, but found {field[:40]!r}", number)
            (sure if found[2] == "-" else possible).add((int(found[1]), int(found[3])))
        yield sure, possible
