"""A private on-disk cache of compiled programs. An empty TRENDSCAN_CACHE turns it off.

JAX's own cache still traces and lowers each kernel, which is most of a short run's time.
"""

import hashlib
import io
import json
import os
import pickle
import platform
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jax
import jaxlib
from platformdirs import user_cache_dir

from trendscan.atomic import expanded, replacing

MAX_BYTES = 2**28
OWN_FILES = "[0-9a-f]" * 64 + "*"  # the folder is the user's choice, and may hold other things
OWN_PACKAGES = ("trendscan", "builtins", "copyreg", "numpy", "jax", "jaxlib")


@cache
def _private(name: str) -> Path | None:
    """The folder, unless someone else could write there: programs are code."""
    with suppress(OSError):
        (folder := expanded(name).absolute()).mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        if os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o077):
            return folder
    return None


class _Walker(pickle.Pickler):
    """Visits all that a value holds, and stops at any class or function of a user's."""

    def reducer_override(self, item: Any) -> Any:
        if callable(item) and str(item.__module__).partition(".")[0] not in OWN_PACKAGES:
            raise pickle.PicklingError
        return NotImplemented


def _is_own(described: tuple) -> bool:
    """A user's code could have been edited since its program was kept."""
    with suppress(Exception):
        _Walker(io.BytesIO()).dump(described)
        return True
    return False


def fetch(key: tuple, device: Any, build: Callable[[], Any]) -> Any:
    """Load the program that `key` describes, or build and keep it."""
    name = os.environ.get("TRENDSCAN_CACHE", user_cache_dir("trendscan"))
    if not (name and _is_own(key[:2]) and (folder := _private(name))):
        return build()
    program, structure, shapes, _ = key
    kernel = f"{program.kernel.__module__}.{program.kernel.__name__}"
    identity = repr((vars(program) | {"kernel": kernel}, structure, shapes, device, _environment()))
    if " at 0x" in identity:  # an address, which another process would not share
        return build()
    path = folder / hashlib.sha256((identity + device.device_kind).encode()).hexdigest()
    # JAX's serialisation is experimental. However it fails, the program is simply built.
    with suppress(Exception):
        from jax.experimental.serialize_executable import deserialize_and_load

        stored = path.read_bytes()
        checksum, content = stored[:32], stored[32:]
        if hashlib.sha256(content).digest() == checksum:
            names, _, payload = content.partition(b"\n")
            return deserialize_and_load(
                payload,
                jax.tree.structure(((0,) * len(shapes), {})),
                jax.tree.structure(dict.fromkeys(json.loads(names), 0)),
                backend=device.client,
                execution_devices=[device],
            )
    compiled = build()
    with suppress(Exception):
        from jax.experimental.serialize_executable import serialize

        payload, _, outputs = serialize(compiled)
        names = json.dumps(list(outputs.unflatten([0] * outputs.num_leaves))).encode()
        _store(path, names + b"\n" + payload)
    return compiled


def _store(path: Path, content: bytes) -> None:
    """Keep `content` after its checksum, and drop the oldest programs beyond `MAX_BYTES`."""
    with replacing(path) as draft:
        draft.write_bytes(hashlib.sha256(content).digest() + content)
    room = MAX_BYTES
    for kept in sorted(path.parent.glob(OWN_FILES), key=lambda file: -file.stat().st_mtime):
        room -= kept.stat().st_size
        if room < 0:
            kept.unlink()


@cache
def _environment() -> tuple:
    """What else a program depends on. Home folders are shared between unlike cluster nodes."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    stamps = [(str(path), path.stat().st_mtime_ns) for path in sources]
    flags = os.environ.get("XLA_FLAGS")
    return jax.__version__, jaxlib.__version__, platform.node(), platform.machine(), flags, stamps
