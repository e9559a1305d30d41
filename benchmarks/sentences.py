"""Two sentence encoders, each given other sentences of the English novels, aligned with no pairs.

Needs torch and transformers, and downloads the two models. The embeddings are kept in --work.
"""

import argparse
import lzma
import time
from pathlib import Path

import jax
import numpy as np
import scipy.linalg

import jgalign
from benchmarks.data import accuracy, add_data_argument
from jgalign.mapping import sphere_map

# Each model, and what it wants in front of a sentence.
ENCODERS = {"intfloat/e5-small-v2": "query: ", "sentence-transformers/all-mpnet-base-v2": ""}
TEST_SENTENCES, PAIRED_SENTENCES = 1000, 3000


def embed(name, sentences):
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokeniser, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
    tokens = tokeniser([ENCODERS[name] + sentence for sentence in sentences])["input_ids"]
    lengths, vectors = np.array(list(map(len, tokens))), np.empty((len(tokens), model.config.hidden_size), np.float32)
    for length in np.unique(lengths):
        alike = np.flatnonzero(lengths == length)
        for rows in np.array_split(alike, len(alike) // 64 + 1):
            with torch.inference_mode():
                vectors[rows] = model(torch.tensor([tokens[row] for row in rows])).last_hidden_state.mean(1).numpy()
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def embeddings(options):
    """Each side's test rows, then its own. Last, the source has some of the target's, for the supervised map."""
    with lzma.open(options.data / "corpora/novels.en.txt.xz", "rt", encoding="utf-8") as file:
        lines = sorted({line.strip() for line in file if 8 <= len(line.split()) <= 18})
    lines = [lines[row] for row in np.random.default_rng(0).permutation(len(lines))]
    test, rest, count = lines[:TEST_SENTENCES], lines[TEST_SENTENCES:], options.sentences
    parts = test + rest[: count + PAIRED_SENTENCES], test + rest[count : 2 * count]
    options.work.mkdir(exist_ok=True)
    for name, sentences in zip(ENCODERS, parts, strict=True):
        path = options.work / f"{name.partition('/')[2]}.{count}.npy"
        if not path.exists():
            np.save(path, embed(name, sentences))
        yield np.split(np.load(path), [TEST_SENTENCES, TEST_SENTENCES + count])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--sentences", type=int, default=10_000, help="for each encoder")
    options = parser.parse_args()
    (x_test, x, x_paired), (y_test, y, _) = embeddings(options)
    gold = {row: [row] for row in range(TEST_SENTENCES)}
    left, right = sphere_map(x, y.shape[1]).apply, sphere_map(y).apply
    rotation = scipy.linalg.orthogonal_procrustes(left(x_paired), right(y[:PAIRED_SENTENCES]))[0]
    print(f"identity, padded with zeros: P@1 {accuracy(left(x_test), right(y_test), gold, 'nn'):.1f}")
    print(f"supervised Procrustes: P@1 {accuracy(left(x_test) @ rotation, right(y_test), gold, 'nn'):.1f}", flush=True)
    began = time.perf_counter()
    mapping, status = jgalign.align_with_progress(jax.random.key(0), x, y, progress=lambda *_: None)
    score = accuracy(mapping.map_source(x_test), mapping.map_target(y_test), gold, "nn")
    print(f"no pairs: P@1 {score:.1f} in {time.perf_counter() - began:.0f} s, {status.starts} starts; {status.message}")


if __name__ == "__main__":
    main()
