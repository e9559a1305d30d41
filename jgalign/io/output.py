"""Outputs that appear whole or not at all. Pipes and devices are written to, and `-` is standard output."""

import contextlib
import hashlib
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import filelock

from jgalign.io.errors import InputError
from jgalign.io.streams import STANDARD

HIDDEN = ".jgalign-"


def is_stream(path: Path) -> bool:
    """Whether `path` is a pipe, a device or an open descriptor, whatever that leads to."""
    if path == STANDARD or (path.exists() and not path.is_file() and not path.is_dir()):
        return True
    descriptors = os.path.realpath("/dev/fd")
    while os.path.realpath(path.parent) != descriptors:
        if not (path.is_symlink() and path.exists()):
            return False
        path = path.parent / path.readlink()
    return True


def is_standard_output(path: Path) -> bool:
    """Whether what is written to `path` would mix with what is printed."""
    with contextlib.suppress(OSError):
        return path == STANDARD or os.path.samestat(path.stat(), os.fstat(1))
    return False


def check_replaceable(outputs: Iterable[Path], inputs: Iterable[Path], *, overwrite: bool) -> None:
    """Refuse outputs that would replace an input or, without `overwrite`, anything at all."""
    existing_inputs = [path for path in inputs if path != STANDARD and path.is_file()]
    for output in filter(Path.exists, outputs):
        if output != STANDARD and any(map(output.samefile, existing_inputs)):
            raise InputError(output, "is an input, and would be replaced; choose another name")
        if is_stream(output):
            continue
        if output.is_dir():
            raise InputError(output, "is a folder; choose another name")
        if not overwrite:
            raise InputError(output, "already exists; choose another name, or pass --overwrite")


def check_destination(path: Path) -> None:
    """Refuse, before the work, a path that `staged_file` could not write at its end."""
    check_replaceable([path], [], overwrite=True)
    if not is_stream(path):
        with _made(path.parent):
            try:
                tempfile.TemporaryFile(dir=path.parent).close()
            except OSError as error:
                raise _unwritable(path.parent, error) from None


@contextlib.contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Keep other runs from writing `path`, or the files that it stands for. Check what exists inside the block."""
    if is_stream(path):
        yield
        return
    real = Path(os.path.realpath(path))
    name = real.with_name(f"{HIDDEN}{hashlib.sha256(os.fsencode(real.name)).hexdigest()[:12]}.lock")
    with _made(real.parent), contextlib.ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(name, timeout=0))
        except filelock.Timeout:
            raise InputError(path, "is being written by another run; wait for it, or choose another name") from None
        except OSError as error:
            raise _unwritable(path.parent, error) from None
        # On Windows an open file cannot be removed, and the lock removes it itself.
        stack.callback(_remove_quietly, name)
        yield


@contextlib.contextmanager
def staged(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """A scratch folder whose files replace `names` in `folder` once the block has ended well.

    A name that the block did not write is removed, so that results of two runs never mix. The last name's old file is
    removed first and its new one arrives last, so its presence marks a complete set. Entering fails if `folder` cannot
    be written: enter before the work. `names` is read when the block ends.
    """
    with contextlib.ExitStack() as stack:
        homes: dict[Path | None, Path] = {}

        def beside(name: str) -> Path:
            # A rename is atomic only within one file system, so the scratch folder is beside a link's target.
            home = None if is_stream(folder / name) else Path(os.path.realpath(folder / name)).parent
            if home not in homes:
                stack.enter_context(_made(home or Path()))
                try:
                    homes[home] = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=HIDDEN, dir=home)))
                except OSError as error:
                    raise _unwritable(home or folder, error) from None
            return homes[home] / name

        places = {name: beside(name) for name in names}
        scratch = places[names[-1]].parent
        yield scratch
        written = [name for name in names if (scratch / name).exists()]
        streams = [name for name in written if is_stream(folder / name)]
        files = {
            name: _made_ready(scratch / name, places[name], folder / name) for name in written if name not in streams
        }
        for name in streams:
            _pour(scratch / name, folder / name)
        # The moves are ExitStack callbacks, so all happen even if a signal interrupts one. They run last to first.
        with contextlib.ExitStack() as moves:
            for name in reversed(names):
                if name in files:
                    moves.callback(os.replace, places[name], files[name])
                elif not is_stream(folder / name):
                    moves.callback((folder / name).unlink, missing_ok=True)
            if len(names) > 1 and names[-1] in files:
                moves.callback(files[names[-1]].unlink, missing_ok=True)


@contextlib.contextmanager
def staged_file(path: Path, beside: Sequence[Path] = ()) -> Iterator[Path]:
    """A scratch file that becomes `path` if the block ends well, with those written `beside` it.

    A path in a scratch folder of `staged` is written directly, because that folder's files are staged already.
    """
    if path.parent.name.startswith(HIDDEN):
        yield path
        return
    with staged(path.parent, [each.name for each in (*beside, path)]) as folder:
        yield folder / path.name


@contextlib.contextmanager
def new_files(paths: Sequence[Path], inputs: Iterable[Path], *, overwrite: bool) -> Iterator[Path]:
    """`staged_file` for the last of a command's `paths`, which are claimed and checked first."""
    check_replaceable(paths, inputs := list(inputs), overwrite=overwrite)
    with claimed(paths[-1]):
        # Another run may have ended in between.
        check_replaceable(paths, inputs, overwrite=overwrite)
        with staged_file(paths[-1], paths[:-1]) as scratch:
            yield scratch


def _made_ready(written: Path, place: Path, output: Path) -> Path:
    """Move a file to its scratch `place`, sync it, give it the permissions of `output`, and return the real output."""
    if written != place:
        shutil.move(written, place)
    # A full disk may show only now, and a crash must not leave a name without its data.
    with open(place, "rb+") as file:
        os.fsync(file.fileno())
    if output.exists():
        old = output.stat()
        mode = stat.S_IMODE(old.st_mode)
        if old.st_gid != place.stat().st_gid:
            try:
                os.chown(place, -1, old.st_gid)
            except PermissionError:
                mode &= ~stat.S_IRWXG
        if old.st_uid != place.stat().st_uid:
            with contextlib.suppress(PermissionError):
                os.chown(place, old.st_uid, -1)
        place.chmod(mode)
    return Path(os.path.realpath(output))


def _pour(written: Path, stream: Path) -> None:
    sys.stdout.flush()
    # A descriptor may lead to a file that the shell is adding to.
    with (
        open(written, "rb") as source,
        contextlib.nullcontext(sys.stdout.buffer) if stream == STANDARD else open(stream, "ab") as target,
    ):
        shutil.copyfileobj(source, target)


@contextlib.contextmanager
def _made(folder: Path) -> Iterator[None]:
    """Make a folder and its parents, and remove those again that have stayed empty."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise _unwritable(folder, error) from None
        yield
    finally:
        for path in missing:
            with contextlib.suppress(OSError):
                path.rmdir()


def _remove_quietly(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()


def _unwritable(folder: Path, error: OSError) -> InputError:
    return InputError(folder, f"cannot write to this folder ({error.strerror})")
