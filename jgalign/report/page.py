"""One self-contained HTML page on an alignment."""

import base64
from importlib import resources
from typing import Any

import jax
import jinja2
import numpy as np
from matplotlib.figure import Figure

from jgalign.alignment.rules import Rule
from jgalign.alignment.state import Curves
from jgalign.embedding import Embedding
from jgalign.evaluation.translation import listed_ranks, precision_by_confidence
from jgalign.io.vectors import Table
from jgalign.mapping import Mapping
from jgalign.report import plots
from jgalign.retrieval.answers import padded_answers
from jgalign.retrieval.ranking import rank_translations

# The page looks at the head of each file, so that it takes seconds whatever their size.
HEAD_WORDS = 20_000
DRAWN_WORDS = 600
SAMPLE_WORDS = 20
EVIDENCE = {
    "agreement": "How well the two sides correspond, on words that the fit left out.",
    "rivalry": "What the best wrong map reaches, as a share of that.",
    "contrast": "Where the agreement lies between that of the best wrong map, 0, and that of a space with itself, 1.",
    "significance": "By how many standard errors the agreement passes that of the best wrong map.",
    "ranks": "The correlation of partners' frequency ranks, beyond what their neighbours explain.",
    "held_out": "The share of the known pairs that self-learning translates untold; 0 without any.",
    "kept": "The share of self-learning's sure translations that the map has too.",
    "source_share": "The share of the source that the map accounts for.",
    "target_share": "The same for the target.",
    "starts": "Starts made. The verdict does not look at them.",
}


def page(
    report: dict[str, Any],
    curves: Curves,
    mapping: Mapping,
    tables: tuple[Table, Table],
    gold: dict[int, list[int]],
) -> str:
    """The page for the contents of `report.json`. `gold` gives source rows their right target rows."""
    heads = [Embedding(*jax.device_put(table.arrays(slice(HEAD_WORDS)))) for table in tables]
    words = tables[0].words[:HEAD_WORDS], tables[1].words[:HEAD_WORDS]
    ranked = rank_translations(mapping.map_source(heads[0]), mapping.map_target(heads[1]), k=3, words=words)
    indices, confidence, count = np.asarray(ranked.indices), np.asarray(ranked.confidence)[:, 0], len(words[0])
    rows = np.unique(np.geomspace(min(30, count // 10 + 1), count, SAMPLE_WORDS).astype(int) - 1)
    found = indices[rows]
    # The samples come first, so that they are the ones labelled.
    drawn = [
        list(dict.fromkeys([*first[::2].tolist(), *range(min(DRAWN_WORDS, len(head.mean)))]))
        for first, head in zip((rows, np.maximum(found[:, 0], 0)), heads, strict=True)
    ]
    before = [head.take(np.array(part)) for head, part in zip(heads, drawn, strict=True)]  # type: ignore[arg-type]
    after = [side.apply(part, exact=True) for side, part in zip(mapping, before, strict=True)]
    names = [[table.words[row] for row in part] for table, part in zip(tables, drawn, strict=True)]
    samples = [
        (
            row + 1,
            plots.printable(words[0][row]),
            f"{confidence[row]:.2f}",
            *(plots.printable(words[1][column]) if column >= 0 else "" for column in best),
        )
        for row, best in zip(rows, found, strict=True)
    ]
    template = resources.files("jgalign.report").joinpath("page.html").read_text("utf-8")
    content: str = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        report=report,
        clouds=_image(plots.clouds(before, after, names)),
        rule=Rule[report["rule"].upper()].entry.condition,
        evidence=[(name, report["evidence"][name], text) for name, text in EVIDENCE.items()],
        convergence=curves.made.any() and _convergence(curves),
        accuracy=gold and _accuracy(indices, confidence, len(words[1]), gold),
        samples=samples,
    )
    return content + "\n"


def _convergence(curves: Curves) -> str:
    made, contrasts, distances = map(np.asarray, curves)
    return _image(plots.convergence(distances[made], contrasts[made], int(contrasts[made].argmax())))


def _accuracy(indices: np.ndarray, confidence: np.ndarray, targets: int, gold: dict[int, list[int]]) -> dict[str, Any]:
    within = {
        row: [answer for answer in answers if answer < targets] for row, answers in gold.items() if row < len(indices)
    }
    within = {row: answers for row, answers in within.items() if answers}
    facts: dict[str, Any] = {"within": len(within), "words": len(gold), "rows": HEAD_WORDS}
    if within:
        rows = np.array(list(within))
        right = listed_ranks(indices[rows], padded_answers(within.values())) == 1
        facts |= {"right": right.mean(), "curve": _image(plots.accuracy_by_rank(rows, right))}
        facts["confidence"] = [
            ["" if value is None else f"{value:.3g}" for value in row.values()]
            for row in precision_by_confidence(confidence[rows], right)
        ]
    return facts


def _image(figure: Figure) -> str:
    return base64.b64encode(plots.rendered(figure, "svg")).decode()
