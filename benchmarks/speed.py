"""Both presets beside fastText's aligner, as whole processes on the same files."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.data import accuracy, add_data_argument, as_rows, load_pair
from benchmarks.process import JGALIGN, measure
from jgalign.io.vectors import read_table, write_table


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--peer", type=Path, required=True, help="fastText's alignment/unsup_align.py, which needs POT")
    parser.add_argument("--pair", default="web-en-fr")
    options = parser.parse_args()
    pair = load_pair(options.data, options.pair)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source, target, lexicon = folder / "src.vec", folder / "tgt.vec", folder / "test.txt"
        write_table(source, pair.source)
        write_table(target, pair.target)
        lines = (f"{pair.source.words[left]} {pair.target.words[right]}\n" for left, right in as_rows(pair.test))
        lexicon.write_text("".join(lines), encoding="utf-8")
        out = folder / "out"
        out.mkdir()
        words = min(len(pair.source.words), len(pair.target.words), 20_000)
        peer = [sys.executable, options.peer, "--model_src", source, "--model_tgt", target, "--lexicon", lexicon]
        ours = [*JGALIGN, "align", source, target, "--out", out, "--overwrite", "--quiet"]
        commands = {
            "fastText": [*peer, "--nmax", words, "--output_src", out / "src.vec", "--output_tgt", out / "tgt.vec"],
            "`--preset paper`": [*ours, "--preset", "paper"],
            "default": ours,
        }
        print("| | NN | CSLS | Seconds | Times as fast | Peak GB |\n|---|---|---|---|---|---|")
        costs = []
        for label, command in commands.items():
            costs.append(measure(command))
            mapped = [read_table(out / side).vectors for side in ("src.vec", "tgt.vec")]
            nn, csls = (accuracy(*mapped, pair.test, criterion) for criterion in ("nn", "csls"))
            seconds, gigabytes = costs[-1]
            ratio = costs[0].seconds / seconds
            print(f"| {label} | {nn:.1f} | {csls:.1f} | {seconds:.0f} | {ratio:.1f} | {gigabytes:.1f} |", flush=True)


if __name__ == "__main__":
    main()
