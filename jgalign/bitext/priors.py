"""What is known of some translations beforehand, as observations granted to the table's pairs."""

import jax
import numpy as np

from jgalign.bitext.batches import keys_of, pair_keys
from jgalign.bitext.table import Table

# What an entry of a dictionary, or one gold link, counts for.
OBSERVATIONS = 3.0


def with_pairs(table: Table, source: np.ndarray, target: np.ndarray) -> Table:
    """`table` with observations for each of these pairs of rows in the two vocabularies, if they occur together."""
    keys, wanted = keys_of(table), pair_keys(source, target)
    places = np.searchsorted(keys, wanted[np.isin(wanted, keys)])
    granted = OBSERVATIONS * np.bincount(places, minlength=len(keys))
    return table._replace(prior=jax.device_put((np.asarray(table.prior) + granted).astype(table.prior.dtype)))
