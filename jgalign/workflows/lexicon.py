"""`jgalign.lexicon`: translations from two texts that need not be translations of each other."""

import contextlib
import dataclasses
import functools
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

from jgalign.alignment.align import align_words
from jgalign.alignment.config import Config as AlignmentConfig
from jgalign.alignment.status import Status
from jgalign.embedding import Embedding
from jgalign.io.checkpoint import read_checkpoint, write_checkpoint
from jgalign.io.errors import InputError
from jgalign.io.lexicon import known_rows
from jgalign.io.output import claimed
from jgalign.mapping import Mapping
from jgalign.options import (
    CHECKPOINT_SECONDS,
    COSTLY_STARTS,
    DIMENSION,
    LEXICON_MAX_WORDS,
    MAX_STARTS,
    MIN_COUNT,
    ROUNDS,
)
from jgalign.retrieval.ranking import rank_translations
from jgalign.settings import Progress, check_static
from jgalign.training import together
from jgalign.training.config import Config
from jgalign.training.text import Text
from jgalign.workflows import arguments, run_settings, runs
from jgalign.workflows.arguments import Dictionary, FileName
from jgalign.workflows.corpora import CorpusInput, CorpusReader, corpus_name
from jgalign.workflows.train import TrainedWords, trained_words

# The checkpoints of each side's training and of the rounds. A run with other settings refuses them.
SIDE_CHECKPOINTS, ROUNDS_CHECKPOINT = ("src.checkpoint", "tgt.checkpoint"), "rounds.checkpoint"
# Each side's finished training after a refused alignment. A run with other settings ignores these and trains again.
KEPT_CHECKPOINTS = "apart-src.checkpoint", "apart-tgt.checkpoint"
CHECKPOINTS = ROUNDS_CHECKPOINT, *SIDE_CHECKPOINTS, *KEPT_CHECKPOINTS
PHASES = "read", "train", "align", "together"

Sides = tuple[Embedding, Embedding]


@dataclasses.dataclass(frozen=True)
class Lexicon:
    """What `lexicon` finds. Look at `status.aligned` first.

    Attributes:
        entries: Each source word, its best translation and the chance that this is right, most frequent word first.
            A word with no partner has no entry, and there are none unless the verdict is `aligned`.
        source: The source's words and Gaussians: in the space that it shares with the target if the verdict is
            `aligned`, and otherwise as they were trained apart.
        target: The same for the target.
        status: The verdict on the first alignment.
        mapping: The first alignment. It maps the embeddings as they were trained apart.
        masks: For each side, False for the words that the alignment left out as a copy of the other side.
        known_pairs: How many known pairs were given and used, or None if there were none.
        seconds: The time spent on reading, training apart, aligning and training together.
    """

    entries: list[tuple[str, str, float]] = dataclasses.field(repr=False)
    source: TrainedWords
    target: TrainedWords
    status: Status
    mapping: Mapping = dataclasses.field(repr=False)
    masks: tuple[np.ndarray, np.ndarray] = dataclasses.field(repr=False)
    known_pairs: dict[str, int] | None
    seconds: dict[str, float]


