"""`jgalign symmetrise`."""

import argparse
import json
import sys

from jgalign.bitext.symmetrise import symmetrise
from jgalign.cli.console import DONE
from jgalign.io.errors import InputError
from jgalign.io.links import parse_links, read_link_lines


def run(options: argparse.Namespace) -> int:
    """Combine two files of links line by line."""
    paths = options.forward, options.reverse
    forward, reverse = (read_link_lines(path, options.encoding) for path in paths)
    # An editor may add or drop blank lines at the end.
    shared = min(len(forward), len(reverse))
    if any(map(str.strip, [*forward[shared:], *reverse[shared:]])):
        raise InputError(paths[1], f"has {len(reverse):,} lines, but {paths[0]} has {len(forward):,}")
    lines, agreeing = [], {False: 0, True: 0}
    for number, pair in enumerate(zip(forward, reverse, strict=False), 1):
        one, other = (set.union(*parse_links(path, number, line)) for path, line in zip(paths, pair, strict=True))
        ways = {False: other, True: {(j, i) for i, j in other}}
        for way, links in ways.items():
            agreeing[way] += sum(i != j for i, j in one & links)
        kept = symmetrise(one, ways[bool(options.swap)], options.mode)
        lines.append((json.dumps(kept) if options.json else " ".join(f"{i}-{j}" for i, j in kept)) + "\n")
    if options.swap is None and agreeing[True] > agreeing[False] + 2 * sum(agreeing.values()) ** 0.5:
        advice = "pass --swap or, to take it as it is, --no-swap"
        raise InputError(paths[1], f"fits {paths[0]} far better with its sides swapped; {advice}")
    sys.stdout.writelines([*lines, *["[]\n" if options.json else "\n"] * (len(forward) - shared)])
    return DONE
