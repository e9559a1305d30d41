"""Align embedding spaces, and the words of parallel text, with JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jgalign.alignment.align import Result as Result
    from jgalign.alignment.align import align as align
    from jgalign.alignment.align import align_with_progress as align_with_progress
    from jgalign.alignment.align import align_words as align_words
    from jgalign.alignment.align import assess as assess
    from jgalign.alignment.classes import fit_labels as fit_labels
    from jgalign.alignment.config import Config as Config
    from jgalign.alignment.config import PaperConfig as PaperConfig
    from jgalign.alignment.geometry import EUCLIDEAN as EUCLIDEAN
    from jgalign.alignment.geometry import GAUSSIAN as GAUSSIAN
    from jgalign.alignment.geometry import SPHERE as SPHERE
    from jgalign.alignment.geometry import Geometry as Geometry
    from jgalign.alignment.many import align_many as align_many
    from jgalign.alignment.paired import fit as fit
    from jgalign.alignment.problem import Problem as Problem
    from jgalign.alignment.problem import prepare as prepare
    from jgalign.alignment.refinement import refine as refine
    from jgalign.alignment.regions import regions as regions
    from jgalign.alignment.schedule import Start as Start
    from jgalign.alignment.schedule import default_starts as default_starts
    from jgalign.alignment.status import Status as Status
    from jgalign.alignment.supervised import fit_dictionary as fit_dictionary
    from jgalign.embedding import Embedding as Embedding
    from jgalign.mapping import Mapping as Mapping
    from jgalign.ops.loss import alignment_loss as alignment_loss
    from jgalign.parallel.sweep import sweep as sweep
    from jgalign.retrieval.matching import match as match
    from jgalign.retrieval.ranking import rank_translations as rank_translations
    from jgalign.workflows.apply import apply as apply
    from jgalign.workflows.lexicon import lexicon as lexicon
    from jgalign.workflows.link import link as link
    from jgalign.workflows.train import train as train

__version__ = "0.1.0"
_HOMES = {
    "Config": "alignment.config",
    "EUCLIDEAN": "alignment.geometry",
    "Embedding": "embedding",
    "GAUSSIAN": "alignment.geometry",
    "Geometry": "alignment.geometry",
    "Mapping": "mapping",
    "PaperConfig": "alignment.config",
    "Problem": "alignment.problem",
    "Result": "alignment.align",
    "SPHERE": "alignment.geometry",
    "Start": "alignment.schedule",
    "Status": "alignment.status",
    "align": "alignment.align",
    "align_many": "alignment.many",
    "align_with_progress": "alignment.align",
    "align_words": "alignment.align",
    "alignment_loss": "ops.loss",
    "apply": "workflows.apply",
    "assess": "alignment.align",
    "default_starts": "alignment.schedule",
    "fit": "alignment.paired",
    "fit_dictionary": "alignment.supervised",
    "fit_labels": "alignment.classes",
    "lexicon": "workflows.lexicon",
    "link": "workflows.link",
    "match": "retrieval.matching",
    "prepare": "alignment.problem",
    "rank_translations": "retrieval.ranking",
    "refine": "alignment.refinement",
    "regions": "alignment.regions",
    "sweep": "parallel.sweep",
    "train": "workflows.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    # Importing JAX takes a second, which `jgalign --help` should not wait for.
    if name not in __all__:
        raise AttributeError(f"module 'jgalign' has no attribute {name!r}")
    return globals().setdefault(name, getattr(importlib.import_module(f"jgalign.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
