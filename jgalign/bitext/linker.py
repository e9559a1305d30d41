"""A trained model that stays ready for new text, a pair or a few thousand at a time."""

from collections.abc import Sequence

import numpy as np

from jgalign.bitext.batches import Prepared, without_table
from jgalign.bitext.decoding import Links, decode, decode_posteriors
from jgalign.bitext.encoded import Encode, plain_metric, with_encoder
from jgalign.bitext.lookup import Lookup
from jgalign.bitext.shapes import FEW_LENGTHS
from jgalign.bitext.text import Bitext
from jgalign.bitext.training import Trained
from jgalign.options import LINK_MODE


class Linker:
    """Links for new pairs in milliseconds. It learns nothing from them, and its memory does not grow.

    Args:
        trained: From `train` or `read_link_model`.
        encode: An encoder. A model that was trained with one needs the same one. For other models it is optional.
        mode: As in `link`.

    >>> from jgalign.bitext.batches import prepare
    >>> from jgalign.bitext.config import Config
    >>> from jgalign.bitext.training import train
    >>> text = Bitext.from_pairs([("the cat", "le chat"), ("the dog", "le chien"), ("a cat", "un chat")])
    >>> linker = Linker(train(prepare(text, Config()), Config()))
    >>> [link[:2] for link in linker("a dog", "un chien")]
    [(0, 0), (1, 1)]
    """

    def __init__(self, trained: Trained, encode: Encode | None = None, mode: str = LINK_MODE) -> None:
        if trained.encoder and not encode:
            raise ValueError(f"the model was trained with the encoder {trained.encoder.name}, and needs it")
        self.lookup, self.encode, self.mode = Lookup(trained), encode, mode
        self.metric = trained.encoder.metric if trained.encoder else None
        if encode:
            width = encode([["a"]])[0].states.shape[1]
            self.metric = self.metric or plain_metric(np.eye(width, dtype=np.float32))
            if (known := len(self.metric.matrix)) != width:
                raise ValueError(f"the model was trained on states of {known} numbers, and not of {width}")
            if trained.encoder:
                trained.encoder.check(encode)

    def __call__(self, source: str | Sequence[str], target: str | Sequence[str]) -> list[tuple[int, int, float]]:
        """One pair's links, as source position, target position and probability. A string is split at its spaces."""
        links = self.link(Bitext.from_pairs([(source, target)]))
        return list(zip(links.source.tolist(), links.target.tolist(), links.probability.tolist(), strict=True))

    def link(self, text: Bitext) -> Links:
        """The links of many pairs, which is faster than one by one."""
        prepared = self.prepare(text)
        return decode(prepared, self.lookup.for_text(text), self.lookup.config, self.mode)

    def posterior_matrix(self, text: Bitext, line: int) -> np.ndarray:
        """The probability of every link of the pair with index `line`, with a row for each source word."""
        return decode_posteriors(self.prepare(text), self.lookup.for_text(text), self.lookup.config, line)

    def prepare(self, text: Bitext) -> Prepared:
        """The text as batches, with the encoder's similarities if there is one."""
        prepared = without_table(text, self.lookup.config)
        return with_encoder(prepared, self.encode, self.metric)[0] if self.encode else prepared

    def warm_up(self, longest: int = 128) -> None:
        """Compile the shapes of all single pairs of up to `longest` words, or as many pieces with an encoder."""
        for length in FEW_LENGTHS[: np.searchsorted(FEW_LENGTHS, longest) + 1].tolist():
            self(["a"] * length, ["b"] * length)
