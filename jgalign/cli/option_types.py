"""Checks of single command-line values."""

import argparse
import math
from collections.abc import Callable


def integer(least: int, most: int = 2**31 - 1) -> Callable[[str], int]:
    """Whole numbers in a range."""

    def whole_number(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"must be from {least} to {most}, but is {text}")
        return int(text)

    return whole_number


def number(text: str) -> float:
    """Finite numbers that are not negative."""
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be a number of at least 0, but is {text}")
    return float(text)


def share(text: str) -> float:
    """Numbers from 0 to just under 1."""
    if not 0 <= float(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 0 and under 1, but is {text}")
    return float(text)


def encoding(text: str) -> str:
    """The name of a text encoding."""
    try:
        "a".encode(text)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{text!r} is no encoding; try cp1252, latin-1 or utf-16") from None
    return text
