"""What a user would write with NumPy and gensim, as a baseline: python -m benchmarks.plain JOB FILE..."""

import sys

import numpy as np


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def rotation(source, target):
    left, _, right = np.linalg.svd(source.T @ target)
    return left @ right


def class_gaussians(rows, labels):
    classes = [rows[labels == label] for label in np.unique(labels)]
    ridge = 1e-3 * np.eye(rows.shape[1])
    return [(own.mean(axis=0), np.linalg.cholesky(np.cov(own.T, bias=True) + ridge)) for own in classes]


def csls_best(source, target, rows):
    cosines = unit(source) @ unit(target).T
    return (2 * cosines[rows] - np.partition(cosines, -10, axis=0)[-10:].mean(axis=0)).argmax(axis=1)


def read(path):
    with open(path, encoding="utf-8") as file:
        words, numbers = zip(*(line.split(" ", 1) for line in list(file)[1:]), strict=True)
    return {word: row for row, word in enumerate(words)}, np.loadtxt(numbers, np.float32)


def pairs(path, sources, targets):
    with open(path, encoding="utf-8") as file:
        return np.array([(sources[left], targets[right]) for left, right in map(str.split, file)]).T


def procrustes(source, target, dictionary, *outputs):
    (sources, x), (targets, y) = read(source), read(target)
    rows, columns = pairs(dictionary, sources, targets)
    x, y = (unit(unit(side) - unit(side).mean(axis=0)) for side in (x, y))
    for path, words, side in zip(outputs, (sources, targets), (x @ rotation(x[rows], y[columns]), y), strict=True):
        with open(path, "w", encoding="utf-8") as file:
            file.writelines(f"{word} {' '.join(map(str, row))}\n" for word, row in zip(words, side, strict=True))


def csls(source, target, lexicon):
    (sources, x), (targets, y) = read(source), read(target)
    print(csls_best(x, y, np.unique(pairs(lexicon, sources, targets)[0])))


def convert(source, out):
    from gensim.models import KeyedVectors

    KeyedVectors.load_word2vec_format(source).save_word2vec_format(out)


def train(corpus):
    from gensim.models import Word2Vec

    Word2Vec(corpus_file=corpus, sg=1, workers=2)


if __name__ == "__main__":
    {job.__name__: job for job in (procrustes, csls, convert, train)}[sys.argv[1]](*sys.argv[2:])
