"""A start of one's own in the default pipeline, and the verdict on maps that were made without jgalign."""

from importlib import resources

import jax
import numpy as np

import jgalign
from jgalign.io.vectors import read_table

english, french = (read_table(resources.files("jgalign") / f"data/novels.{side}.npz") for side in ("en", "fr"))


def alike_in_spelling():
    """The rows of the words that begin with the same five letters in both languages."""
    french_rows = {word[:5]: row for row, word in reversed(list(enumerate(french.words))) if len(word) > 5}
    return np.array([(row, french_rows[word[:5]]) for row, word in enumerate(english.words) if word[:5] in french_rows])


def spelling_start(key, problem):
    """A start is a function from a key and a problem to a rough mapping."""
    rows, columns = alike_in_spelling().T
    return jgalign.fit(problem.source.embedding.mean[rows], problem.target.embedding.mean[columns])


def main():
    key, source, target = jax.random.key(0), english.vectors, french.vectors
    mapping, status = jgalign.align(key, source, target, starts=[spelling_start])
    print("own start:", status.message)
    partners = jgalign.match(mapping, source, target).indices
    for word in ("house", "night", "king"):
        print(word, french.words[partners[english.words.index(word)]])

    # Any matrix for which source @ matrix is near the target can be judged.
    left, _, right = np.linalg.svd(source[:2000].T @ target[np.asarray(partners[:2000])])
    for name, matrix in (("Procrustes", left @ right), ("the identity", np.eye(source.shape[1]))):
        print(f"{name}:", jgalign.assess(key, jgalign.Mapping.from_matrix(matrix), source, target).message)


if __name__ == "__main__":
    main()
