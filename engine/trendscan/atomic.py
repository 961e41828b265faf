"""Writes that happen completely or not at all, and never replace an input."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from trendscan.errors import InputError

OWN_STORE = ".trendscan"  # marks a folder as a result, and so as one that may be replaced
PathLike = str | os.PathLike[str]


def expanded(path: PathLike) -> Path:
    """Expand `~`. Unlike `Path.expanduser`, this leaves alone a name such as `~draft.csv`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def check_writable(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse a path that cannot be written, or that is one of the inputs under any name.

    Raises:
        InputError: With the cause.
    """
    try:
        obstacle = _obstacle(expanded(path).resolve(), inputs)
    except (OSError, RuntimeError, ValueError) as error:
        obstacle = str(error)
    if obstacle:
        raise InputError(f"cannot write {path}: {obstacle}; choose another path")


def _obstacle(target: Path, inputs: Iterable[PathLike]) -> str | None:
    if not target.parent.is_dir():
        return f"the folder {target.parent} does not exist"
    if target.exists():
        if target.is_dir() and target.suffix.lower() == ".zarr":
            if not (target / OWN_STORE).is_file():
                return "it is a store that trendscan did not write"
        elif not target.is_file():
            return "it is a folder or a device, not a file"
        sources = (expanded(source) for source in inputs)
        if any(source.exists() and _holds(target, source) for source in sources):
            return "that would replace the input"
        if not os.access(target, os.W_OK):
            return "the file is read-only"
    return None if os.access(target.parent, os.W_OK) else "the folder is read-only"


def _holds(target: Path, source: Path) -> bool:
    return any(map(target.samefile, [source, *source.resolve().parents]))


@contextmanager
def replacing(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a temporary path with the same extension, and move it to `path` on success.

    Raises:
        InputError: If `path` is one of `inputs`, or the system refuses the write.
    """
    check_writable(path, inputs)
    target = expanded(path).resolve()
    try:
        # A folder beside the target keeps the rename on one file system.
        with tempfile.TemporaryDirectory(prefix=".trendscan-", dir=target.parent) as folder:
            draft = Path(folder, "draft" + Path(path).suffix)
            yield draft
            if draft.is_dir():
                (draft / OWN_STORE).touch()
            else:
                with draft.open("rb+") as written:
                    os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, draft)
                if draft.is_dir():  # a folder cannot be renamed over another
                    target.rename(Path(folder, "replaced"))
            draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
