"""A trained word alignment model on disk."""

import dataclasses
import json
from pathlib import Path

import jax
import numpy as np

from jgalign.bitext import model
from jgalign.bitext.batches import build_table, pair_keys
from jgalign.bitext.config import Config
from jgalign.bitext.similarity import Metric
from jgalign.bitext.training import EncoderNote, Trained
from jgalign.io.archive import read_arrays, write_arrays
from jgalign.io.errors import InputError

FORMAT_VERSION = 2
SIDES = ("source", "target")
METRIC = ("metric_matrix", "metric_scale")
PROBE = "probe_states"
ARRAYS = (
    "description",
    "prior",
    "pair_counts",
    "positions",
    "position_counts",
    *(f"{side}_{part}" for side in SIDES for part in ("words", "counts", "null_counts")),
)


def write_link_model(path: Path | str, trained: Trained) -> None:
    """Save all that training has learned."""
    words, config, table, counts, positions, encoder = trained
    description: dict[str, object] = {
        "words": words,
        "config": dataclasses.asdict(config),
        "encoder": encoder and encoder[:2],
    }
    probe_words, probe_states = encoder.probe if encoder and encoder.probe else (None, None)
    if encoder:
        # These fields are optional in version 2.
        description |= {"encoder_revision": encoder.revision, "probe_words": probe_words}
    arrays = {
        "description": np.frombuffer(json.dumps(description, default=float).encode(), np.uint8),
        "prior": table.prior,
        "pair_counts": np.stack(counts.pairs),
        "positions": positions,
        "position_counts": counts.positions,
        **(dict(zip(METRIC, encoder.metric, strict=True)) if encoder else {}),
        **({PROBE: probe_states} if probe_words else {}),
    }
    for name, side, null in zip(SIDES, table[:2], counts.null[::-1], strict=True):
        arrays |= {f"{name}_words": side.words, f"{name}_counts": side.counts, f"{name}_null_counts": null}
    write_arrays(Path(path), {"format_version": FORMAT_VERSION, **arrays})


def read_link_model(path: Path | str) -> Trained:
    """Load what `write_link_model` saved."""
    path = Path(path)
    arrays = read_arrays(path, ARRAYS, (*METRIC, PROBE), newest=FORMAT_VERSION)
    try:
        description = json.loads(arrays.pop("description").tobytes())
        (source, target), config = description["words"], Config(**description["config"])
        keys = pair_keys(arrays["source_words"], arrays["target_words"])
        table = build_table((source, target), (arrays["source_counts"], arrays["target_counts"]), keys, config)
        null = arrays["target_null_counts"], arrays["source_null_counts"]
        counts = model.Counts(tuple(arrays["pair_counts"]), null, arrays["position_counts"], np.zeros(2, np.float32))  # type: ignore[arg-type]
        state = jax.eval_shape(model.init, table, config)
        expected = table, jax.eval_shape(model.no_counts, state, config), state.positions
        found = table._replace(prior=jax.device_put(arrays["prior"])), counts, arrays["positions"]
        whole = jax.tree.all(jax.tree.map(lambda a, b: a.shape == b.shape and np.isfinite(a).all(), found, expected))
        if encoder := description.get("encoder"):
            matrix, scale = (arrays[name].astype(np.float32) for name in METRIC)
            revision, words = description.get("encoder_revision"), description.get("probe_words")
            probe = (list(map(str, words)), arrays[PROBE].astype(np.float32)) if words else None
            metric = Metric(*jax.device_put((matrix, scale)))
            encoder = EncoderNote(str(encoder[0]), int(encoder[1]), metric, revision and str(revision), probe)
            whole &= (matrix.shape, scale.shape) == ((len(matrix),) * 2, ()) and bool(np.isfinite(matrix * scale).all())
    except (ValueError, TypeError, LookupError, AttributeError):
        whole = False
    if not whole or np.any(keys[1:] <= keys[:-1]):
        raise InputError(path, "is damaged")
    return Trained._make([(source, target), config, *jax.device_put(found), encoder or None])
