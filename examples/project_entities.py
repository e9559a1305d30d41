"""Named entities that are marked in English, carried over to translations that no tagger was trained for.

    python examples/project_entities.py [ENCODER]

It needs the extra for encoders. The entities would come from a tagger, or from a corpus that is labelled in English.
"""

import sys

from jgalign.bitext.batches import prepare
from jgalign.bitext.config import Config
from jgalign.bitext.decoding import link
from jgalign.bitext.encoded import with_encoder
from jgalign.bitext.spans import project_spans
from jgalign.bitext.text import Bitext
from jgalign.bitext.training import train
from jgalign.io.encoder import read_encoder
from jgalign.io.tokens import tokenise

# Each span is its first English word, the one past its last, and its label.
LABELLED = [
    ("Marie Curie was born in Warsaw.", "Marie Curie nació en Varsovia.", [(0, 2, "PER"), (5, 6, "LOC")]),
    ("The European Union meets in Brussels.", "En Bruselas se reúne la Unión Europea.", [(1, 3, "ORG"), (5, 6, "LOC")]),
]

pairs = [(tokenise(english)[0], tokenise(other)[0]) for english, other, _ in LABELLED]
encoder = read_encoder(sys.argv[1] if sys.argv[1:] else "sentence-transformers/LaBSE")
prepared, _ = with_encoder(prepare(Bitext.from_pairs(pairs), Config()), encoder)
for (_, words), (*_, spans), links in zip(
    pairs, LABELLED, link(train(prepared, Config()), prepared).sentences(), strict=True
):
    for start, end, label in project_spans(spans, links):
        print(label, " ".join(words[start:end]))
