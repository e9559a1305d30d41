"""What `jgalign fit` reports about moving an index by its map."""

from typing import Any

from jgalign.alignment.migration import NEIGHBOURS, pairs_needed
from jgalign.alignment.spelling import has_words
from jgalign.alignment.supervised import Fitted
from jgalign.io.vectors import Table
from jgalign.ops.neighbours import by_distance

HEADLINES = {
    "worse": "worse than not migrating",
    "unclear": "not shown to be better than not migrating",
    "better": "better than not migrating",
}


def may_move_an_index(tables: tuple[Table, Table], *, by_dictionary: bool) -> bool:
    """Whether the pairs may be items under two encoders, and not translations or points in a few dimensions."""
    source, target = tables
    translations = by_dictionary and has_words((source.words, target.words))
    return not translations and not by_distance(min(source.vectors.shape[1], target.vectors.shape[1]))


def add_overlap(report: dict[str, Any], fitted: Fitted) -> None:
    """Add the overlap of neighbours to the report of a fit to pairs. Its message then begins with that comparison."""
    overlap, needed, sentences = fitted.held_out.overlap(), pairs_needed(fitted.mapping), []
    if overlap:
        queries, index, unmapped = (round(100 * share, 1) for share in overlap[:3])
        shares = {"mapped_queries": queries, "mapped_index": index, "unmapped": unmapped}
        report["overlap"] = {**shares, "verdict": overlap.verdict}
        sentences.append(
            f"Of a held-out row's {NEIGHBOURS} nearest neighbours in the target, mapped queries find {queries}%, "
            f"a mapped index {index}%, and the source without a map {unmapped}%."
        )
    if fitted.held_out.pairs < needed:
        sentences.append(f"Few pairs overstate a map; give at least {needed:,} before you move an index by it.")
    verdict, _, found = report["message"].partition(": ")
    sentences.append(found[0].upper() + found[1:])
    headline = HEADLINES[overlap.verdict if overlap else "unclear"]
    report["message"] = f"{verdict} ({headline}). {' '.join(sentences)}"
