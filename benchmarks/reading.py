"""Reading 200,000 x 300 text vectors beside gensim's loader, as whole processes."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.process import measure

WORDS, DIMENSION = 200_000, 300
READERS = {
    "gensim": "import sys, gensim; gensim.models.KeyedVectors.load_word2vec_format(sys.argv[1])",
    "jgalign": "import sys, jgalign.io.vectors as io; io.read_table(sys.argv[1])",
}


def main():
    rows = [" ".join(f"{x:.4f}" for x in row) for row in np.random.default_rng(0).normal(0, 0.1, (1000, DIMENSION))]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "vectors.vec")
        with open(path, "w") as file:
            file.write(f"{WORDS} {DIMENSION}\n")
            file.writelines(f"word{row} {rows[row % len(rows)]} \n" for row in range(WORDS))
        costs = {name: measure([sys.executable, "-c", program, path]) for name, program in READERS.items()}
    print(costs, f"{costs['gensim'].seconds / costs['jgalign'].seconds:.1f} times as fast")


if __name__ == "__main__":
    main()
