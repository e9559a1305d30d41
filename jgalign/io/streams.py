"""A file's bytes, through the compression that its name gives. The name `-` is standard input.

An `encoding` may name an error handler as Python's own settings do, as in `utf-8:replace`.
"""

import codecs
import contextlib
import io
import lzma
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from xopen import xopen

from jgalign.io.errors import InputError
from jgalign.io.limits import check_bytes

STANDARD = Path("-")
COMPRESSIONS = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}
PACKED = (*COMPRESSIONS, ".zip")
# What the standard library raises on a damaged or encrypted archive.
DAMAGE = OSError, EOFError, RuntimeError, lzma.LZMAError, zlib.error, zipfile.BadZipFile
BLOCK_BYTES = 1 << 20
BROKEN = "pass --unicode-errors replace to read past broken characters, as where word2vec has cut a long word"
NOT_TEXT = f"give its --encoding or, if it is binary, the suffix of its format; or {BROKEN}"


class _Checked(io.RawIOBase):
    """A stream of bytes, or of text recoded as UTF-8. Read errors are reported as errors in the file `path`."""

    def __init__(self, path: Path, file: Any, live: bool) -> None:
        self.path, self.name = path, getattr(file, "name", "")
        self.text = isinstance(file, io.TextIOWrapper)
        # In a live stream, an undecodable byte becomes invalid UTF-8, which spoils only its own line.
        self.errors = "surrogatepass" if live else "strict"
        self.take = (file.readline if self.text else file.read1) if live else file.read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self.take(len(buffer) // 4).encode(errors=self.errors) if self.text else self.take(len(buffer))
        except UnicodeError as error:
            raise InputError(self.path, f"not text in the given encoding ({error}); {NOT_TEXT}") from None
        except MemoryError:
            raise
        except Exception as error:  # Every decompressor has errors of its own.
            raise InputError(self.path, f"cannot be read to its end ({error})") from None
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
def open_bytes(path: Path, encoding: str = "utf-8", *, live: bool = False) -> Iterator[io.BufferedReader]:
    """A file's bytes, unpacked, and turned from `encoding` into UTF-8. If `live`, `read1` returns what is there."""
    name, _, errors = encoding.partition(":")
    with contextlib.ExitStack() as stack:
        raw = sys.stdin.buffer if path == STANDARD else stack.enter_context(open(path, "rb"))
        file: IO[Any] = _only_member(path, raw) if path.suffix.lower() == ".zip" else _packing(path, raw, "rb")
        if file is not raw:
            stack.enter_context(file)
        if errors or codecs.lookup(name).name != "utf-8":
            file = io.TextIOWrapper(file, name, errors or ("surrogateescape" if live else None), newline="")
        yield io.BufferedReader(_Checked(path, file, live), BLOCK_BYTES)


def _packing(path: Path, raw: IO[bytes], mode: Any) -> IO[bytes]:
    packing: Any = COMPRESSIONS.get(path.suffix.lower())
    file: IO[bytes] = xopen(raw, mode, threads=0, format=packing)
    return file


@contextlib.contextmanager
def create_bytes(path: Path) -> Iterator[IO[bytes]]:
    """A new file, packed as its name says."""
    with open(path, "wb") as raw:
        if path.suffix.lower() == ".zip":
            with (
                zipfile.ZipFile(raw, "w", zipfile.ZIP_DEFLATED) as archive,
                archive.open(path.stem, "w", force_zip64=True) as member,
            ):
                yield member
        elif path.suffix.lower() in COMPRESSIONS:
            with _packing(path, raw, "wb") as file:
                yield file
        else:
            yield raw


@contextlib.contextmanager
def create_text(path: Path) -> Iterator[IO[str]]:
    """`create_bytes` for UTF-8 text."""
    with create_bytes(path) as file, io.TextIOWrapper(file, "utf-8", newline="\n") as text:
        yield text


@contextlib.contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """The file itself or, for readers that must seek, a scratch copy of a pipe or without its compression."""
    if path != STANDARD and path.is_file() and path.suffix.lower() not in PACKED:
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


@contextlib.contextmanager
def headed_afterwards(path: Path) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """A header and a body that become `path`, for writers that know their header only after the last row."""
    with io.BytesIO() as header, tempfile.TemporaryFile(dir=path.parent) as body:
        yield header, body
        body.seek(0)
        with create_bytes(path) as file:
            file.write(header.getvalue())
            shutil.copyfileobj(body, file, BLOCK_BYTES)


def _only_member(path: Path, raw: IO[bytes]) -> IO[bytes]:
    try:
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
    except (*DAMAGE, UnicodeError) as error:
        raise InputError(path, f"not a readable zip file ({error})") from None
