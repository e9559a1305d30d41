"""A corpus file, plain or JSON Lines, as blocks of UTF-8 text."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

from jgalign.io.errors import InputError
from jgalign.io.streams import open_bytes, plain_name
from jgalign.io.text import check_not_binary, decoded_lines, not_utf8

READ_BYTES = 1 << 20
TEXT_FIELD = "text"
JSON_SUFFIXES = ".json", ".jsonl", ".ndjson"
# An object's first key. Tokenised text has a space after a quotation mark.
JSON_START = re.compile(r'[\s\ufeff]*(\[\s*)?\{\s*"[^"\s][^"\n]*"\s*:')


def text_blocks(path: Path, encoding: str, text_field: str | None, *, raw: bool) -> Iterator[bytes]:
    """The text in blocks of about `READ_BYTES`, with a line feed after every line. A block ends between tokens."""
    with open_bytes(path, encoding) as file:
        head = file.peek()[:1000].decode(errors="replace")
        if JSON_START.match(head) or plain_name(path).suffix.lower() in JSON_SUFFIXES:
            blocks = _json_blocks(path, file, text_field or TEXT_FIELD)
        else:
            blocks = _plain_blocks(path, file, raw=raw)
        for block in blocks:
            yield block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def sentence_blocks(name: Path, sentences: Iterable[str | Sequence[str]]) -> Iterator[bytes]:
    """`text_blocks` for sentences in memory, each a string or a list of tokens. Error messages call them `name`."""
    block = bytearray()
    for number, sentence in enumerate(sentences, 1):
        try:
            line = (sentence if isinstance(sentence, str) else " ".join(sentence)).encode()
        except (TypeError, UnicodeEncodeError):
            cause = f"expected Unicode text as a string or a list of strings, but found {sentence!r:.60}"
            raise InputError(name, cause, number) from None
        block += line.rstrip(b"\r\n") + b"\n"
        if len(block) >= READ_BYTES:
            yield bytes(block)
            block.clear()
    yield bytes(block)


def _plain_blocks(path: Path, file: IO[bytes], *, raw: bool) -> Iterator[bytes]:
    line, rest = 1, b""
    data = file.read(READ_BYTES).removeprefix(codecs.BOM_UTF8)
    check_not_binary(path, data)
    while data:
        following = file.read(READ_BYTES)
        data = rest + data + (b"" if following else b"\n")
        end = data.rfind(b"\n") + 1 or max(map(data.rfind, (b" ", b"\t", b"\r"))) + 1
        if not end and len(data) > READ_BYTES:
            if not raw:
                raise InputError(path, "holds a megabyte with no space in it; pass --raw to cut it into words", line)
            # Cut before the last character, which may be incomplete.
            end = len(data.rstrip(bytes(range(0x80, 0xC0)))) - 1
        block, rest, data = data[:end], data[end:], following
        try:
            block.decode()
        except UnicodeDecodeError as error:
            line += block.count(b"\n", 0, error.start)
            raise InputError(path, not_utf8(plain=block[: error.start].isascii()), line) from None
        line += block.count(b"\n")
        yield block


def _json_blocks(path: Path, file: IO[bytes], field: str) -> Iterator[bytes]:
    block = bytearray()
    for number, line in decoded_lines(path, file):
        # JSON can hold half a surrogate pair, where a text was cut short. A blank line keeps two records apart.
        block += _record_text(path, number, line, field).encode(errors="ignore") + b"\n\n"
        if len(block) >= READ_BYTES:
            yield bytes(block)
            block.clear()
    yield bytes(block)


def _record_text(path: Path, number: int, line: str, field: str) -> str:
    try:
        record = json.loads(line.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise InputError(path, "is not one JSON object; give JSON Lines, with a whole object on each line", number)
    if field not in record:
        names = ", ".join(map(repr, list(record)[:10])) or "none"
        raise InputError(path, f"has no field {field!r}, but {names}; name the text's with --text-field", number)
    if not isinstance(record[field], str | None):
        raise InputError(path, f"has no string in the field {field!r}; name the text's with --text-field", number)
    return record[field] or ""
