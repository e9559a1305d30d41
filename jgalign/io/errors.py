"""The error for bad input."""

from pathlib import Path
from typing import Any


class InputError(ValueError):
    """Bad input, described in one line that names the file, the line if there is one, and the cause."""

    def __init__(self, path: Path | str, cause: str, line: int | None = None) -> None:
        name = "standard input" if str(path) == "-" else path
        super().__init__(f"{name}: {cause}" if line is None else f"{name}, line {line}: {cause}")
        self.parts = path, cause, line

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets the error pass from one process to another."""
        return InputError, self.parts
