"""Each word as the Gaussian of its contextual states, aligned between two encoders that read different text.

    python examples/contextual_words.py FIRST.txt SECOND.txt

Both files are tokenised, lower-case English, with a sentence or a short paragraph on each line; 150,000 tokens each are
enough. Needs `pip install ".[encoders]"`, and downloads about 220 MB from Hugging Face.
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
WORDS, AXES, KNOWN_WORDS = 300, 48, (5, 10, 20, 50)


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
