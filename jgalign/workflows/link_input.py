"""How `link` reads parallel text: all at once for training, or in parts for a trained model."""

import collections
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from jgalign.bitext.text import MAX_TOKENS
from jgalign.io.bitext import arriving_pairs, read_pairs
from jgalign.io.errors import InputError
from jgalign.io.output import is_stream
from jgalign.io.passages import Passage, parts, passage
from jgalign.io.segmentation import check_segmented
from jgalign.workflows.arguments import check_integers, name_of

# A file cannot have these inside a sentence. Spaces in their place keep the offsets of raw text.
AS_SPACES = str.maketrans("\t\r\n", "   ")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ParallelText:
    """The arguments of `link` that say where the text is and how it is cut into words."""

    pairs: Any
    target: Any
    columns: Sequence[int] | None
    encoding: str
    raw: bool
    tokenised: bool
    on_bad_line: Callable[[InputError], None] | None

    def __post_init__(self) -> None:
        if self.target is not None and isinstance(self.target, str | os.PathLike) != self.in_files:
            raise InputError("target", "must be a file if the source is one, and sentences otherwise")
        if self.columns is not None:
            if self.target is not None or not self.in_files or len(self.columns) != 2 or len(set(self.columns)) != 2:
                raise InputError("--columns", "names two different columns of one file")
            check_integers(0, columns=min(self.columns))
        if self.live and (self.target is not None or not self.in_files):
            raise InputError("on_bad_line", "needs one file or pipe that holds both sides")

    @property
    def in_files(self) -> bool:
        """Whether the text is in files, and not in memory."""
        return isinstance(self.pairs, str | os.PathLike)

    @property
    def live(self) -> bool:
        """Whether each line is linked as it arrives."""
        return self.on_bad_line is not None

    @property
    def names(self) -> tuple[Path, Path]:
        """What error messages call the source and the target side."""
        source = name_of(self.pairs, "pairs")
        return source, source if self.target is None else name_of(self.target, "target")

    def whole(self) -> Passage:
        """The whole text, to train on."""
        found = self._passage(self._read(), 1)
        if not found.text.source.words:
            limit = f", and at most {MAX_TOKENS:,} tokens on each; give a sentence a line" if found.too_long else ""
            raise InputError(self.names[0], f"holds no pair with words on both sides{limit}")
        return found

    def in_parts(self) -> Iterator[Passage]:
        """The text in parts of a bounded size. In live text, a bad line is reported and becomes an empty pair."""
        if self.on_bad_line:
            check = not (self.tokenised or self.raw)
            blocks = arriving_pairs(self.names[0], self.encoding, self._columns(), self.on_bad_line, check=check)
        else:
            if self.in_files and not any(map(is_stream, self.names)):
                # A first pass finds a fault anywhere in the files before the work starts.
                collections.deque(self._read(), 0)
            blocks = parts(self._read())
        first = 1
        for block in blocks:
            yield self._passage(block, first)
            first += len(block)
        if first == 1 and self.in_files and not self.live:
            raise InputError(self.names[0], "holds no pair with words on both sides")

    def _columns(self) -> tuple[int, int] | None:
        return None if self.columns is None else (self.columns[0], self.columns[1])

    def _read(self) -> Iterator[Sequence[Any]]:
        if self.in_files:
            target = None if self.target is None else self.names[1]
            return read_pairs(self.names[0], target, self.encoding, self._columns())
        pairs = self.pairs if self.target is None else zip(self.pairs, self.target, strict=True)
        return (self._checked(pair, number) for number, pair in enumerate(pairs, 1))

    def _checked(self, pair: Any, number: int) -> list[Any]:
        """A pair from memory, as two strings or lists of tokens."""
        if isinstance(pair, str) or not isinstance(pair, Iterable) or len(sides := list(pair)) != 2:
            raise InputError(self.names[0], f"expected (source, target), but found {pair!r:.60}", number)
        for place, side in enumerate(sides):
            if isinstance(side, str):
                sides[place] = side.translate(AS_SPACES)
                continue
            sides[place] = list(side) if isinstance(side, Iterable) else [side]
            if self.raw or not all(isinstance(token, str) for token in sides[place]):
                expected = "a string" if self.raw else "a string or a list of strings"
                raise InputError(self.names[place], f"expected {expected}, but found {side!r:.60}", number)
        return sides

    def _passage(self, pairs: Iterable[Sequence[str]], first: int) -> Passage:
        found = passage(pairs, self.names, first, raw=self.raw)
        if first == 1 and not (self.tokenised or self.raw or self.live):
            for name, side in zip(self.names, found.text, strict=True):
                check_segmented(name, zip(side.words, side.counts().tolist(), strict=True))
        return found
