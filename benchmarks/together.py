"""From the novels to translations: what n-grams add, and what training together adds beside a control.

The states from training apart are kept in --work, with the embeddings and maps that `benchmarks.variances` reads.
"""

import argparse
import collections
import dataclasses
import tempfile
from pathlib import Path

import jax
import numpy as np

import jgalign
from benchmarks.data import accuracy, add_data_argument, with_lexicons
from benchmarks.translation import KEY, SURE, ranked
from jgalign.io.corpus import read_corpus
from jgalign.io.mapping import write_mapping
from jgalign.io.vectors import Table, write_table
from jgalign.options import ROUNDS
from jgalign.training import together
from jgalign.training.text import Text
from jgalign.workflows.runs import Run

MIN_COUNT, MAX_WORDS = 15, 20_000


def last(states):
    return collections.deque(states, maxlen=1)[0]


def trained(options, language):
    """The text, its state from training apart, and its words as centres after as many more chunks as the rounds see."""
    path = options.data / f"corpora/novels.{language}.txt.xz"
    text = Text(read_corpus(path, tempfile.TemporaryFile(), MIN_COUNT, MAX_WORDS))  # noqa: SIM115
    run = Run(text, text.init(), options.work / f"{language}.checkpoint")
    if not run.done:
        run.state, run.done = last(text.run(run.state, range(text.chunks))), text.chunks
        run.save()
    write_table(options.work / f"{language}.npz", Table(text.corpus.words, *jax.device_get(text.embedding(run.state))))
    more = range(text.chunks, text.chunks + ROUNDS * together.round_chunks(text))
    return text, run.state, text.centres(last(text.run(jax.tree.map(jax.numpy.copy, run.state), more)))


def mapped(mapping, sides):
    return mapping.map_source(sides[0]), mapping.map_target(sides[1])


def stages(options, language, texts, apart, longer):
    """Both sides in one space, after each way to get there."""
    words = tuple(text.corpus.words for text in texts)
    for name, spelling in (("apart, no n-grams", 0), ("apart", 1.0)):
        sides = [
            dataclasses.replace(text, spelling=spelling).embedding(state)
            for text, state in zip(texts, apart, strict=True)
        ]
        mapping, status, *_ = jgalign.align_words(KEY, *sides, words)
        yield f"{name} ({status.verdict})", (first := mapped(mapping, sides))
    write_mapping(options.work / f"en-{language}.mapping.npz", mapping)
    refitted = first
    for _ in range(ROUNDS):
        indices, confidence, mutual = jgalign.rank_translations(*refitted, words=words)
        mapping = jgalign.fit(longer[0].mean, longer[1].mean[indices[:, 0]], (confidence * mutual)[:, 0])
        refitted = mapped(mapping, longer)
    yield "as long apart, and refitted", refitted
    yield "together", last(together.run(together.State(apart, first), apart, texts, range(ROUNDS))).aligned


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--languages", nargs="+", default=["fr", "de", "es", "ru"], help="each is paired with en")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    english = trained(options, "en")
    for language in options.languages:
        texts, apart, longer = zip(english, trained(options, language), strict=True)
        words = tuple(text.corpus.words for text in texts)
        test = with_lexicons(options.data, *(Table(side, np.empty(0)) for side in words), f"en-{language}").test
        for name, (x, y) in stages(options, language, texts, apart, longer):
            right, confidence = ranked(x, y, test, words)
            sure = f"{np.mean(confidence >= SURE):.0%} sure, {right[confidence >= SURE].mean():.0%} of those right"
            bins = np.minimum(10 * confidence, 9).astype(int)
            error = np.abs(np.bincount(bins, right - confidence)).sum() / len(right)
            sure += f", mean chance {confidence.mean():.2f}, calibration error {error:.3f}"
            print(f"{language}, {name}: CSLS {accuracy(x, y, test):.1f}, ranked {right.mean():.1%}, {sure}", flush=True)


if __name__ == "__main__":
    main()
