"""`jgalign.train`: Gaussian embeddings from text."""

import contextlib
import dataclasses
import tempfile
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np

from jgalign.embedding import Embedding
from jgalign.io.errors import InputError
from jgalign.io.output import claimed
from jgalign.io.vectors import Table
from jgalign.options import CHECKPOINT_SECONDS, MIN_COUNT, TRAIN_MAX_WORDS
from jgalign.settings import Progress, check_static
from jgalign.training import schedule, trainer
from jgalign.training.config import Config
from jgalign.training.text import Text
from jgalign.workflows import arguments, run_settings, runs
from jgalign.workflows.arguments import FileName, VectorReader, Vectors
from jgalign.workflows.corpora import CorpusInput, CorpusReader


@dataclasses.dataclass(frozen=True, kw_only=True)
class Preset:
    """The values of the settings that the caller leaves out."""

    config: Config = dataclasses.field(default_factory=Config)
    min_count: int = MIN_COUNT
    epochs: int | None = None
    subsampling: float = schedule.SUBSAMPLING
    spelling: float = 1.0
    first_variance: float = trainer.INITIAL_VARIANCE


PRESETS = {
    "default": Preset(),
    # Section 4.1 of the paper gives the covariance, the rates, the minimum count and the epochs. The rest are ours.
    "paper": Preset(
        config=Config(covariance="diagonal", rate=0.05, variance_rate=0.05, window=3, margin=2.0, max_length=8.0),
        min_count=101,
        epochs=3,
        subsampling=1e-4,
        spelling=0,
        first_variance=1.0,
    ),
}


@dataclasses.dataclass(frozen=True)
class TrainedWords:
    """A vocabulary and its Gaussians.

    Attributes:
        words: The vocabulary, most frequent first.
        embedding: A Gaussian for each word, as `align` takes it.
        counts: How often each word occurs in the corpus.
        tokens: The length of the corpus, including words outside the vocabulary.
        epochs: The number of passes over the corpus.
        min_count: Words that occur less often were left out.
        initialised: How many words took their first mean from `init`.
    """

    words: list[str] = dataclasses.field(repr=False)
    embedding: Embedding = dataclasses.field(repr=False)
    counts: np.ndarray = dataclasses.field(repr=False)
    tokens: int
    epochs: int
    min_count: int
    initialised: int = 0

    @property
    def tokens_left_out(self) -> int:
        """How many tokens of the corpus are outside the vocabulary."""
        return self.tokens - int(self.counts.sum())

    def table(self) -> Table:
        """The words with NumPy arrays, for `jgalign.io.vectors.write_table`."""
        return Table(self.words, *jax.device_get(self.embedding))


