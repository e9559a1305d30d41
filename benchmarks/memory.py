"""Time and peak memory of `align` and `translate` on two large synthetic files."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.process import JGALIGN, measure
from jgalign.io.vectors import Table, write_table


def write_pair(folder, count):
    random = np.random.default_rng(0)
    vectors = random.standard_normal((count, 300), np.float32)
    vectors += random.standard_normal((200, 300), np.float32)[random.integers(200, size=count)]
    vectors *= np.arange(1, 301) ** -0.4
    words = [f"w{row}" for row in range(count)]
    write_table(folder / "a.vec", Table(words, vectors))
    vectors = vectors @ np.linalg.qr(random.standard_normal((300, 300), np.float32))[0]
    vectors += 0.05 * random.standard_normal(vectors.shape, np.float32)
    write_table(folder / "b.vec", Table(words, vectors))
    (folder / "words.txt").write_text("\n".join(words[:: count // 10_000]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--words", type=int, default=200_000)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_pair(folder, parser.parse_args().words)
        print("align:", measure([*JGALIGN, "align", folder / "a.vec", folder / "b.vec", "--out", folder]), flush=True)
        with open(folder / "lexicon.txt", "w+") as output:
            command = [*JGALIGN, "translate", folder / "src.vec", folder / "tgt.vec", "--words", folder / "words.txt"]
            command += ["--criterion", "csls"]
            cost = measure(command, output)
            output.seek(0)
            right = [left == found for left, found, _ in map(str.split, output)]
        print(f"translate: {cost}, {sum(right)} of {len(right)} right")


if __name__ == "__main__":
    main()
