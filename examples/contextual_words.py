"""Each word as the Gaussian of its contextual states, aligned between two encoders that read different text.

    python examples/contextual_words.py FIRST.txt SECOND.txt

Both files are tokenised, lower-case English, with a sentence or a short paragraph on each line; 150,000 tokens each are
enough. Needs `pip install ".[encoders]"`, and downloads about 220 MB from Hugging Face.

On 170,000 tokens from each of two sets of English novels, this many per cent of the 300 words find themselves:

    Known words   Means   Gaussians
    10            46      55
    20            83      84
    none          99      99

So covariances help while few words are known. With the same 300 words on both sides, the means alone fix the map.
"""

import collections
import sys
from pathlib import Path

import jax
import numpy as np

import jgalign
from jgalign.io.encoder import read_encoder

ENCODERS = "sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"
# A word has a few hundred states at most, too few for a covariance in all 384 dimensions.
WORDS, AXES = 300, 48
# Each number of known words is tried with this many random choices of them.
KNOWN_WORDS, DRAWS = (10, 20), 5


def word_states(encoder, sentences, words):
    """The state of the first piece of each occurrence of `words`, and which word each one is."""
    numbers, states, labels = {word: number for number, word in enumerate(words)}, [], []
    for sentence, (pieces, owners) in zip(sentences, read_encoder(encoder)(sentences), strict=True):
        places = [place for place, word in enumerate(sentence) if word in numbers]
        states.append(pieces[np.searchsorted(owners, places)])
        labels += [numbers[sentence[place]] for place in places]
    return np.concatenate(states), np.array(labels)


def gaussians(states, labels):
    """A Gaussian for each word, in the leading principal axes of the states. Every word counts equally for the axes."""
    weights = 1 / np.bincount(labels)[labels]
    axes = np.linalg.eigh(np.cov(states.T, aweights=weights))[1][:, -AXES:]
    return jgalign.Embedding.from_samples((states @ axes).astype(np.float32), labels)


def rows_of(side, rows):
    return jax.tree.map(lambda part: np.asarray(part)[rows], side)


def accuracy(mapping, source, target, tested):
    """The share of the `tested` words whose mapped mean is nearest, by cosine, to the same word's among all words."""
    x, y = np.asarray(mapping.map_source(source.mean)), np.asarray(mapping.map_target(target.mean))
    nearest = (x[tested] @ (y / np.linalg.norm(y, axis=1, keepdims=True)).T).argmax(axis=1)
    return np.mean(nearest == tested)


def main():
    texts = [[line.split() for line in Path(name).read_text("utf-8").splitlines() if line] for name in sys.argv[1:3]]
    first, second = (collections.Counter(word for line in text for word in line if word.isalpha()) for text in texts)
    words = [word for word, _ in (first & second).most_common(WORDS)]
    source, target = (gaussians(*word_states(*side, words)) for side in zip(ENCODERS, texts, strict=True))
    forms = {"means": (jgalign.Embedding(source.mean), jgalign.Embedding(target.mean)), "Gaussians": (source, target)}
    orders = [np.random.default_rng(seed).permutation(len(words)) for seed in range(DRAWS)]

    for count in KNOWN_WORDS:
        for name, sides in forms.items():
            maps = [jgalign.fit(*(rows_of(side, order[:count]) for side in sides)) for order in orders]
            scores = [accuracy(each, source, target, order[count:]) for each, order in zip(maps, orders, strict=True)]
            print(f"{count} known words, {name}: {np.mean(scores):.0%} of the others are found")

    for name, (x, y) in forms.items():
        # The target's rows are shuffled, or their order would give the pairs away.
        mapping, status = jgalign.align(jax.random.key(0), x, rows_of(y, orders[0]))
        print(f"no known word, {name}: {accuracy(mapping, source, target, orders[0]):.0%} are found; {status.verdict}")


if __name__ == "__main__":
    main()
