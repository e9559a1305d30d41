"""How large an input may be. A file that claims more is refused before memory is allocated."""

from pathlib import Path

from jgalign.io.errors import InputError

MAX_WORDS = 50_000_000
MAX_DIMENSION = 65_536
# 16 GiB as float32, or seven times 2M words by 300.
MAX_NUMBERS = 2**32
# The size of any one array, or of an unpacked member of an archive.
MAX_BYTES = 2**36
MAX_LINE_BYTES = 2**24


def check_size(path: Path, words: int, dimension: int, line: int | None = None) -> None:
    """Refuse to hold a table of this shape in memory if it is past the limits."""
    if dimension > MAX_DIMENSION:
        raise InputError(path, f"has dimension {dimension:,}, and the limit is {MAX_DIMENSION:,}", line)
    if words > MAX_WORDS or words * dimension > MAX_NUMBERS:
        limit = f"the limit of {MAX_WORDS:,} rows or {MAX_NUMBERS:,} numbers"
        raise InputError(path, f"{words:,} rows by {dimension:,} pass {limit}; read fewer with --max-words", line)


def check_bytes(path: Path, size: int) -> None:
    """Refuse an array or an archive's member of this size if it is past the limit."""
    if size > MAX_BYTES:
        raise InputError(path, f"unpacks to {size:,} bytes or more, and the limit is {MAX_BYTES:,}")
