"""A file's bytes, through the compression that its name gives."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from jgalign.io.errors import InputError
from jgalign.io.limits import check_bytes

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
PACKED = (*OPENERS, ".zip")
# What the standard library raises on damaged, encrypted or unknown compression.
DAMAGE = OSError, EOFError, RuntimeError, lzma.LZMAError, zlib.error, zipfile.BadZipFile
BLOCK_BYTES = 1 << 20


class _AsUtf8(io.RawIOBase):
    """Text in another encoding, as the bytes of UTF-8."""

    def __init__(self, file: IO[bytes], encoding: str) -> None:
        self.text = io.TextIOWrapper(file, encoding, newline="")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.text.read(len(buffer) // 4).encode()
        buffer[: len(data)] = data
        return len(data)


def plain_name(path: Path) -> Path:
    """The name without the suffix of a compression."""
    return path.with_suffix("") if path.suffix.lower() in PACKED else path


def content_suffix(path: Path) -> str:
    """The suffix of what an existing file unpacks to, in lower case."""
    if path.suffix.lower() != ".zip":
        return plain_name(path).suffix.lower()
    with open_bytes(path) as file:
        return Path(file.name).suffix.lower()


@contextlib.contextmanager
def open_bytes(path: Path, encoding: str = "utf-8") -> Iterator[IO[bytes]]:
    """A file's bytes, unpacked, and turned from `encoding` into UTF-8."""
    with open(path, "rb") as raw, contextlib.ExitStack() as stack:
        try:
            file: IO[bytes] = raw
            suffix = path.suffix.lower()
            if suffix in PACKED:
                file = stack.enter_context(_only_member(path, raw) if suffix == ".zip" else OPENERS[suffix](raw))
            yield file if codecs.lookup(encoding).name == "utf-8" else io.BufferedReader(_AsUtf8(file, encoding))
        except UnicodeError as error:
            raise InputError(path, f"not {encoding} text ({error})") from None
        except DAMAGE as error:
            raise InputError(path, f"cannot be read to its end ({error})") from None


@contextlib.contextmanager
def create_bytes(path: Path) -> Iterator[IO[bytes]]:
    """A new file, packed as its name says."""
    if path.suffix.lower() == ".zip":
        with (
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
            archive.open(path.stem, "w", force_zip64=True) as member,
        ):
            yield member
    else:
        with OPENERS.get(path.suffix.lower(), open)(path, "wb") as file:
            yield file


@contextlib.contextmanager
def create_text(path: Path) -> Iterator[IO[str]]:
    """`create_bytes` for UTF-8 text."""
    with create_bytes(path) as file, io.TextIOWrapper(file, "utf-8", newline="\n") as text:
        yield text


@contextlib.contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """The file itself or, for readers that must seek, a scratch copy without its compression."""
    if path.suffix.lower() not in PACKED:
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        with open_bytes(path) as file, open(Path(folder, "plain"), "wb") as copy:
            while block := file.read(BLOCK_BYTES):
                copy.write(block)
                check_bytes(path, copy.tell())
        yield Path(folder, "plain")


@contextlib.contextmanager
def packed_afterwards(path: Path) -> Iterator[Path]:
    """Where to write a plain file that becomes `path`, for writers that must seek."""
    if path.suffix.lower() not in PACKED:
        yield path
        return
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        yield Path(folder, "plain")
        with open(Path(folder, "plain"), "rb") as plain, create_bytes(path) as file:
            shutil.copyfileobj(plain, file)


def _only_member(path: Path, raw: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(raw)
    # macOS adds hidden files of its own.
    members = [
        each
        for each in archive.infolist()
        if not (each.filename.endswith("/") or Path(each.filename).name.startswith("."))
    ]
    if len(members) != 1:
        names = ", ".join(repr(member.filename) for member in members[:5])
        raise InputError(path, f"holds {len(members)} files ({names}); unpack the one that you mean")
    check_bytes(path, members[0].file_size)
    return archive.open(members[0])
