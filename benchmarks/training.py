"""`jgalign train` beside gensim's skip-gram as whole processes, its memory, its alignment, and `lexicon`."""

import argparse
import json
import lzma
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.data import accuracy, add_data_argument, load_pair, with_lexicons
from benchmarks.process import JGALIGN, measure
from jgalign.io.vectors import Table, read_table, write_table

# The settings that the benchmark's novels vectors were trained with, by gensim's fastest input path.
SKIP_GRAM = """
import os, sys
from gensim.models import Word2Vec
count, words = map(int, sys.argv[3:] or (15, 500_000))
model = Word2Vec(
    corpus_file=sys.argv[1], sg=1, vector_size=100, window=5, negative=5, epochs=5, workers=os.cpu_count(),
    min_count=count, max_final_vocab=words,
)
model.wv.save_word2vec_format(sys.argv[2])
"""


def text(data, name):
    return lzma.decompress((data / f"corpora/{name}.txt.xz").read_bytes())


def quality(data, folder):
    corpus, lexical = folder / "novels.txt", data / "lexical"
    corpus.write_bytes(text(data, "novels.en"))
    commands = {
        "peer.vec": [sys.executable, "-c", SKIP_GRAM, corpus],
        "ours.npz": [*JGALIGN, "train", corpus, "--min-count", 15, "--quiet", "--out"],
    }
    tests = ["--similarity", *(lexical / name for name in ("EN-MEN-TR-3k.txt", "SimLex-999.txt", "EN-WS-353-ALL.txt"))]
    tests += ["--entailment", lexical / "baroni2012.positive.txt", lexical / "baroni2012.negative.txt"]
    costs = []
    for name, command in commands.items():
        costs.append(measure([*command, folder / name]))
        print(f"{name}: {costs[-1]}, {costs[-1].seconds / costs[0].seconds:.2f} of the peer's time", flush=True)
        subprocess.run([*JGALIGN, "evaluate", folder / name, *tests], check=True)


def memory(data, folder):
    for copies in (1, 10):
        (folder / "copies.txt").write_bytes(text(data, "help.en") * copies)
        options = ["--min-count", 5 * copies, "--epochs", 1, "--out", folder / f"{copies}.npz", "--quiet"]
        cost = measure([*JGALIGN, "train", folder / "copies.txt", *options])
        print(f"{copies} copies, {len(read_table(folder / f'{copies}.npz').words)} words: {cost}", flush=True)


def alignment(data, folder):
    """Rows are shuffled, so that no rank is left; the control shuffles the variances among the words too."""
    pair, random = load_pair(data, "help-en-fr"), np.random.default_rng(0)
    for side in ("en", "fr"):
        measure([*JGALIGN, "train", data / f"corpora/help.{side}.txt.xz", "--out", folder / f"{side}.npz", "--quiet"])
        table = read_table(folder / f"{side}.npz")
        order = random.permutation(len(table.words))
        table = Table([table.words[row] for row in order], *table.arrays(order))
        write_table(folder / f"true.{side}.npz", table)
        write_table(folder / f"control.{side}.npz", table._replace(variances=random.permutation(table.variances)))
    for kind in ("true", "control"):
        out = folder / kind
        subprocess.run(
            [
                *JGALIGN,
                "align",
                folder / f"{kind}.en.npz",
                folder / f"{kind}.fr.npz",
                "--out",
                out,
                "--quiet",
                "--costly-starts",
                "0",
            ]
        )
        report = json.loads((out / "report.json").read_text())
        print(f"{kind} variances: {report['verdict']} after {report['evidence']['starts']} starts")
        if report["verdict"] == "aligned":
            source, target = read_table(out / "src.vec"), read_table(out / "tgt.vec")
            sources, targets = source.rows(), target.rows()
            test = {
                sources[pair.source.words[row]]: [targets[pair.target.words[answer]] for answer in answers]
                for row, answers in pair.test.items()
            }
            print(f"CSLS P@1 {accuracy(source.vectors, target.vectors, test):.1f}", flush=True)


def lexicon(data, folder, vecmap):
    """`jgalign lexicon` beside gensim on each text and then VecMap, with no dictionary."""
    for corpus, count in (("help", 5), ("novels", 15)):
        texts = [folder / f"{corpus}.{side}.txt" for side in ("en", "fr")]
        raw, mapped = ([folder / f"{stem}{side}.vec" for side in (0, 1)] for stem in ("raw", "mapped"))
        for path in texts:
            path.write_bytes(text(data, path.stem))
        peer = [
            measure([sys.executable, "-c", SKIP_GRAM, *paths, count, 20_000]) for paths in zip(texts, raw, strict=True)
        ]
        options = ["--unsupervised", "--vocabulary_cutoff", 4000]
        peer.append(measure([sys.executable, vecmap / "map_embeddings.py", *options, *raw, *mapped]))
        ours = measure([*JGALIGN, "lexicon", *texts, "--min-count", count, "--out", folder / corpus, "--quiet"])
        for costs, paths in ((peer, mapped), ([ours], [folder / corpus / name for name in ("src.npz", "tgt.npz")])):
            pair = with_lexicons(data, *map(read_table, paths), "en-fr")
            score = accuracy(pair.source.vectors, pair.target.vectors, pair.test)
            print(f"{corpus}: CSLS P@1 {score:.1f} after", *costs, flush=True)


def main():
    parts = {part.__name__: part for part in (quality, memory, alignment)}
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--parts", nargs="*", choices=parts, default=list(parts))
    parser.add_argument("--vecmap", type=Path, help="its folder; with this, `lexicon` is timed too")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.parts:
            parts[name](options.data, Path(folder))
        if options.vecmap:
            lexicon(options.data, Path(folder), options.vecmap)


if __name__ == "__main__":
    main()
