"""Figures, by matplotlib. A word in one is never read as markup."""

import io
import warnings
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

from jgalign.embedding import Embedding

COLOURS = "#0072b2", "#d55e00"
LABELLED_WORDS = 10
# A label is left out if it would come within this share of the cloud's width, and of its height, of another.
LABEL_SPACING = np.array([0.2, 0.04])
ELLIPSES = 40
# Ellipses are scaled alike, so that the median one is this share of the cloud's width.
ELLIPSE_SHARE = 0.06
MAX_LABEL = 30
MAX_LEGEND = 16


def printable(word: str) -> str:
    r"""A word with its control characters spelled out, cut to a length that fits.

    >>> print(printable("a\x00b"))
    a\x00b
    """
    shown = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in word[:MAX_LABEL])
    return shown + "…" * (len(word) > MAX_LABEL)


def rendered(figure: Figure, kind: str) -> bytes:
    """A figure as "svg" or "png". The words of an SVG stay text, so that the viewer's fonts show any script."""
    buffer = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "jgalign"}), warnings.catch_warnings():
        if kind == "svg":
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure.savefig(buffer, format=kind, dpi=150, metadata={"Date": None} if kind == "svg" else None)
    return buffer.getvalue()


def convergence(curves: np.ndarray, contrasts: np.ndarray, best: int) -> Figure:
    """Each start's self-learning. A curve is zero after its last round."""
    figure = Figure((9, 3.4), layout="constrained")
    axes = figure.subplots()
    for start, curve in enumerate(curves):
        values = np.trim_zeros(curve, "b")
        label = f"start {start + 1}: contrast {contrasts[start]:.2f}" + (", highest" if start == best else "")
        axes.plot(np.arange(len(values)) + 1, values, ".-", linewidth=2.5 if start == best else 1, label=label)
    axes.set(xlabel="round of self-learning", ylabel="squared distance to nearest neighbour")
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    figure.legend(handles=axes.get_lines()[:MAX_LEGEND], loc="outside right upper", fontsize=8, frameon=False)
    return figure


def clouds(before: Sequence[Embedding], after: Sequence[Embedding], words: Sequence[Sequence[str]]) -> Figure:
    """Both sides in the source's two leading principal components, as given and as mapped."""
    figure = Figure((9, 4.4), layout="constrained")
    for axes, title, sides in zip(figure.subplots(1, 2), ("Before", "After"), (before, after), strict=True):
        means = [np.asarray(side.mean, float) for side in sides]
        size = max(2, *(mean.shape[1] for mean in means))
        centred = np.pad(means[0] - means[0].mean(0), ((0, 0), (0, size - means[0].shape[1])))
        plane = np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]
        labelled: list[np.ndarray] = []
        for side, mean, names, colour, label in zip(sides, means, words, COLOURS, ("source", "target"), strict=True):
            points = mean @ plane[: mean.shape[1]]
            axes.scatter(*points.T, s=5, color=colour, alpha=0.35, linewidths=0, label=label)
            if side.gaussian:
                roots = plane[: mean.shape[1]].T @ np.asarray(side.take(slice(ELLIPSES)).root(), float)
                _ellipses(axes, points, roots @ roots.mT, colour)
            spacing = LABEL_SPACING * np.ptp(means[0] @ plane[: means[0].shape[1]], axis=0).max()
            for name, point in zip(names[:LABELLED_WORDS], points, strict=False):
                if all(np.any(np.abs(point - other) > spacing) for other in labelled):
                    labelled.append(point)
                    axes.annotate(printable(name), point, color=colour, parse_math=False, usetex=False, in_layout=False)
        axes.set(title=title, xticks=[], yticks=[])
        axes.set_aspect("equal", "datalim")
    axes.legend(markerscale=3, frameon=False)
    return figure


def accuracy_by_rank(rows: np.ndarray, right: np.ndarray) -> Figure:
    """P@1 in up to eight equal groups of test words, by their row in the source file."""
    figure = Figure((9, 2.8), layout="constrained")
    axes, groups = figure.subplots(), np.array_split(np.argsort(rows), min(8, len(rows)))
    labels = [f"{rows[group[0]] + 1}–{rows[group[-1]] + 1}" for group in groups]
    axes.bar_label(axes.bar(labels, [100 * right[group].mean() for group in groups], color=COLOURS[0]), fmt="%.0f")
    axes.set(xlabel="row in the source file", ylabel="P@1 in %", ylim=(0, 110))
    return figure


def posterior_matrix(matrix: np.ndarray, source: Sequence[str], target: Sequence[str]) -> Figure:
    """A pair of sentences, with a row for each source word."""
    cell = min(0.28, 30 / max(matrix.shape))
    figure = Figure((3 + cell * len(target), 2 + cell * len(source)), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(
        axes.imshow(matrix, cmap="Blues", vmin=0, vmax=1, interpolation="none"), label="posterior", shrink=0.7
    )
    axes.set_xticks(range(len(target)), list(map(printable, target)), rotation=90, parse_math=False, usetex=False)
    axes.set_yticks(range(len(source)), list(map(printable, source)), parse_math=False, usetex=False)
    return figure


def _ellipses(axes: Axes, points: np.ndarray, covariances: np.ndarray, colour: str) -> None:
    squares, directions = np.linalg.eigh(covariances)
    widths = np.sqrt(np.maximum(squares, 1e-30))
    widths *= ELLIPSE_SHARE * np.ptp(points) / np.median(widths[:, 1])
    for point, (short, long), direction in zip(points, widths, directions[:, :, 1], strict=False):
        angle = np.degrees(np.arctan2(direction[1], direction[0]))
        axes.add_patch(Ellipse(point, long, short, angle=angle, fill=False, color=colour, linewidth=0.6))
