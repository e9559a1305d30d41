"""`jgalign links` with an encoder beside the softmax rule, on raw text, as a filter and as a service."""

import argparse
import gzip
import json
import re
import subprocess
import time
from pathlib import Path

import numpy as np
from scipy.special import softmax
from scipy.stats import mannwhitneyu

from benchmarks.data import add_data_argument
from benchmarks.links import corpus, ours, read_links, run_parts
from benchmarks.process import JGALIGN
from jgalign.evaluation.links import link_scores
from jgalign.io.encoder import read_encoder

SETS = ("wpt-en-fr", "wpt-ro-en", "tsinghua-zh-en", "kftt-ja-en", "xlwa-en-es", "xlwa-en-ru")
# That of AccAlign, for LaBSE.
SOFTMAX_THRESHOLD = 0.1


def pairs_of(options, name):
    """The tokens of a set's sentences, in their own letter case."""
    folder = options.data / "bitext" / name
    with gzip.open(folder / ("cased.txt.gz" if name.startswith("xlwa") else "corpus.txt.gz"), "rt") as file:
        return [[re.findall("[^ \n]+", side) for side in line.split("|||")] for line in file]


def written(options, pairs, join=" ".join):
    (options.folder / "text").write_text("".join(f"{join(left)} ||| {join(right)}\n" for left, right in pairs))
    return options.folder / "text"


def aer(options, name, found):
    gold = list(read_links(options.data / "bitext" / name / "gold.txt"))
    return 100 * link_scores(list(found)[: len(gold)], gold).aer


def run(options, name, text, *arguments):
    cost, links = ours(options, text, *arguments)
    return f"{aer(options, name, (sure for sure, _ in read_links(links))):.1f} ({cost})"


def softmax_rule(source, target):
    products = source.states @ target.states.T
    rows, columns = np.nonzero(np.minimum(softmax(products, 0), softmax(products, 1)) > SOFTMAX_THRESHOLD)
    return set(zip(source.words[rows].tolist(), target.words[columns].tolist(), strict=True))


def accuracy(options):
    encoder = read_encoder(options.encoder)
    for name in options.sets:
        pairs, judged = pairs_of(options, name), len(read_links(options.data / "bitext" / name / "gold.txt"))
        pieces = encoder([side for pair in pairs[:judged] for side in pair])
        rule = aer(options, name, map(softmax_rule, pieces[::2], pieces[1::2]))
        found = [run(options, name, written(options, pairs), *more) for more in ([], ["--encoder", options.encoder])]
        print(f"{name}: no encoder {found[0]}; softmax rule {rule:.1f}; encoder {found[1]}", flush=True)


def more_text(options):
    """The table comes from the Hansards with no encoder, which then sees the test pairs alone."""
    model = options.folder / "hansards.npz"
    ours(options, corpus(options, "hansards-en-fr-100k"), "--save", model)
    text = corpus(options, "hansards-en-fr-100k", len(pairs_of(options, SETS[0])))
    print(f"{SETS[0]}, with the Hansards:", run(options, SETS[0], text, "--load", model, "--encoder", options.encoder))


def passages(options):
    """Development sentences line by line, as one pair, and as one pair without their full stops."""
    for name, skip in (("hansards-en-fr-10k", 447), ("xlwa-en-es", 245), ("xlwa-en-ru", 210)):
        gold = list(read_links(options.data / "bitext" / name / "gold.dev.txt"))[:45]
        pairs = pairs_of(options, name)[skip:][: len(gold)]
        bare = [[side[:-1] if side[-1] in ".?!" else side for side in pair] for pair in pairs]
        for kind, (text, links) in {
            "line by line": (pairs, gold),
            "one pair": as_one_pair(pairs, gold),
            "no full stops": as_one_pair(bare, gold),
        }.items():
            found = read_links(ours(options, written(options, text), "--encoder", options.encoder)[1])
            print(f"{name}, {kind}: {100 * link_scores([sure for sure, _ in found], links).aer:.1f}", flush=True)


