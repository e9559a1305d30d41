"""Align embedding spaces with JAX."""

from jgalign.alignment.config import Config, PaperConfig
from jgalign.alignment.driver import Result, align, align_with_progress
from jgalign.alignment.verdict import Status
from jgalign.embedding import Embedding
from jgalign.mapping import Mapping

__version__ = "0.1.0"
__all__ = ["Config", "Embedding", "Mapping", "PaperConfig", "Result", "Status", "align", "align_with_progress"]
