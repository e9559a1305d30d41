"""The tar archives that word2gauss saves. Nothing in one is unpacked to disk."""

import itertools
import tarfile
import zlib
from pathlib import Path
from typing import IO

import numpy as np

from jgalign.io.batches import gathered
from jgalign.io.errors import InputError
from jgalign.io.limits import check_bytes
from jgalign.io.text import decoded_lines
from jgalign.io.vec import parse_vec

SUFFIXES = (".tar.gz", ".tgz", ".tar")


def read_word2gauss(path: Path, max_words: int | None = None) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The centre words with their means and variances. The contexts' variances, which follow, are left."""
    try:
        with tarfile.open(path) as archive:

            def member(name: str) -> IO[bytes]:
                for entry in archive:
                    if Path(entry.name).name == name and entry.isfile() and (file := archive.extractfile(entry)):
                        check_bytes(path, entry.size)
                        return file
                raise InputError(path, f"is no word2gauss archive: it holds no file named {name}")

            lines = decoded_lines(path / "word_mu", member("word_mu"))
            words, means = gathered(path, parse_vec(path / "word_mu", lines, max_words))
            if not words:
                raise InputError(path, "holds no vectors")
            lines = itertools.islice(decoded_lines(path / "sigma", member("sigma")), len(words))
            named = ((number, f"_ {line.strip()}") for number, line in lines)
            _, variances = gathered(path, parse_vec(path / "sigma", named))
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise InputError(path, f"not a readable tar archive ({str(error).splitlines()[0]})") from None
    return words, means["vectors"], variances["vectors"]