def as_one_pair(pairs, gold):
    source, target, joined = [], [], (set(), set())
    for (left, right), kinds in zip(pairs, gold, strict=True):
        for links, own in zip(joined, kinds, strict=True):
            links.update((len(source) + i, len(target) + j) for i, j in own if i < len(left) and j < len(right))
        source, target = source + left, target + right
    return [(source, target)], [joined]


def detokenised(tokens):
    return re.sub(r" (?=[,.;:!?%)\]»]|'s\b|n't\b)|(?<=[(\[«¿¡]) ", "", " ".join(tokens))


def tokens_at(tokens):
    """For each character of the detokenised sentence, the number of its token."""
    numbers = iter(np.repeat(range(len(tokens)), list(map(len, tokens))).tolist())
    return [None if letter == " " else next(numbers) for letter in detokenised(tokens)]


def raw(options):
    for name in SETS[-2:]:
        pairs = pairs_of(options, name)
        for more in ([], ["--encoder", options.encoder]):
            lines = ours(options, written(options, pairs, detokenised), "--raw", "--json", *more)[1].read_text()
            found = (
                {(i, j) for left, right, _ in json.loads(line) for i in one[slice(*left)] for j in other[slice(*right)]}
                for line, (one, other) in zip(lines.splitlines(), (map(tokens_at, pair) for pair in pairs), strict=True)
            )
            print(f"{name}, raw {more[:1]}: {aer(options, name, found):.1f}", flush=True)


def filtering(options):
    """A tenth of the pairs each are misaligned, copies, and copies in lower case with no last token."""
    pairs = pairs_of(options, "xlwa-en-es")
    kinds = {"misaligned": 1, "copies": 2, "changed copies": 3}
    noisy = [
        (left, {1: pairs[line - 7][1], 2: left, 3: [word.lower() for word in left[:-1]]}.get(line % 10, right))
        for line, (left, right) in enumerate(pairs)
    ]
    ours(options, written(options, noisy), "--scores", options.folder / "scores", "--overwrite")
    scores, places = np.loadtxt(options.folder / "scores"), np.arange(len(pairs)) % 10
    true = scores[~np.isin(places, list(kinds.values()))]
    for kind, place in kinds.items():
        areas = mannwhitneyu(true, scores[places == place]).statistic / len(true) / np.sum(places == place)
        print(f"{kind}: AUC of the three scores {areas.round(3)}", flush=True)


def service(options):
    model, name = options.folder / "model.npz", "hansards-en-fr-100k"
    cost = ours(options, corpus(options, name, 1000), "--save", model, "--overwrite")[0]
    lines = [f"{' '.join(a)} ||| {' '.join(b)}\n" for a, b in pairs_of(options, name)[1000:] if 22 <= len(a) <= 28]
    for more, count in (([], 10_000), (["--encoder", options.encoder], 200)):
        command, times, memory = [*JGALIGN, "links", "-", "--load", model, *more], [], []
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process:
            for done, line in enumerate(lines[:count], 1):
                began = time.perf_counter()
                process.stdin.write(line)
                process.stdout.readline()
                times.append(1000 * (time.perf_counter() - began))
                if done in (100, count):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    memory.append(int(re.search(r"VmRSS:\s*(\d+)", status)[1]) // 1024)
        print(f"training: {cost}; {more[:1]} first pair {times[0]:.0f} ms, median {np.median(times):.1f}, ", end="")
        print(f"slowest later one {max(times[1:]):.0f}; MB after 100 and {count:,} pairs: {memory}", flush=True)


def main():
    parts = {part.__name__: part for part in (accuracy, more_text, passages, raw, filtering, service)}
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--encoder", default="sentence-transformers/LaBSE")
    parser.add_argument("--sets", nargs="+", default=SETS, help="for accuracy")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    run_parts(options, parts)


if __name__ == "__main__":
    main()