def lexicon(
    source: CorpusInput,
    target: CorpusInput,
    *,
    dictionary: Dictionary | None = None,
    identical: bool = False,
    rounds: int = ROUNDS,
    dimension: int = DIMENSION,
    epochs: int | None = None,
    min_count: int = MIN_COUNT,
    max_words: int = LEXICON_MAX_WORDS,
    max_starts: int = MAX_STARTS,
    costly_starts: int = COSTLY_STARTS,
    seed: int = 0,
    raw: bool = False,
    keep_case: bool = False,
    tokenised: bool = False,
    text_field: str | None = None,
    encoding: str = "utf-8",
    checkpoints: FileName | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    progress: Progress | None = None,
) -> Lexicon:
    """Learn translations from two texts, as `jgalign lexicon` does.

    Each text is trained apart, the two are aligned and, if the verdict is `aligned`, they are trained together.
    The options that are not listed here are those of `train`.

    Args:
        source: A corpus in any form that `train` takes.
        target: A corpus in the other language.
        dictionary: Known translations: a file, a mapping from words to words, or pairs of words.
        identical: Take words that are spelled the same on both sides as known translations.
        rounds: Rounds of training together, after the first alignment.
        max_starts: The most transport starts that the alignment tries.
        costly_starts: The most component starts that it tries after those.
        checkpoints: A folder for checkpoints, from which an interrupted call resumes. After a refused alignment it
            keeps the training for another try. Delete the checkpoints once you have stored the result.
    """
    config, search = Config(dimension=dimension), AlignmentConfig(max_starts=max_starts, costly_starts=costly_starts)
    check_static(config)
    check_static(search)
    arguments.check_integers(0, rounds=rounds, seed=seed)
    arguments.check_integers(1, epochs=epochs)
    arguments.check_numbers({"checkpoint_seconds": checkpoint_seconds})
    reader = CorpusReader(
        min_count=min_count,
        max_words=max_words,
        raw=raw,
        keep_case=keep_case,
        tokenised=tokenised,
        text_field=text_field,
        encoding=encoding,
    )
    report, folder = arguments.detailed(progress), None if checkpoints is None else Path(checkpoints)
    times = [time.monotonic()]

    with contextlib.ExitStack() as stack:
        if folder:
            stack.enter_context(claimed(folder / ROUNDS_CHECKPOINT))

        def read(corpus: CorpusInput, argument: str) -> Text:
            scratch = stack.enter_context(tempfile.TemporaryFile(dir=folder))
            own_files = [folder / name for name in CHECKPOINTS] if folder else []
            return Text(reader.read(corpus, argument, scratch, own_files, report), config, epochs, seed=seed)

        pairs = None if dictionary is None else arguments.dictionary_pairs(dictionary, encoding)
        names = (
            arguments.name_of(dictionary, "dictionary"),
            corpus_name(source, "source"),
            corpus_name(target, "target"),
        )
        texts = read(source, "source"), read(target, "target")
        words = texts[0].corpus.words, texts[1].corpus.words
        known, known_counts = known_rows(pairs, *words, names, identical=identical)
        apart = [_side_run(text, side, folder) for side, text in enumerate(texts)]
        settings = run_settings.of_rounds(
            apart[0].settings, apart[1].settings, run_settings.digest(known), rounds, max_starts, costly_starts
        )
        joint = _Rounds(apart, rounds, settings, folder / ROUNDS_CHECKPOINT if folder else None)
        times.append(time.monotonic())

        runs.finish(apart, checkpoint_seconds, report)
        for run in apart:
            run.save()
        sides = texts[0].embedding(apart[0].state), texts[1].embedding(apart[1].state)
        times.append(time.monotonic())

        found = align_words(jax.random.key(seed), *sides, words, search, dictionary=known, progress=report)
        mapping, status, source_mask, target_mask = jax.device_get(found)
        times.append(time.monotonic())

        entries = []
        if status.aligned:
            sides = joint.finish((mapping.map_source(sides[0]), mapping.map_target(sides[1])), report)
            report("translating")
            entries = _entries(sides, words)
        elif folder:
            _keep_training(folder)
        times.append(time.monotonic())

    return Lexicon(
        entries,
        trained_words(texts[0], sides[0], min_count),
        trained_words(texts[1], sides[1], min_count),
        status,
        mapping,
        (source_mask, target_mask),
        known_counts,
        dict(zip(PHASES, np.diff(times).tolist(), strict=True)),
    )


def _side_run(text: Text, side: int, folder: Path | None) -> runs.Run:
    """One side's training, resumed from where an interrupted or a refused run has left it."""
    run = runs.Run(text, text.init(), folder / SIDE_CHECKPOINTS[side] if folder else None)
    if folder and not run.done and (folder / KEPT_CHECKPOINTS[side]).exists():
        with contextlib.suppress(InputError):
            run.resume(folder / KEPT_CHECKPOINTS[side])
    return run


def _keep_training(folder: Path) -> None:
    """After a refused alignment, rename the checkpoints so that they do not block a try with other settings."""
    (folder / ROUNDS_CHECKPOINT).unlink(missing_ok=True)
    for name, kept in zip(SIDE_CHECKPOINTS, KEPT_CHECKPOINTS, strict=True):
        (folder / name).replace(folder / kept)


class _Rounds:
    """Training together. The checkpoint is read at once, so that one from another run is refused before any work."""

    def __init__(
        self, apart: list[runs.Run], count: int, settings: run_settings.Settings, checkpoint: Path | None
    ) -> None:
        self.apart, self.count, self.settings, self.checkpoint = apart, count, settings, checkpoint
        self.done, self.state = 0, None
        if checkpoint and checkpoint.exists():
            means = [run.state.words.parameters[:, : run.text.config.dimension] for run in apart]
            embeddings = Embedding(means[0], means[0]), Embedding(means[1], means[1])
            like = together.State((apart[0].state, apart[1].state), embeddings)
            differences = functools.partial(run_settings.differences, settings)
            self.done, self.state = read_checkpoint(
                checkpoint, settings, like, differences, migrate=run_settings.rounds_from_version_1
            )

    def finish(self, aligned: Sides, progress: Progress) -> Sides:
        """Both sides after the last round. Training apart must have ended, and `aligned` is the first alignment."""
        (source, target), rounds = self.apart, range(self.done, self.count)
        apart = source.state, target.state
        state = self.state or together.State(apart, aligned)
        states = together.run(state, apart, (source.text, target.text), rounds, progress)
        for number, state in zip(rounds, states, strict=True):
            if self.checkpoint:
                write_checkpoint(self.checkpoint, self.settings, number + 1, state)
        return state.aligned


def _entries(sides: Sides, words: tuple[list[str], list[str]]) -> list[tuple[str, str, float]]:
    indices, confidence, _ = jax.device_get(rank_translations(*sides, words=words))
    best = zip(words[0], indices[:, 0].tolist(), confidence[:, 0].tolist(), strict=True)
    return [(word, words[1][index], chance) for word, index, chance in best if index >= 0]
