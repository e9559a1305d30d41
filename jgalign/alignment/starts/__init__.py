"""The second stage. A start is any function `(key, problem) -> Mapping` that gives a rough map."""

from jgalign.alignment.starts.clusters import cluster_start
from jgalign.alignment.starts.components import component_start
from jgalign.alignment.starts.dictionary import dictionary_start
from jgalign.alignment.starts.patches import patch_start
from jgalign.alignment.starts.spectra import Invariants, spectrum_start
from jgalign.alignment.starts.transport import Recipe, transport_start

__all__ = [
    "Invariants",
    "Recipe",
    "cluster_start",
    "component_start",
    "dictionary_start",
    "patch_start",
    "spectrum_start",
    "transport_start",
]
