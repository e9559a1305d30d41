"""`evaluate --gold`: links scored against gold ones, after a check that both files number and order them alike."""

import argparse
from collections.abc import Iterable
from typing import Any

from jgalign.cli.console import warn
from jgalign.evaluation.links import Gold, Link, link_scores
from jgalign.io.errors import InputError
from jgalign.io.links import parse_links, read_gold, read_link_lines


def scores(options: argparse.Namespace) -> dict[str, Any]:
    """AER, precision and recall in per cent, and how many lines were and were not scored."""
    path = options.files[0]
    lines = read_link_lines(path, options.encoding)
    gold, settled = read_gold(options.gold, options.encoding)
    # Blank lines at the end of a file are not sentences that were judged to have no links.
    while gold and not settled and not any(gold[len(gold) - 1]):
        gold.popitem()
    if not any(sure for sure, _ in gold.values()):
        raise InputError(options.gold, "holds no sure links")
    if (left := len(lines) - options.skip) <= max(gold):
        raise InputError(path, f"has lines for only {max(left, 0)} of the {max(gold) + 1} in {options.gold}")

    def after(skip: int) -> list[set[Link]]:
        found = (parse_links(path, skip + place + 1, lines[skip + place]) for place in gold)
        return [_moved(sure | possible, bool(options.links_from_one)) for sure, possible in found]

    found, judged = after(options.skip), list(gold.values())
    judged = _in_our_convention(options, found, judged, settled=settled)
    result, last = link_scores(found, judged), len(lines) - max(gold) - 1
    if last > options.skip and 1 - link_scores(after(last), judged).aer > 1.5 * (1 - result.aer):
        warn(f"{options.gold} fits the last lines of {path} much better; to score those, pass --skip {last}")
    shares = {name: round(100 * share, 4) for name, share in result._asdict().items()}
    return {"sentences": len(gold), "unscored": len(lines) - len(gold), **shares}


def _in_our_convention(
    options: argparse.Namespace, found: list[set[Link]], gold: list[Gold], *, settled: bool
) -> list[Gold]:
    """The gold links, counted from 0 and with the source first, converted as the options say.

    If the files plainly need a conversion and no option speaks of it, that is an error. `settled` means that the gold
    file's format fixes where it counts from.
    """
    from_one = bool(options.gold_from_one) and not settled
    gold = [(_moved(sure, from_one), _moved(possible, from_one)) for sure, possible in gold]
    sides = {"gold": (options.gold, [sure | possible for sure, possible in gold]), "links": (options.files[0], found)}
    lowest = {
        name: min((min(link) for each in links for link in each), default=0) for name, (_, links) in sides.items()
    }
    for name, (path, _) in sides.items():
        if lowest[name] < 0:
            raise InputError(path, f"has a position 0, so it does not count from 1; leave out --{name}-from-one")
        unsaid = getattr(options, f"{name}_from_one") is None and not (settled and name == "gold")
        if unsaid and lowest[name] > 0 and 0 in lowest.values() and any(found):
            advice = f"pass --{name}-from-one or, if it does count from 0, --no-{name}-from-one"
            raise InputError(path, f"has no position 0, so it seems to count from 1; {advice}")
    swapped = [({(j, i) for i, j in sure}, {(j, i) for i, j in possible}) for sure, possible in gold]
    if options.reverse is None:
        straight, crossed = (
            sum(
                i != j
                for links, (sure, possible) in zip(found, each, strict=True)
                for i, j in links & (sure | possible)
            )
            for each in (gold, swapped)
        )
        if crossed > straight + 2 * (crossed + straight) ** 0.5:
            advice = "pass --reverse or, to score it as it is, --no-reverse"
            raise InputError(options.gold, f"fits the links far better with its sides swapped; {advice}")
    return swapped if options.reverse else gold


def _moved(links: Iterable[Link], from_one: bool) -> set[Link]:
    return {(i - from_one, j - from_one) for i, j in links}
