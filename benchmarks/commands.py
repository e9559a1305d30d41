"""Every command as a whole process, on a small and a large input, with an empty cache and a full one, beside a peer.

A job whose peer is not given, or which has none, is set beside the plain programs of `benchmarks.plain`, or else beside
the time to import JAX.
"""

import argparse
import functools
import gzip
import lzma
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.data import accuracy, add_data_argument, as_rows, load_pair
from benchmarks.process import JGALIGN, measure
from benchmarks.samples import load_case
from jgalign.io.vectors import Table, read_table, write_table

PLAIN = [sys.executable, "-m", "benchmarks.plain"]
IMPORT = "importing JAX", [[sys.executable, "-c", "import jax"]]
PAIRS = {"small": "help-en-de", "large": "web-en-fr"}
CLASSES = 10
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
    unsupervised = IMPORT
    if options.vecmap:
        vecmap = [sys.executable, options.vecmap / "map_embeddings.py", source, target]
        supervised = "supervised VecMap", [[*vecmap, *theirs, "--supervised", train]]
        unsupervised = "unsupervised VecMap", [[*vecmap, *theirs, "--unsupervised", "--vocabulary_cutoff", 4000]]
    to_folder = source, target, "--out", out, "--overwrite"
    for name, (arguments, peer) in {
        "align": (["align", *to_folder], unsupervised),
        "fit": (["fit", *to_folder, "--dictionary", train], supervised),
        "align --dictionary": (["align", *to_folder, "--dictionary", train], supervised),
    }.items():
        yield name, arguments, *peer
        results = [aligned] if peer is IMPORT else [aligned, theirs]
        scores = (accuracy(*(read_table(path).vectors for path in paths), pair.test) for paths in results)
        print("| | CSLS P@1", " and the peer's ".join(f"{score:.1f}" for score in scores), "|")
    copy = "gensim", [[*PLAIN, "convert", source, theirs[0]]]
    yield "join", ["join", source, target, "--out", folder / "joined", "--overwrite"], *unsupervised
    yield "evaluate", ["evaluate", *aligned, test], *scorer
    yield "translate", ["translate", *aligned, "--words", folder / "words"], *scorer
    yield "neighbours", ["neighbours", aligned[0], "--words", folder / "words"], *scorer
    mapped = "--side", "source", "--out", folder / "c.vec", "--overwrite"
    yield "apply", ["apply", out / "mapping.npz", source, *mapped], *copy
    yield "convert", ["convert", source, folder / "c.vec", "--overwrite"], *copy


def vectors(options, parent):
    for size, name in PAIRS.items():
        pair, folder = load_pair(options.data, name), parent / size
        folder.mkdir()
        (folder / "words").write_text("".join(f"{pair.source.words[row]}\n" for row in pair.test))
        for job, *rest in vector_jobs(options, size, folder):
            yield f"{job}, {name}", *rest


def samples(options, folder):
    for name in ("things", "minilm:e5"):
        case, stem = load_case(options.data, name, 0), folder / name.partition(":")[0]
        paths = [stem.with_suffix(f".{side}.parquet") for side in ("a", "b", "paired")]
        for path, rows in zip(paths, (case.source, case.target, case.test_target), strict=True):
            write_table(path, Table(list(map(str, range(len(rows)))), rows))
        write_table(paired := stem.with_suffix(".old.parquet"), Table(read_table(paths[2]).words, case.test_source))
        # Classes that both sides share: each row's nearest among the first paired rows.
        labels = [stem.with_suffix(f".{side}.txt") for side in "ab"]
        for path, rows, centres in zip(labels, case[:2], case[2:4], strict=True):
            centre = rows.mean(axis=0)
            np.savetxt(path, ((rows - centre) @ (centres[:CLASSES] - centre).T).argmax(axis=1), "%d")
        to_folder = "--out", stem, "--overwrite", "--map-only"
        yield f"align, {name}", ["align", *paths[:2], *to_folder], *IMPORT
        yield f"fit --labels, {name}", ["fit", *paths[:2], *to_folder, "--labels", *labels], *IMPORT
        yield f"fit, for an index, {name}", ["fit", paired, paths[2], *to_folder], *IMPORT
        moved = "--side", "source", "--into", "target", "--out", stem / "moved.parquet", "--overwrite"
        yield f"apply --into, {name}", ["apply", stem / "mapping.npz", paths[0], *moved], *IMPORT
        exported = "--into", "target", "--out", stem / "plain.safetensors", "--overwrite"
        yield f"export, {name}", ["export", stem / "mapping.npz", *exported], *IMPORT


def few_words(options, folder):
    for count in options.words:
        paths = [folder / f"{side}{count}.npz" for side in "ab"]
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
        return f"links, {name}", ["links", path], *(("fast_align", both) if options.fast_align else IMPORT)

    for name in BITEXTS.values():
        yield job(name, text(name))
    medium, model = folder / BITEXTS["medium"], folder / "model.npz"
    measure([*JGALIGN, "links", medium, "--save", model, "--quiet"])
    yield f"links --load, {medium.name}", ["links", medium, "--load", model], *IMPORT
    more = [line.split(" ||| ") for line in text(BITEXTS["large"]).splitlines()[50_000:50_400]]
    long = " ||| ".join(" ".join(" ".join(side).split()[:2048]) for side in zip(*more, strict=True))
    yield job("10k and a pair of 2,048 tokens", f"{text(BITEXTS['medium'])}{long}\n")


def train(options, folder):
    for name, lines in (("help.en", None), ("novels.en", 150_000)):
        with lzma.open(options.data / f"corpora/{name}.txt.xz") as file:
            (folder / name).write_bytes(b"".join(file.readlines()[:lines]))
        ours = ["train", folder / name, "--out", folder / "trained.npz", "--overwrite", "--epochs", 5]
        yield f"train, 5 epochs of {name}", ours, "gensim", [[*PLAIN, "train", folder / name]]


@functools.cache
def peer_seconds(*command):
    return measure(command, errors=subprocess.DEVNULL).seconds


def main():
    parts = {part.__name__: part for part in (vectors, samples, few_words, links, train)}
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--vecmap", type=Path, help="the folder with map_embeddings.py")
    parser.add_argument("--fast-align", type=Path, help="the program")
    parser.add_argument("--words", type=int, nargs="+", default=[100_000, 1_000_000], help="for few_words")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    print("| Job | Empty cache | Full cache | Peer | Its seconds | Times as fast |")
    print("|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in options.parts:
            for job, arguments, peer, commands in parts[part](options, folder):
                ours = [*JGALIGN, *arguments, "--quiet"]
                with tempfile.TemporaryDirectory() as cache:
                    cold, warm = (measure(ours, cache=cache).seconds for _ in range(2))
                theirs = sum(peer_seconds(*command) for command in commands)
                print(f"| {job} | {cold:.1f} | {warm:.1f} | {peer} | {theirs:.1f} | {theirs / cold:.2f} |", flush=True)


if __name__ == "__main__":
    main()
