"""Align the token embeddings of BERT and GPT-2 without telling jgalign which tokens they share.

Needs `pip install ".[examples]"`, and downloads about 1 GB from Hugging Face.
"""

import json
from pathlib import Path

import jax
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open

import jgalign
from jgalign.evaluation.translation import precision_at_k, translation_ranks


def whole_words(model, tensor, tokens):
    """The lower-case whole words among `tokens` with their vectors, in the order of their ids."""
    with safe_open(hf_hub_download(model, "model.safetensors"), "numpy") as weights:
        vectors = weights.get_tensor(tensor)
    ids = sorted(
        row for row, word in tokens.items() if len(word) > 1 and word.isascii() and word.isalpha() and word.islower()
    )
    return [tokens[row] for row in ids], vectors[ids]


def main():
    bert, gpt2 = "google-bert/bert-base-uncased", "openai-community/gpt2"
    lines = Path(hf_hub_download(bert, "vocab.txt")).read_text(encoding="utf-8").split("\n")
    bert_words, source = whole_words(bert, "bert.embeddings.word_embeddings.weight", dict(enumerate(lines)))
    ids = json.loads(Path(hf_hub_download(gpt2, "vocab.json")).read_bytes())
    # GPT-2 marks a token that starts a word with Ġ.
    gpt2_words, target = whole_words(
        gpt2, "wte.weight", {row: token[1:] for token, row in ids.items() if token[0] == "Ġ"}
    )

    mapping, status = jgalign.align(jax.random.key(0), source, target)
    print(status.message)

    # The spelling of the tokens is used here alone, to score the result.
    rows = {word: row for row, word in enumerate(gpt2_words)}
    shared = np.array([(row, rows[word]) for row, word in enumerate(bert_words) if word in rows])
    ranks = translation_ranks(mapping.map_source(source), mapping.map_target(target), shared[:, 0], shared[:, 1:])
    print(f"{precision_at_k(ranks):.1%} of {len(shared):,} shared words find themselves among {len(target):,}")


if __name__ == "__main__":
    main()
