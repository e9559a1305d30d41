"""`jgalign links`: accuracy, scale, parity with fast_align, and the two bridges to embeddings."""

import argparse
import gzip
import itertools
import subprocess
import tempfile
from pathlib import Path

from benchmarks.data import accuracy, add_data_argument, load_pair
from benchmarks.process import JGALIGN, measure
from jgalign.evaluation.links import link_scores
from jgalign.io.links import read_gold
from jgalign.io.vectors import read_table

SETS = ("hansards-en-fr-100k", "hansards-en-fr-10k", "xlwa-en-es", "xlwa-en-ru")


def read_links(path):
    return read_gold(path)[0].values()


def corpus(options, name, lines=None, copies=1):
    with gzip.open(options.data / "bitext" / name / "corpus.txt.gz") as file:
        (options.folder / "corpus").write_bytes(b"".join(itertools.islice(file, lines)) * copies)
    return options.folder / "corpus"


def linked(options, command, name="links"):
    with open(options.folder / name, "wb") as file:
        return measure(command, file), options.folder / name


def ours(options, text, *arguments):
    return linked(options, [*JGALIGN, "links", text, "--quiet", *arguments])


def score(options, name, links):
    gold = list(read_links(options.data / "bitext" / name / "gold.txt"))
    scores = link_scores((sure for sure, _ in itertools.islice(read_links(links), len(gold))), gold)
    return ", ".join(f"{field} {100 * value:.1f}" for field, value in scores._asdict().items())


def quality(options):
    for name in SETS:
        cost, links = ours(options, corpus(options, name))
        print(f"{name}: {score(options, name, links)}; {cost}", flush=True)


def scale(options):
    costs = [ours(options, corpus(options, SETS[0], copies=copies))[0] for copies in (1, 10)]
    print(f"{SETS[0]}: {costs[0]}; ten copies: {costs[1]}", flush=True)


def parity(options):
    text = corpus(options, SETS[1])
    peer = {
        mode: linked(options, [options.peer / "fast_align", "-i", text, "-d", "-v", *way], mode)[1]
        for mode, way in (("forward", []), ("reverse", ["-r"]))
    }
    tools = [options.peer / "atools", "-i", peer["forward"], "-j", peer["reverse"], "-c", "grow-diag-final-and"]
    peer["grow-diag-final-and"] = linked(options, tools, "both")[1]
    for mode, theirs in peer.items():
        links = ours(options, text, "--preset", "fast_align", "--no-learn-positions", "--mode", mode)[1]
        scores = link_scores((sure for sure, _ in read_links(links)), read_links(theirs))
        print(f"{mode}: {scores.recall:.2%} of fast_align's links, {scores.precision:.2%} of ours", flush=True)


def align(options, name, *arguments):
    """The folder of a benchmark pair's aligned vectors, if they aligned."""
    sides = [options.data / f"vectors/novels.{language}.npz" for language in name.split("-")[1:]]
    command = [*JGALIGN, "align", *sides, "--out", options.folder / name, "--overwrite", "--quiet", *arguments]
    return subprocess.run(command).returncode == 0 and [options.folder / name / side for side in ("src.vec", "tgt.vec")]


def bridges(options):
    lexicon = options.folder / "lexicon"
    ours(options, corpus(options, "xlwa-en-ru"), "--lexicon", lexicon)
    russian = align(options, "novels-en-ru", "--dictionary", lexicon)
    precision = russian and accuracy(
        *(read_table(side).vectors for side in russian), load_pair(options.data, "novels-en-ru").test
    )
    print(f"novels-en-ru, seeded by the lexicon of xlwa-en-ru: CSLS P@1 {precision:.1f}", flush=True)
    spanish = align(options, "novels-en-es")
    for name, lines, vectors in (("xlwa-en-es", 245, spanish), ("xlwa-en-es", None, spanish)):
        for arguments in ([], ["--vectors", *vectors]):
            links = ours(options, corpus(options, name, lines), *arguments)[1]
            print(f"{name}, {lines or 'all'} pairs {arguments[:1]}: {score(options, name, links)}", flush=True)


def run_parts(options, parts):
    with tempfile.TemporaryDirectory() as folder:
        options.folder = Path(folder)
        for name in options.parts:
            parts[name](options)


def main():
    parts = {part.__name__: part for part in (quality, scale, parity, bridges)}
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--peer", type=Path, help="the folder with the programs fast_align and atools")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    if not options.peer and "parity" in options.parts:
        parser.error("parity needs --peer")
    run_parts(options, parts)


if __name__ == "__main__":
    main()
