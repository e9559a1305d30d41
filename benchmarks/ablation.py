"""Every default start by itself, on word pairs as they are and shuffled, and on other clouds.

A start *solves* a case if its contrast is at least `MIN_CONTRAST` and within `SLACK` of the best start's. The table
counts the cases that each start solves, and those that no earlier start solves.
"""

import argparse
import dataclasses
import json
from pathlib import Path

import jax
import numpy as np

import jgalign
from benchmarks.data import add_data_argument, load_pair, pair_names
from jgalign.alignment.rules import MIN_CONTRAST
from jgalign.io.vectors import read_table

SLACK = 0.1
CONFIG = jgalign.Config(costly_starts=0)


def cases(data, names):
    for name in names:
        if name in pair_names(data):
            sides = [table.vectors for table in load_pair(data, name)[:2]]
            yield name, sides
            yield f"{name}, shuffled", [np.random.default_rng(0).permutation(side) for side in sides]
        else:
            yield name, [read_table(data / "clouds" / f"{name}.{side}.npz").vectors for side in "ab"]


def always(*_):
    return np.True_


def describe(start):
    recipe = getattr(start.make, "keywords", {}).get("recipe")
    name = getattr(start.make, "func", start.make).__name__
    return f"{name}, order {start.order}" + ("" if recipe is None else f", {tuple(round(part, 2) for part in recipe)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--log", type=Path, required=True, help="each run is added here, and the table covers all")
    parser.add_argument("--cases", nargs="*")
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    names = [*pair_names(options.data), "arenas", "things", "allen"] if options.cases is None else options.cases
    for name, sides in cases(options.data, names):
        starts = jgalign.default_starts(jgalign.prepare(*sides, CONFIG))
        starts = [dataclasses.replace(start, needed=always) for start in starts]
        for seed in range(options.seeds):
            _, curves = jgalign.align(jax.random.key(seed), *sides, CONFIG, starts=starts, return_curves=True)
            run = {"case": name, "starts": list(map(describe, starts)), "contrasts": curves.contrast.round(2).tolist()}
            with options.log.open("a") as file:
                print(json.dumps(run), file=file)
    solved, first = {}, {}
    for run in map(json.loads, options.log.read_text().splitlines()):
        needed = max(MIN_CONTRAST, max(run["contrasts"]) - SLACK)
        solvers = [start for start, contrast in zip(run["starts"], run["contrasts"], strict=True) if contrast >= needed]
        for start in dict.fromkeys(run["starts"]):
            solved[start] = solved.get(start, 0) + (start in solvers)
            first.setdefault(start, []).extend([run["case"]] if solvers[:1] == [start] else [])
    print("| Start | Solves | Solves first |\n|---|---|---|")
    for start, count in solved.items():
        print(f"| {start} | {count} | {len(first[start])}: {'; '.join(dict.fromkeys(first[start]))} |")


if __name__ == "__main__":
    main()
