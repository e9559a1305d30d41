"""The files of a pretrained model, in a folder or on Hugging Face, where each is downloaded when it is first needed."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from jgalign.io.errors import InputError
from jgalign.settings import Progress, silent

MEGABYTE = 10**6


class ModelFiles(NamedTuple):
    """One version of a model.

    Attributes:
        folder: Holds at least the files that `model_files` was asked for, if the model has them.
        fetch: Gives the path of any file, or None if the model has no such file.
        revision: The commit on Hugging Face, or None for a folder.
    """

    folder: Path
    fetch: Callable[[str], Path | None]
    revision: str | None = None


def model_files(
    name: str | Path,
    small: list[str],
    revision: str | None = None,
    progress: Progress | None = None,
    announce: Callable[[str], None] = silent,
) -> ModelFiles:
    """Open a model, of which only the `small` files are downloaded at once. Every model has the first of them.

    `announce` gets one sentence before the first download. Without `progress`, huggingface-hub shows its own bars.
    """
    if (folder := Path(name)).is_dir():
        return ModelFiles(folder, lambda file: folder / file if (folder / file).is_file() else None)

    import huggingface_hub as hub
    from huggingface_hub.errors import RemoteEntryNotFoundError
    from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

    repository = str(name)
    announce_once = functools.cache(lambda: announce(f"downloading {name} from Hugging Face"))

    def fetch(file: str) -> Path | None:
        # The cache also remembers that a commit has no such file.
        if (cached := hub.try_to_load_from_cache(repository, file, revision=revision)) is not None:
            return Path(cached) if isinstance(cached, str) else None
        announce_once()
        bar = progress and _bar(functools.partial(progress, f"downloading {file}, in MB"))
        with _explained(name, f"its {file} could not be downloaded"), contextlib.suppress(RemoteEntryNotFoundError):
            # snapshot_download would use a pool of threads, for which an interrupted process waits.
            return Path(hub.hf_hub_download(repository, file, revision=revision, tqdm_class=bar))
        return None

    with _explained(name, "is no folder, and no model that could be had from Hugging Face"):
        validate_repo_id(repository)
        known = isinstance(hub.try_to_load_from_cache(repository, small[0], revision=revision), str)
        if not known:
            announce_once()
        snapshot = hub.snapshot_download(
            repository,
            revision=revision,
            allow_patterns=small,
            local_files_only=known and revision is not None,
            tqdm_class=_bar(silent),
        )
    # All later files come from the same commit.
    revision = Path(snapshot).name
    return ModelFiles(Path(snapshot), fetch, revision)


@contextlib.contextmanager
def _explained(name: str | Path, cause: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub's HTTP clients have error classes of their own.
        raise InputError(name, f"{cause} ({getattr(error, 'strerror', None) or type(error).__name__})") from None


def _bar(report: Callable[[int, int], None]) -> Any:
    """A tqdm class that draws nothing, and reports the megabytes done and their total."""
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[type-arg]
        # A download may have one bar for the network and one for the disk. The one that is ahead counts.
        most = 0

        def __init__(self, iterable: Any = None, **keywords: Any) -> None:
            super().__init__(iterable, total=keywords.get("total"), initial=keywords.get("initial", 0), disable=True)
            self.megabytes = int(self.total or 0) // MEGABYTE
            self.update(0)

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            Bar.most = max(Bar.most, int(self.n) // MEGABYTE)
            report(min(Bar.most, self.megabytes), self.megabytes)

    return Bar
