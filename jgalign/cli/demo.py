"""`jgalign demo`."""

import argparse
from pathlib import Path

import jax
import jax.numpy as jnp

import jgalign
from jgalign.cli.console import DONE, NOT_ALIGNED, ProgressLine, warn
from jgalign.io.vectors import read_table

DATA = Path(jgalign.__file__).parent / "data"
WORDS = "house night mother door king horse money letter sea church happy black slowly speak three".split()


def run(options: argparse.Namespace) -> int:
    """Print the verdict and the three best translations of some common words."""
    english, french = read_table(DATA / "novels.en.npz"), read_table(DATA / "novels.fr.npz")
    print(
        f"Aligning {len(english.words):,} English and {len(french.words):,} French words, with no dictionary.",
        flush=True,
    )
    with ProgressLine(quiet=options.quiet) as progress:
        mapping, status = jgalign.align_with_progress(
            jax.random.key(0), english.vectors, french.vectors, progress=progress
        )
    if not status.aligned:
        warn(status.message)
        return NOT_ALIGNED
    print(status.message)
    rows = jnp.array([english.words.index(word) for word in WORDS])
    mapped = mapping.map_source(english.vectors), mapping.map_target(french.vectors)
    found = jgalign.rank_translations(*mapped, rows, 3, words=(english.words, french.words))
    for word, indices in zip(WORDS, found.indices.tolist(), strict=True):
        print(f"  {word:8} {', '.join(french.words[index] for index in indices)}")
    return DONE
