"""Outputs that appear whole or not at all."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from jgalign.io.errors import InputError


def check_replaceable(outputs: Iterable[Path], inputs: Iterable[Path], *, overwrite: bool) -> None:
    """Refuse outputs that would replace an input or, without `overwrite`, anything at all."""
    existing_inputs = [path for path in inputs if path.exists()]
    for output in filter(Path.exists, outputs):
        if any(map(output.samefile, existing_inputs)):
            raise InputError(output, "is an input, and would be replaced; choose another name")
        if not output.is_file():
            raise InputError(output, "exists and is not a plain file; choose another name")
        if not overwrite:
            raise InputError(output, "already exists; choose another name, or pass --overwrite")


@contextlib.contextmanager
def staged(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """A scratch folder whose files replace `names` in `folder` once the block has ended well.

    A name that the block did not write is removed, so that results of two runs never mix. The last
    name goes first and arrives last, so its presence marks a complete set. Entering fails if
    `folder` cannot be written: enter before the work. `names` is read when the block ends.
    """
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            scratch = tempfile.TemporaryDirectory(prefix=".jgalign-", dir=folder)
        except OSError as error:
            raise InputError(folder, f"cannot write to this folder ({error.strerror})") from None
        with scratch as name_of_scratch:
            yield Path(name_of_scratch)
            for written in Path(name_of_scratch).iterdir():
                # A full disk may show only now, and a crash must not leave a name without its data.
                with open(written, "rb+") as file:
                    os.fsync(file.fileno())
            if len(names) > 1:
                (folder / names[-1]).unlink(missing_ok=True)
            for name in names:
                written = Path(name_of_scratch, name)
                if written.exists():
                    os.replace(written, folder / name)
                else:
                    (folder / name).unlink(missing_ok=True)
    except BaseException:
        for path in missing:
            with contextlib.suppress(OSError):
                path.rmdir()
        raise


@contextlib.contextmanager
def staged_files(paths: Sequence[Path], inputs: Iterable[Path], *, overwrite: bool) -> Iterator[Path]:
    """A scratch file that becomes the last of `paths` if the block ends well. The others go beside it."""
    check_replaceable(paths, inputs, overwrite=overwrite)
    with staged(paths[-1].parent, [path.name for path in paths]) as folder:
        yield folder / paths[-1].name
