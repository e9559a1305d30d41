"""Every command as a whole process, on a small and a large input, with an empty cache and a full one, beside a peer.

A job whose peer is not given, or which has none, is set beside the plain programs of `benchmarks.plain`.
"""

import argparse
import gzip
import lzma
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.data import accuracy, add_data_argument, as_rows, load_pair
from benchmarks.process import JGALIGN, measure
from jgalign.io.vectors import Table, read_table, write_table

PLAIN = [sys.executable, "-m", "benchmarks.plain"]
PAIRS = {"small": "help-en-de", "large": "web-en-fr"}
BITEXTS = {"small": "xlwa-en-es", "medium": "hansards-en-fr-10k", "large": "hansards-en-fr-100k"}


def vector_jobs(options, size, folder):
    """Each job's name, its arguments, its peer's name, and the peer's commands."""
    pair = load_pair(options.data, PAIRS[size])
    source, target, train, test, out = (folder / name for name in ("src.vec", "tgt.vec", "train", "test", "out"))
    write_table(source, pair.source)
    write_table(target, pair.target)
    for path, lexicon in ((train, pair.train), (test, pair.test)):
        path.write_text("".join(f"{pair.source.words[i]} {pair.target.words[j]}\n" for i, j in as_rows(lexicon)))
    theirs, aligned = [folder / "a.vec", folder / "b.vec"], [out / "src.vec", out / "tgt.vec"]
    supervised = "NumPy's Procrustes", [[*PLAIN, "procrustes", source, target, train, *theirs]]
    scorer = "NumPy's CSLS", [[*PLAIN, "csls", *aligned, test]]
    if options.vecmap:
        vecmap = [sys.executable, options.vecmap / "map_embeddings.py", "--supervised", train, source, target, *theirs]
        supervised = "supervised VecMap", [vecmap]
    to_folder = source, target, "--out", out, "--overwrite"
    for name, arguments in {
        "align": ["align", *to_folder],
        "align --dictionary": ["align", *to_folder, "--dictionary", train],
        "fit": ["fit", *to_folder, "--dictionary", train],
    }.items():
        yield name, arguments, *supervised
        scores = (accuracy(*(read_table(path).vectors for path in paths), pair.test) for paths in (aligned, theirs))
        print("| | CSLS P@1 {:.1f}, and the peer's {:.1f} |".format(*scores))
    copy = "gensim", [[*PLAIN, "convert", source, theirs[0]]]
    yield "join", ["join", source, target, "--out", folder / "joined", "--overwrite"], *supervised
    yield "evaluate", ["evaluate", *aligned, test], *scorer
    yield "translate", ["translate", *aligned, "--words", folder / "words"], *scorer
    mapped = "--side", "source", "--out", folder / "c.vec", "--overwrite"
    yield "apply", ["apply", out / "mapping.npz", source, *mapped], *copy
    yield "convert", ["convert", source, folder / "c.vec", "--overwrite"], *copy


def vectors(options, folder):
    for size, name in PAIRS.items():
        pair = load_pair(options.data, name)
        (folder / "words").write_text("".join(f"{pair.source.words[row]}\n" for row in pair.test))
        for job, *rest in vector_jobs(options, size, folder):
            yield f"{job}, {name}", *rest


def few_words(options, folder):
    for count in options.words:
        paths = [folder / f"{side}.npz" for side in "ab"]
        for seed, path in enumerate(paths):
            noise = np.random.default_rng(seed).standard_normal((count, 300), np.float32)
            write_table(path, Table(list(map(str, range(count))), noise))
        ours = ["translate", *paths, "5", "77"]
        yield f"translate, 2 of {count:,} words", ours, "`--criterion nn`", [[*JGALIGN, *ours, "--criterion", "nn"]]
        yield (
            "the same by `csls`",
            [*ours, "--criterion", "csls"],
            "`--criterion nn`",
            [[*JGALIGN, *ours, "--criterion", "nn"]],
        )


def links(options, folder):
    def text(name):
        return gzip.decompress((options.data / "bitext" / name / "corpus.txt.gz").read_bytes()).decode()

    def job(name, content):
        path = folder / name
        path.write_text(content)
        both = [[options.fast_align, "-i", path, "-d", "-o", "-v", *way] for way in ([], ["-r"])]
        return f"links, {name}", ["links", path], "fast_align", both if options.fast_align else []

    yield job("xlwa-en-ru", text("xlwa-en-ru"))
    for name in BITEXTS.values():
        yield job(name, text(name))
    more = [line.split(" ||| ") for line in text(BITEXTS["large"]).splitlines()[50_000:50_400]]
    long = " ||| ".join(" ".join(" ".join(side).split()[:2048]) for side in zip(*more, strict=True))
    yield job("10k and a pair of 2,048 tokens", f"{text(BITEXTS['medium'])}{long}\n")


def train(options, folder):
    for name, lines in (("help.en", None), ("novels.en", 150_000)):
        with lzma.open(options.data / f"corpora/{name}.txt.xz") as file:
            (folder / "text").write_bytes(b"".join(file.readlines()[:lines]))
        ours = ["train", folder / "text", "--out", folder / "trained.npz", "--overwrite", "--epochs", 5]
        yield f"train, 5 epochs of {name}", ours, "gensim", [[*PLAIN, "train", folder / "text"]]


def main():
    parts = {part.__name__: part for part in (vectors, few_words, links, train)}
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--vecmap", type=Path, help="the folder with map_embeddings.py")
    parser.add_argument("--fast-align", type=Path, help="the program")
    parser.add_argument("--words", type=int, nargs="+", default=[100_000, 1_000_000], help="for few_words")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    print("| Job | Empty cache | Cache of the jobs above | Own cache | Peer | Its seconds | Times as fast |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in options.parts:
            for job, arguments, peer, commands in parts[part](options, folder):
                ours = [*JGALIGN, *arguments, "--quiet"]
                times = [measure(ours, cache=cache).seconds for cache in (None, folder, folder)]
                theirs = sum(measure(command, errors=subprocess.DEVNULL).seconds for command in commands)
                cells = [f"{peer} | {theirs:.1f} | {theirs / times[0]:.2f}"] if commands else ["| |"]
                print("|", " | ".join([job, *(f"{each:.1f}" for each in times), *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
