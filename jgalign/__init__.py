"""Align embedding spaces, and the words of parallel text, with JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jgalign.alignment.config import Config, PaperConfig
    from jgalign.alignment.driver import Result, align, align_with_progress
    from jgalign.alignment.many import align_many
    from jgalign.alignment.verdict import Status
    from jgalign.embedding import Embedding
    from jgalign.mapping import Mapping
    from jgalign.ops.loss import alignment_loss
    from jgalign.parallel.sweep import sweep

__version__ = "0.1.0"
__all__ = [
    "Config",
    "Embedding",
    "Mapping",
    "PaperConfig",
    "Result",
    "Status",
    "align",
    "align_many",
    "align_with_progress",
    "alignment_loss",
    "sweep",
]
_HOMES = (
    "embedding",
    "mapping",
    "alignment.config",
    "alignment.verdict",
    "alignment.driver",
    "alignment.many",
    "ops.loss",
    "parallel.sweep",
)


def __getattr__(name: str) -> Any:
    # Importing JAX takes a second, which `jgalign --help` should not wait for.
    if name not in __all__:
        raise AttributeError(f"module 'jgalign' has no attribute {name!r}")
    modules = (importlib.import_module(f"jgalign.{home}") for home in _HOMES)
    return globals().setdefault(name, next(getattr(module, name) for module in modules if hasattr(module, name)))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
