"""What variances know beyond frequency, on the embeddings and maps that `benchmarks.together` leaves in --work.

Each use but `dispersion` is tuned on known answers, apart for the true variances and for each control.
"""

import argparse
import collections
from pathlib import Path

import jax
import numpy as np
from scipy import optimize, special, stats

import jgalign
from benchmarks.controls import with_controls
from benchmarks.data import accuracy, add_data_argument, with_lexicons
from benchmarks.together import mapped
from jgalign.evaluation.lexical import average_precision
from jgalign.evaluation.retrieval import translate
from jgalign.io.judgements import find_untagged
from jgalign.io.lexicon import read_lexicon
from jgalign.io.mapping import read_mapping
from jgalign.io.vectors import read_table
from jgalign.ops.normalise import unit

POWERS = -1, -0.5, 0, 0.5, 1


def choice_weights(features, right):
    """The weights under which a softmax over each row's candidates most probably picks a right one."""
    features, right = features[right.any(axis=1)].astype(float), right[right.any(axis=1)]

    def loss(weights):
        chances = special.log_softmax(features @ weights, axis=1)
        return 0.01 * weights @ weights - special.logsumexp(chances, axis=1, b=right).sum()

    return optimize.minimize(loss, np.zeros(features.shape[-1])).x


def logistic_weights(features, truth):
    return choice_weights(np.stack([features, 0 * features], axis=1), np.column_stack([truth, ~truth]))


def with_widths(score, left, right):
    """A score, what two words' widths may add to it, and how they may widen it."""
    parts = score, score * (left + right), left, right, (left - right) ** 2, np.ones(1)
    return np.stack(np.broadcast_arrays(*parts), axis=-1)


def hits(lexicon, indices):
    return np.array([np.isin(found, answers) for found, answers in zip(indices, lexicon.values(), strict=True)])


class Uses:
    """Each use takes both sides' standardised log-variances, and gives a score in %."""

    def __init__(self, data, pair, mapping):
        self.pair, self.raw = pair, (pair.source.vectors, pair.target.vectors)
        self.x, self.y = (np.asarray(unit(side)) for side in mapped(mapping, self.raw))
        words = pair.source.words, pair.target.words
        self.found = jax.device_get(jgalign.rank_translations(self.x, self.y, words=words))
        self.near = jax.device_get(translate(self.x, self.y, np.arange(len(self.x)), 10, "csls"))
        rows, gold, self.judged = pair.source.rows(), pair.train | pair.test, []
        for truth, name in enumerate(("negative", "positive")):
            for words in read_lexicon(data / f"lexical/baroni2012.{name}.txt"):
                left, right = (find_untagged(word, rows.get) for word in words)
                self.judged += [(left, gold[right][0], truth)] if left is not None and right in gold else []

    def fit(self, left, right):
        """CSLS P@1 after a fit whose pairs also weigh by a power of their widths."""
        partners, weights = self.found.indices[:, 0], (self.found.confidence * self.found.mutual)[:, 0]
        widths, rows = (left + right[partners]) / 2, (self.raw[0], self.raw[1][partners])
        fits = [mapped(jgalign.fit(*rows, weights * np.exp(power * widths)), self.raw) for power in POWERS]
        return accuracy(*max(fits, key=lambda sides: accuracy(*sides, self.pair.train)), self.pair.test)

    def match(self, left, right):
        """P@1 among the ten best by CSLS."""
        features = with_widths(10 * self.near.scores, left[:, None], right[self.near.indices])
        (seen, good), (unseen, correct) = (
            (features[list(lexicon)], hits(lexicon, self.near.indices[list(lexicon)])) for lexicon in self.pair[2:]
        )
        picks = (unseen @ choice_weights(seen, good)).argmax(axis=1)
        return 100 * correct[np.arange(len(picks)), picks].mean()

    def confidence(self, left, right):
        """The area under the ROC curve, in telling right translations from wrong ones."""
        indices, odds = self.found.indices, special.logit(self.found.confidence[:, 0].clip(1e-3, 1 - 1e-3))
        features = with_widths(odds, left, right[indices[:, 0]])
        (seen, good), (unseen, correct) = (
            (features[list(lexicon)], hits(lexicon, indices[list(lexicon)])[:, 0]) for lexicon in self.pair[2:]
        )
        scores = unseen @ logistic_weights(seen, good)
        return 100 * stats.mannwhitneyu(scores[correct], scores[~correct]).statistic / correct.sum() / (~correct).sum()

    def entailment(self, left, right):
        """Average precision with the second word translated. Each half of those is scored by the other's weights."""
        rows, columns, truth = np.array(self.judged).T
        features = with_widths(10 * np.sum(self.x[rows] * self.y[columns], axis=1), left[rows], right[columns])
        scores, truth = np.zeros(len(rows), np.float32), truth.astype(bool)
        for half in (columns % 2 == 0, columns % 2 == 1):
            scores[half] = features[half] @ logistic_weights(features[~half], truth[~half])
        return 100 * float(average_precision(scores, truth))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--work", type=Path, required=True)
    options, scores = parser.parse_args(), collections.defaultdict(list)
    for language in ("fr", "de", "es", "ru"):
        tables = [read_table(options.work / f"{side}.npz") for side in ("en", language)]
        pair = with_lexicons(options.data, *tables, f"en-{language}")
        mapping = read_mapping(options.work / f"en-{language}.mapping.npz")
        uses, sides = Uses(options.data, pair, mapping), [jgalign.Embedding(*table.arrays()) for table in tables]
        widths = {"none": [np.zeros(len(side.mean)) for side in sides]}
        scores["dispersion", "none"].append(accuracy(uses.x, uses.y, pair.test))
        for name, each in with_controls(sides).items():
            widths[name] = [stats.zscore(np.asarray(side.log_volume())) for side in each]
            scores["dispersion", name].append(accuracy(*mapped(mapping, each), pair.test, "dispersion"))
        for use in (uses.fit, uses.match, uses.confidence, uses.entailment):
            for name, each in widths.items():
                scores[use.__name__, name].append(use(*each))
    for (use, name), each in scores.items():
        print(f"{use}, {name}: {np.mean(each):.1f}, from", *(f"{score:.1f}" for score in each))


if __name__ == "__main__":
    main()
