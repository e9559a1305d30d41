"""What the commands `train` and `lexicon` share: their options for reading text, and their report on it."""

import argparse
from collections.abc import Sequence
from typing import Any

from jgalign.io.corpus import MAX_WORD_BYTES
from jgalign.workflows.train import TrainedWords

SHARED_OPTIONS = (
    "dimension epochs min_count max_words seed raw keep_case tokenised text_field encoding checkpoint_seconds"
).split()


def library_options(options: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    """The shared options and those in `names`, as keyword arguments."""
    return {name: getattr(options, name) for name in (*SHARED_OPTIONS, *names)}


def coverage(trained: TrainedWords) -> dict[str, int]:
    """The size of the vocabulary and the text, the epochs, and the tokens that were left out."""
    counts = {"tokens": trained.tokens, "tokens_left_out": trained.tokens_left_out}
    return {"words": len(trained.words), "epochs": trained.epochs, **counts}


def left_out_note(texts: Sequence[TrainedWords]) -> str:
    """A sentence that says how many tokens of each text were left out."""
    counts = [(each.tokens_left_out, each.tokens) for each in texts]
    shares = " and ".join(f"{part:,} of {whole:,} tokens ({part / whole:.1%})" for part, whole in counts)
    causes = f"seen under {texts[0].min_count} times, longer than {MAX_WORD_BYTES} bytes or past --max-words"
    return f"Left out {shares}, of words {causes}."
