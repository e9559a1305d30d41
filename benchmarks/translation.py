"""What `align` and `translate` reach with no dictionary: accuracy and confidence on words, and on partial overlap."""

import argparse
import time

import jax
import numpy as np
from scipy.stats import ortho_group

import jgalign
from benchmarks.data import accuracy, add_data_argument, load_pair, pair_names
from jgalign.evaluation.translation import listed_ranks
from jgalign.retrieval.answers import padded_answers

KEY, SURE, TRIES = jax.random.key(0), 0.8, 10


def ranked(x, y, lexicon, words):
    """Whether each test word's first translation is right, and its confidence."""
    found = jax.device_get(jgalign.rank_translations(x, y, words=words))
    rows = np.array(list(lexicon))
    return listed_ranks(found.indices[rows], padded_answers(lexicon.values())) == 1, found.confidence[rows, 0]


def calibration_error(right, confidence, bins=10):
    """The expected calibration error: the mean gap between confidence and accuracy, in bins of equal width."""
    places = np.minimum((confidence * bins).astype(int), bins - 1)
    return np.abs(np.bincount(places, confidence - right)).sum() / len(right)


def sure_under_a_wrong_map(x, y, words):
    """The share of entries over 0.5 after a random rotation of the source."""
    turned = x @ ortho_group.rvs(x.shape[1], random_state=0).astype(x.dtype)
    return np.mean(jgalign.rank_translations(turned, y, words=words).confidence > 0.5)


def words_row(pair):
    words, began = (pair.source.words, pair.target.words), time.process_time()
    mapping, status = jgalign.align(KEY, pair.source.vectors, pair.target.vectors, words=words)
    seconds = time.process_time() - began
    x, y = np.asarray(mapping.map_source(pair.source.vectors)), np.asarray(mapping.map_target(pair.target.vectors))
    right, confidence = ranked(x, y, pair.test, words)
    other = np.array([words[0][row] not in [words[1][each] for each in pair.test[row]] for row in pair.test])
    others = {row: answers for (row, answers), kept in zip(pair.test.items(), other, strict=True) if kept}
    rows, columns = (np.random.default_rng(seed).permutation(len(side)) for seed, side in enumerate((x, y)))
    places = rows.argsort(), columns.argsort()
    moved = {places[0][row]: places[1][answers].tolist() for row, answers in pair.test.items()}
    ids = [f"a{row}" for row in range(len(x))], [f"b{row}" for row in range(len(y))]
    shares = right, right[other], ranked(x[rows], y[columns], moved, ids)[0], confidence
    shares += confidence >= SURE, right[confidence >= SURE]
    shares += calibration_error(right, confidence), sure_under_a_wrong_map(x, y, words)
    first, second, *rest = (100 * share.mean() for share in shares)
    return status.verdict, seconds, accuracy(x, y, pair.test), first, accuracy(x, y, others), second, *rest


def mixed_side(data):
    """web-en-fr, where a random third of the French rows hold Russian vectors. Those are no answers any more."""
    pair, russian = load_pair(data, "web-en-fr"), load_pair(data, "web-en-ru").target.vectors
    x, y = pair.source.vectors, pair.target.vectors
    foreign = np.random.default_rng(0).random(len(y)) < 1 / 3
    y = np.where(foreign[:, None], russian[: len(y)], y)
    test = {row: left for row, answers in pair.test.items() if (left := [a for a in answers if not foreign[a]])}
    mapping, status = jgalign.align(KEY, x, y)
    return status.verdict, accuracy(mapping.map_source(x), mapping.map_target(y), test)


def harmed_copy(seed, harm, count=1000):
    """Whether a rigid copy of a 3-D mixture is `aligned`, with 95% of the shared points right."""
    random = np.random.default_rng(seed)
    x = 2 * random.normal(size=(8, 3))[random.integers(8, size=count)] + random.normal(size=(count, 3))
    shared = np.argsort(x @ random.normal(size=3))[: 3 * count // 4] if harm == "cropped" else np.arange(count)
    outliers = random.uniform(2 * x.min(0), 2 * x.max(0), (count // 10 * (harm == "outliers"), 3))
    order = random.permutation(len(shared) + len(outliers))
    y = (np.r_[x[shared], outliers] @ ortho_group.rvs(3, random_state=seed) + random.normal(size=3))[order]
    mapping, status = jgalign.align(jax.random.key(seed), x, y)
    right = np.asarray(jgalign.match(mapping, x, y).indices)[shared] == order.argsort()[: len(shared)]
    return bool(status.aligned) and right.mean() >= 0.95


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--pairs", nargs="*", help="only these, and no partial overlap")
    options = parser.parse_args()
    print("| Pair | Verdict | CPU s | CSLS | Ranked | Other words: CSLS | Ranked | Ids | Confidence ", end="")
    print("| Sure | Right | Calibration error | Wrong map |")
    for name in options.pairs or pair_names(options.data) * (options.pairs is None):
        verdict, *scores = words_row(load_pair(options.data, name))
        print(f"| {name} | {verdict} |", " | ".join(f"{score:.1f}" for score in scores), "|", flush=True)
    if not options.pairs:
        print("A mixed side: {}, {:.1f}".format(*mixed_side(options.data)))
        for harm in ("cropped", "outliers"):
            print(f"3-D copies, {harm}: {sum(harmed_copy(seed, harm) for seed in range(TRIES))} of {TRIES}")


if __name__ == "__main__":
    main()
