"""Finished work kept in a folder, so that a killed study resumes where it stopped.

`study.json` names the study. Every other file is one run of tiles, as a NumPy archive
without pickles, named after the job that it belongs to.
"""

import hashlib
import json
import os
import warnings
import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from trendscan.atomic import replacing
from trendscan.errors import InputError

FORMAT_VERSION = 1


class Checkpoint:
    def __init__(self, folder: str | os.PathLike, study: str) -> None:
        """Open or start `folder` for the study with this fingerprint."""
        if not isinstance(folder, str | os.PathLike):
            raise InputError(f"checkpoint is {folder!r}; give the path of a folder.")
        self.folder = Path(folder)
        manifest = self.folder / "study.json"
        expected = json.dumps({"format_version": FORMAT_VERSION, "study": study}).encode()
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            found = manifest.read_bytes() if manifest.exists() else b""
            # A truncated manifest is mended: each file's name also fingerprints its inputs.
            # One with no work beside it was left by a call that was refused, and is replaced.
            if not expected.startswith(found) and (
                not found.startswith(b'{"format_version"') or any(self.folder.glob("*.npz"))
            ):
                raise InputError(
                    f"checkpoint {str(folder)!r} belongs to another study (other data, settings, "
                    "seed or version); give a new folder, or delete that one."
                )
            if found != expected:
                with replacing(manifest) as draft:
                    draft.write_bytes(expected)
        except OSError as error:
            raise InputError(f"checkpoint {str(folder)!r} cannot be used: {error}.") from None

    def load(self, name: str) -> dict[str, np.ndarray] | None:
        """The arrays kept under `name`, or None if they are missing or damaged."""
        try:
            with (self.folder / f"{name}.npz").open("rb") as file, np.load(file) as archive:
                return dict(archive)
        except OSError, EOFError, ValueError, zipfile.BadZipFile:
            return None

    def save(self, name: str, arrays: dict[str, Any]) -> None:
        """Keep `arrays`. A full disk costs that file, not the study."""
        try:
            with replacing(self.folder / f"{name}.npz") as draft, draft.open("wb") as file:
                np.savez(file, **arrays)
        except InputError as error:
            message = f"checkpoint {str(self.folder)!r} cannot take more work: {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)


def fingerprint(tree: Any) -> str:
    """A digest of a pytree's arrays, numbers and strings."""
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        if isinstance(leaf, np.ndarray):
            digest.update(repr((leaf.shape, leaf.dtype.str)).encode())
            for start in range(0, leaf.size, 2**20):
                digest.update(leaf.flat[start : start + 2**20].data)
        elif callable(leaf) and hasattr(leaf, "__code__"):
            code = leaf.__code__
            digest.update(repr((leaf.__qualname__, code.co_code, code.co_names)).encode())
            digest.update(repr([c for c in code.co_consts if not hasattr(c, "co_code")]).encode())
        else:
            digest.update(repr(leaf).encode())
    return digest.hexdigest()[:32]
