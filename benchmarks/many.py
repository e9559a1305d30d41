"""The novels of several languages in one space, beside each pair aligned by itself."""

import argparse
import itertools

import jax
import numpy as np

import jgalign
from benchmarks.data import LEXICON_WORDS, accuracy, add_data_argument
from jgalign.io.lexicon import read_lexicon
from jgalign.io.vectors import read_table


def lexicon(data, tables, source, target):
    """A test lexicon. Between two languages other than English, it goes through English."""

    def entries(first, second):
        grouped = {}
        for left, right in read_lexicon(data / f"dictionaries/{first}-{second}.txt.xz"):
            grouped.setdefault(left, set()).add(right)
        return grouped

    if "en" in (source, target):
        words = entries(source, target)
    else:
        onward = entries("en", target)
        words = {
            word: set().union(*(onward.get(each, ()) for each in via)) for word, via in entries(source, "en").items()
        }
    rows = tables[target].rows()
    gold = {
        row: [rows[each] for each in words.get(word, ()) if each in rows]
        for row, word in enumerate(tables[source].words)
    }
    return dict([entry for entry in gold.items() if entry[1]][1:LEXICON_WORDS:3])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--languages", nargs="+", default=["en", "fr", "de", "es"])
    options = parser.parse_args()
    tables = {name: read_table(options.data / f"vectors/novels.{name}.npz") for name in options.languages}
    vectors, key = {name: table.vectors for name, table in tables.items()}, jax.random.key(0)
    maps = jgalign.align_many(key, list(vectors.values())).maps
    joint = {name: space_map.apply(vectors[name]) for name, space_map in zip(vectors, maps, strict=True)}
    print("| | Pair by pair | In one space |\n|---|---|---|")
    scores = []
    for first, second in itertools.combinations(vectors, 2):
        mapping, status = jgalign.align_with_progress(key, vectors[first], vectors[second], progress=lambda *_: None)
        alone = {first: mapping.map_source(vectors[first]), second: mapping.map_target(vectors[second])}
        for source, target in ((first, second), (second, first)):
            gold = lexicon(options.data, tables, source, target)
            scores.append([accuracy(space[source], space[target], gold) for space in (alone, joint)])
            print(f"| {source}-{target} | {scores[-1][0]:.1f} ({status.verdict}) | {scores[-1][1]:.1f} |", flush=True)
    print("| Mean | {:.1f} | {:.1f} |".format(*np.mean(scores, axis=0)))


if __name__ == "__main__":
    main()
