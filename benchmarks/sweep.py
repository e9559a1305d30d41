"""Seeds by settings on one pair: success rate and accuracy as a table, JSON and a plot. It resumes from --out."""

import argparse
import itertools
import json
import time
from importlib import metadata
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure
from scipy import stats

import jgalign
from benchmarks.data import accuracy, add_data_argument, load_pair
from benchmarks.process import environment
from jgalign.io.output import staged_file
from jgalign.parallel.mesh import device_mesh

SETTINGS = ("rate", "epsilon", "dispersion_weight")


def keys_of(seeds):
    return jax.vmap(jax.random.key)(np.array(seeds))


def summarise(runs):
    """For each setting, the share aligned with Wilson's 95% interval, and the mean CSLS P@1 with Student's."""
    rows = []
    for setting in dict.fromkeys(tuple(run["setting"]) for run in runs):
        chosen = [run for run in runs if tuple(run["setting"]) == setting]
        scores, aligned = [run["csls"] for run in chosen], sum(run["aligned"] for run in chosen)
        margin = stats.t.ppf(0.975, len(scores) - 1) * stats.sem(scores) if len(scores) > 1 else None
        interval = list(stats.binomtest(aligned, len(chosen)).proportion_ci(method="wilson"))
        row = {"runs": len(chosen), "aligned": aligned / len(chosen), "aligned_interval": interval}
        rows.append(dict(zip(SETTINGS, setting, strict=True)) | row | {"csls": np.mean(scores), "csls_margin": margin})
    return rows


def show(rows, path):
    print("|", " | ".join(SETTINGS), "| Runs | Aligned | CSLS P@1 |\n" + "|---" * 6 + "|")
    for row in rows:
        share = "{:.0%} ({:.0%} to {:.0%})".format(row["aligned"], *row["aligned_interval"])
        score = f"{row['csls']:.1f}" + ("" if row["csls_margin"] is None else f" ± {row['csls_margin']:.1f}")
        print("|", " | ".join(str(row[name]) for name in (*SETTINGS, "runs")), f"| {share} | {score} |")
    figure = Figure((8, 1.5 + 0.3 * len(rows)), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    labels = [", ".join(str(row[name]) for name in SETTINGS) for row in rows]
    margins = np.abs([np.subtract(row["aligned_interval"], row["aligned"]) for row in rows]).T
    left.errorbar([row["aligned"] for row in rows], labels, xerr=margins, fmt="o")
    right.errorbar([row["csls"] for row in rows], labels, xerr=[row["csls_margin"] or 0 for row in rows], fmt="o")
    left.set(xlabel="share aligned", ylabel=", ".join(SETTINGS))
    right.set(xlabel="CSLS P@1 in %")
    figure.savefig(path)


def run_all(pair, name, wanted, chunk, out):
    """The runs are saved after each chunk. A short last chunk is filled up, so that all share one program."""
    path, (x, y) = out / "sweep.json", (table.vectors for table in pair[:2])
    about = {"pair": name, **environment(), "jgalign": metadata.version("jgalign")}
    log = json.loads(path.read_text()) if path.exists() else {"about": about, "runs": []}
    if log["about"] != about:
        raise SystemExit(f"{path} is from another pair, version or machine; choose another --out")
    done = {(run["seed"], tuple(run["setting"])) for run in log["runs"]}
    todo, mesh = [run for run in wanted if run not in done], device_mesh() if jax.device_count() > 1 else None
    chunk = min(chunk, len(todo) or 1)
    for first in range(0, len(todo), chunk):
        runs = todo[first : first + chunk]
        seeds, settings = zip(*runs, *runs[-1:] * (chunk - len(runs)), strict=True)
        config = jgalign.Config(**dict(zip(SETTINGS, np.array(settings, np.float32).T, strict=True)))
        results = jax.device_get(jgalign.sweep(keys_of(seeds), x, y, config, mesh=mesh))
        for place, (seed, setting) in enumerate(runs):
            mapping, status = jax.tree.map(lambda leaf, place=place: leaf[place], results)
            score = accuracy(mapping.map_source(x), mapping.map_target(y), pair.test)
            log["runs"].append({"seed": seed, "setting": setting, "aligned": bool(status.aligned), "csls": score})
        log["summary"] = summarise(log["runs"])
        with staged_file(path) as scratch:
            scratch.write_text(json.dumps(log, indent=1))
    show(log["summary"], out / "sweep.png")


def against_a_loop(pair, seeds):
    x, y = (table.vectors for table in pair[:2])

    def seconds(function):
        began = time.perf_counter()
        jax.block_until_ready(function())
        return time.perf_counter() - began

    keys = keys_of(range(seeds))
    jax.block_until_ready(jgalign.align(keys[0], x, y))
    loop = seconds(lambda: [jgalign.align(key, x, y) for key in keys])
    first, warm = (seconds(lambda: jgalign.sweep(keys, x, y)) for _ in range(2))
    print(f"a warm loop {loop:.1f} s; one sweep {warm:.1f} s ({warm / loop:.2f}), or {first:.1f} s cold")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--pair", default="wiki-es-en")
    parser.add_argument("--seeds", type=int, default=16)
    for name in SETTINGS:
        parser.add_argument(
            f"--{name.replace('_', '-')}", type=float, nargs="+", default=[getattr(jgalign.Config, name)]
        )
    parser.add_argument("--chunk", type=int, default=64, help="runs between two saves")
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--out", type=Path, help="the folder for sweep.json and sweep.png")
    what.add_argument("--against-a-loop", action="store_true", help="only time a sweep of seeds beside a loop")
    options = parser.parse_args()
    pair = load_pair(options.data, options.pair)
    if options.against_a_loop:
        against_a_loop(pair, options.seeds)
    else:
        settings = itertools.product(*(getattr(options, name) for name in SETTINGS))
        run_all(pair, options.pair, list(itertools.product(range(options.seeds), settings)), options.chunk, options.out)


if __name__ == "__main__":
    main()
