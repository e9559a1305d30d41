"""The settings by which a checkpoint identifies its run, and their migration from format version 1.

The settings are a JSON object. A run resumes from a checkpoint only if the two objects are equal.
"""

import ast
import dataclasses
import hashlib
import json
from typing import Any

import numpy as np

from jgalign.training.text import Text

Settings = dict[str, Any]
# These settings stand for inputs. A message describes them in these words, and names all others as options.
INPUTS = {
    "text": "other text or another vocabulary",
    "init": "another --init",
    "source": "other training of the source",
    "target": "other training of the target",
    "known_pairs": "other known pairs",
}
# Version 1 stored the values of `Config` without names, in this order. The list must not follow changes to `Config`.
VERSION_1_CONFIG = (
    "dimension energy covariance window negatives rate variance_rate margin max_length min_variance max_variance"
).split()


def digest(array: np.ndarray | None) -> str | None:
    """A hash that stands for an input array in the settings."""
    return None if array is None else hashlib.sha256(array.tobytes()).hexdigest()


def of_training(text: Text, init: str | None = None) -> Settings:
    """The settings of one text's training. `init` is the `digest` of the first means, if they were given."""
    schedule = {"epochs": text.passes, "subsampling": text.subsampling, "seed": text.seed, "spelling": text.spelling}
    return {"text": text.corpus.digest, "init": init, **dataclasses.asdict(text.config), **schedule}


def of_rounds(
    source: Settings, target: Settings, known_pairs: str | None, rounds: int, max_starts: int, costly_starts: int
) -> Settings:
    """The settings of training two texts together, which include those of training each apart."""
    search = {"known_pairs": known_pairs, "rounds": rounds, "max_starts": max_starts, "costly_starts": costly_starts}
    return {"source": source, "target": target, **search}


def training_from_version_1(stored: str) -> Settings:
    """`of_training`, from the `repr` of a tuple that version 1 stored. It left out a spelling weight of 0."""
    text, init, config, epochs, subsampling, seed, *spelling = ast.literal_eval(stored)
    schedule = {"epochs": epochs, "subsampling": subsampling, "seed": seed, "spelling": spelling[0] if spelling else 0}
    return {"text": text, "init": init, **dict(zip(VERSION_1_CONFIG, config, strict=True)), **schedule}


def rounds_from_version_1(stored: str) -> Settings:
    """`of_rounds`, from the list that version 1 stored."""
    source, target, known_pairs, options = json.loads(stored)
    return of_rounds(training_from_version_1(source), training_from_version_1(target), known_pairs, *options)


def differences(present: Settings, stored: object) -> str:
    """What the `stored` run had and the `present` one has not, for a message. It is empty for another kind of run.

    >>> differences({"text": "a", "margin": 2, "seed": 1}, {"text": "b", "margin": None, "seed": 0})
    'other text or another vocabulary, no --margin --seed 0'
    """
    if not isinstance(stored, dict) or stored.keys() != present.keys():
        return ""
    inputs, options = [], []
    for name, value in stored.items():
        if value == present[name]:
            continue
        if name in INPUTS:
            inputs.append(INPUTS[name])
        else:
            option = "--" + name.replace("_", "-")
            options.append(f"no {option}" if value is None else f"{option} {value}")
    return ", ".join([*inputs, " ".join(options)] if options else inputs)
