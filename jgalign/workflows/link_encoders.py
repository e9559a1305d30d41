"""The encoder of `link`: which one to load, and what a saved model records of it."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path

from jgalign.bitext.encoded import Encode
from jgalign.bitext.similarity import Metric
from jgalign.bitext.text import Bitext
from jgalign.bitext.training import EncoderNote
from jgalign.encoders.encoder import Encoder
from jgalign.io.encoder import read_encoder
from jgalign.io.errors import InputError
from jgalign.settings import Progress
from jgalign.workflows.arguments import FileName

# A saved model recognises its encoder by the states of this many words from each side.
PROBE_WORDS = 8
# The name that a model records for an encoder that was passed as a function, and so cannot be loaded again.
UNNAMED = "a Python function"


@dataclasses.dataclass(frozen=True)
class EncoderChoice:
    """The arguments of `link` that concern the encoder."""

    encoder: FileName | Encode | None
    layer: int | None
    progress: Progress | None
    announce: Callable[[str], None]

    def __post_init__(self) -> None:
        if self.layer is not None and not self.name:
            raise InputError("--layer", "needs --encoder with a model's name or folder")

    @property
    def name(self) -> str | None:
        """The encoder's name or folder, if it was given by one."""
        return os.fspath(self.encoder) if isinstance(self.encoder, str | os.PathLike) else None

    def load(self, layer: int | None = None) -> Encode | None:
        """The chosen encoder, if any. `layer` replaces the chosen layer."""
        if not self.name:
            return self.encoder if callable(self.encoder) else None
        layer = self.layer if layer is None else layer
        return read_encoder(self.name, layer, progress=self.progress, announce=self.announce)

    def load_for(self, note: EncoderNote | None, model: Path) -> Encode | None:
        """The encoder for a trained `model`: the chosen one, or else the one in its `note`."""
        if not note or callable(self.encoder):
            return self.load()
        if self.layer not in (None, note.layer):
            raise InputError("--layer", f"cannot change in a model that was trained on layer {note.layer}")
        if self.name not in (None, note.name):
            return self.load(note.layer)
        if note.name == UNNAMED:
            raise InputError(model, f"was trained with {UNNAMED} as its encoder; pass that encoder again")

        def announce(text: str) -> None:
            self.announce(f"{model} was trained with an encoder; {text}")

        try:
            return read_encoder(
                note.name, note.layer, revision=note.revision, progress=self.progress, announce=announce
            )
        except InputError as error:
            raise InputError(model, f"needs its encoder, {error}; if that has moved, pass --encoder") from None

    def note(self, encode: Encode, metric: Metric, text: Bitext, *, probe: bool) -> EncoderNote:
        """What a model trained on `text` records of its encoder. The `probe` costs a call of the encoder."""
        name = self.name or UNNAMED
        if self.name and Path(name).is_dir():
            name = str(Path(name).resolve())
        layer, revision = (len(encode.layers), encode.revision) if isinstance(encode, Encoder) else (0, None)
        words = [word for side in text for word in side.words[:PROBE_WORDS]]
        return EncoderNote._make([name, layer, metric, revision, (words, encode([words])[0].states) if probe else None])
