"""How `train` and `lexicon` read a corpus, from files or from sentences in memory."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from jgalign.io.corpus import number_tokens, text_files
from jgalign.io.documents import sentence_blocks, text_blocks
from jgalign.io.errors import InputError
from jgalign.io.vectors import Table, check_writable
from jgalign.text.corpus import Corpus
from jgalign.workflows.arguments import DetailedProgress, FileName, check_integers

CorpusInput = FileName | Sequence[os.PathLike[str]] | Iterable[str] | Iterable[Sequence[str]]


def corpus_files(paths: Sequence[Path], outputs: Iterable[Path]) -> list[Path]:
    """The files of a corpus, without the `outputs` that an earlier run has left in one of its folders."""
    own = {path.resolve() for path in outputs} - {path.resolve() for path in paths}
    if not (files := [path for path in text_files(paths) if path.resolve() not in own]):
        raise InputError(paths[0], "holds no files")
    return files


def corpus_name(corpus: CorpusInput, argument: str) -> Path:
    """What an error message calls a corpus: its first path, or the name of the `argument` if it is in memory."""
    return (_paths(corpus, argument) or [Path(argument)])[0]


@dataclasses.dataclass(frozen=True, kw_only=True)
class CorpusReader:
    """The options of `train` that decide how text is cut into words, and which words are kept."""

    min_count: int
    max_words: int
    raw: bool
    keep_case: bool
    tokenised: bool
    text_field: str | None
    encoding: str

    def __post_init__(self) -> None:
        check_integers(1, min_count=self.min_count)
        check_integers(2, max_words=self.max_words)
        if self.keep_case and not self.raw:
            raise InputError("--keep-case", "needs --raw; tokenised text always keeps its case")

    def read(
        self, corpus: Any, argument: str, scratch: BinaryIO, checkpoints: Iterable[Path], progress: DetailedProgress
    ) -> Corpus:
        """Read a `CorpusInput` into the `scratch` file. The run's own `checkpoints` are not part of the text."""
        if paths := _paths(corpus, argument):
            files = corpus_files(paths, checkpoints)
            name = files[0]
            blocks: Iterable[bytes] = (
                block for file in files for block in text_blocks(file, self.encoding, self.text_field, raw=self.raw)
            )
        else:
            name = Path(argument)
            blocks = sentence_blocks(name, corpus)
        found = number_tokens(
            name,
            blocks,
            scratch,
            self.min_count,
            self.max_words,
            lambda tokens: progress("reading", detail=f" {tokens:,} tokens"),
            tokenised=self.tokenised,
            split=self._raw_words if self.raw else None,
        )
        # A word that no .npz file can hold is refused now, and not after the training.
        check_writable(name, Table(found.words, np.empty(0)), Path("vectors.npz"))
        return found

    def _raw_words(self, line: str) -> list[str]:
        from jgalign.io.tokens import word_spans

        return [word for word, _, _ in word_spans(line if self.keep_case else line.lower())]


def _paths(corpus: Any, argument: str) -> list[Path]:
    """The files and folders that `corpus` names, or none if it holds sentences."""
    if isinstance(corpus, str) and "\n" in corpus:
        raise InputError(argument, "is one string, which is taken for a file's name; pass text.splitlines()")
    if isinstance(corpus, str | os.PathLike):
        return [Path(corpus)]
    if not isinstance(corpus, Sequence) or not corpus:
        return []
    if all(isinstance(item, os.PathLike) for item in corpus):
        return list(map(Path, corpus))
    if all(isinstance(item, str) and os.path.isfile(item) for item in corpus):
        raise InputError(argument, "is a list of strings, which are taken for sentences; pass files as Path objects")
    return []
