"""The words whose meaning differs most between two corpora of one language, with their neighbours in each.

    python examples/meaning_shift.py FIRST SECOND

Both are files of vectors, the most frequent words first. Most shared words mean the same, so they fix the map.
"""

import sys
from pathlib import Path

import numpy as np

import jgalign
from jgalign.io.vectors import read_table
from jgalign.ops.neighbours import nearest_neighbours
from jgalign.ops.normalise import unit

# A rare word's vector is noisy, and would seem to have moved.
FREQUENT, SHOWN, NEIGHBOURS = 2000, 15, 4

tables = [read_table(Path(name)) for name in sys.argv[1:3]]
second = tables[1].rows()
pairs = np.array([(row, second[word]) for row, word in enumerate(tables[0].words) if word in second])
# Historical embeddings have a zero row for each word that a period lacks.
pairs = pairs[tables[0].vectors[pairs[:, 0]].any(axis=1) & tables[1].vectors[pairs[:, 1]].any(axis=1)]
mapping = jgalign.fit(tables[0].vectors[pairs[:, 0]], tables[1].vectors[pairs[:, 1]])

pairs = pairs[pairs.max(axis=1) < FREQUENT]
x, y = (unit(side.apply(table.vectors[rows])) for side, table, rows in zip(mapping, tables, pairs.T, strict=True))
cosines = np.asarray((x * y).sum(axis=1))
for place in np.argsort(cosines)[:SHOWN]:
    senses = []
    for table, row in zip(tables, pairs[place], strict=True):
        query, present = table.vectors[row, None], table.vectors.any(axis=1)
        nearest = nearest_neighbours(query, table.vectors, NEIGHBOURS + 1, mask=present).indices[0, 1:]
        senses.append(" ".join(table.words[index] for index in nearest.tolist()))
    print(f"{tables[0].words[pairs[place, 0]]}\t{cosines[place]:.2f}\t{senses[0]}\t{senses[1]}")
