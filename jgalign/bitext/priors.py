"""Known translations, as pseudo-counts on the table's pairs."""

import jax
import numpy as np

from jgalign.bitext.batches import keys_of, pair_keys
from jgalign.bitext.table import Table

# The pseudo-count of one dictionary entry or one gold link.
OBSERVATIONS = 3.0


def with_pairs(table: Table, source: np.ndarray, target: np.ndarray) -> Table:
    """Add a pseudo-count for each pair of vocabulary rows. A pair that the table lacks is ignored."""
    keys, wanted = keys_of(table), pair_keys(source, target)
    places = np.searchsorted(keys, wanted[np.isin(wanted, keys)])
    granted = OBSERVATIONS * np.bincount(places, minlength=len(keys))
    return table._replace(prior=jax.device_put((np.asarray(table.prior) + granted).astype(table.prior.dtype)))