def train(
    corpus: CorpusInput,
    *,
    init: Vectors | None = None,
    preset: Literal["default", "paper"] = "default",
    dimension: int | None = None,
    epochs: int | None = None,
    min_count: int | None = None,
    max_words: int = TRAIN_MAX_WORDS,
    subsampling: float | None = None,
    spelling: float | None = None,
    seed: int = 0,
    raw: bool = False,
    keep_case: bool = False,
    tokenised: bool = False,
    text_field: str | None = None,
    encoding: str = "utf-8",
    read_vectors: VectorReader | None = None,
    checkpoint: FileName | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    progress: Progress | None = None,
    **settings: Any,
) -> TrainedWords:
    """Train Gaussian embeddings on text, as `jgalign train` does. A setting that is None comes from the preset.

    Args:
        corpus: A file or a folder, a list of `Path` objects, or sentences. A sentence is a string with spaces between
            its tokens, or a list of tokens. The corpus is read once, so it may be a generator.
        init: Vectors that give the first means and the dimension: a file, a `Table`, or a mapping from words.
        preset: "paper" fine-tunes `init` by the paper's protocol.
        dimension: The length of a mean.
        epochs: Passes over the corpus; by default, more for a shorter one.
        min_count: Words that occur less often are left out.
        max_words: The largest vocabulary.
        subsampling: word2vec's threshold for dropping frequent words, or 0 to keep all.
        spelling: The weight of character n-grams in the result, or 0.
        seed: It decides the first means and every batch.
        raw: The text is not tokenised. It is cut into words and put in lower case.
        keep_case: With `raw`, leave the letter case as it is.
        tokenised: Take every token as it stands, even if the text looks like prose.
        text_field: The field of JSON Lines that holds the text, if that is not "text".
        encoding: The encoding of the files.
        read_vectors: A function that reads the file `init`, in place of `read_table` with its defaults.
        checkpoint: A file for the state of the training. If it exists, the training resumes from it, and a checkpoint
            from other text or settings is refused. Delete it once you have stored the result.
        checkpoint_seconds: The time between checkpoints.
        progress: Called with a stage's name, how much of the stage is done, and its total.
        **settings: Other fields of `jgalign.training.config.Config`, such as `covariance`, `window` and `rate`.

    >>> trained = train(["the cat sat", "the dog sat"] * 5, dimension=8, epochs=1)
    >>> trained.words, trained.embedding.mean.shape
    (['the', 'sat', 'cat', 'dog'], (4, 8))
    """
    arguments.check_choice("preset", preset, PRESETS)
    if preset == "paper" and init is None:
        raise InputError("--preset paper", "fine-tunes given vectors, and needs --init")
    overrides = {"min_count": min_count, "epochs": epochs, "subsampling": subsampling, "spelling": spelling}
    chosen = dataclasses.replace(PRESETS[preset], **arguments.given(overrides))
    config = dataclasses.replace(chosen.config, **arguments.given({"dimension": dimension, **settings}))
    check_static(config)
    arguments.check_integers(0, seed=seed)
    arguments.check_integers(1, epochs=epochs)
    arguments.check_numbers({**settings, **overrides, "checkpoint_seconds": checkpoint_seconds})
    reader = CorpusReader(
        min_count=chosen.min_count,
        max_words=max_words,
        raw=raw,
        keep_case=keep_case,
        tokenised=tokenised,
        text_field=text_field,
        encoding=encoding,
    )
    report, state_file = arguments.detailed(progress), None if checkpoint is None else Path(checkpoint)

    first, init_name = None, arguments.name_of(init, "init")
    if init is not None:
        first = arguments.vector_table(init, "init", encoding, read_vectors)
        config = dataclasses.replace(config, dimension=first.vectors.shape[1])
        if dimension not in (None, config.dimension):
            raise InputError(init_name, f"has dimension {config.dimension}; leave out --dimension")

    with (
        claimed(state_file) if state_file else contextlib.nullcontext(),
        # The system's temporary folder may be in memory, and too small for a corpus.
        tempfile.TemporaryFile(dir=state_file.parent if state_file else None) as scratch,
    ):
        numbered = reader.read(corpus, "corpus", scratch, [state_file] if state_file else [], report)
        means = init_digest = None
        if first is not None:
            means = first.lookup(numbered.words)
            if not means.any():
                raise InputError(init_name, f"has a vector for none of the corpus's {len(numbered.words)} words")
            init_digest = run_settings.digest(first.lookup(numbered.words, exact=True))
        text = Text(numbered, config, chosen.epochs, chosen.subsampling, chosen.spelling, seed)
        run = runs.Run(text, text.init(means, chosen.first_variance), state_file, init_digest)
        runs.finish([run], checkpoint_seconds, report)

    embedding = text.embedding(run.state)
    if not np.isfinite(np.asarray(embedding.mean)).all():
        raise InputError("--rate", "is so high that training overflowed")
    initialised = 0 if means is None else int(np.count_nonzero(means.any(axis=1)))
    return trained_words(text, embedding, chosen.min_count, initialised)


def trained_words(text: Text, embedding: Embedding, min_count: int, initialised: int = 0) -> TrainedWords:
    """An embedding with the vocabulary and the size of the text that it was trained on."""
    corpus = text.corpus
    return TrainedWords(corpus.words, embedding, corpus.counts, corpus.tokens, text.passes, min_count, initialised)
