"""Locks on folders, and the hidden folders in which results are made."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from organmotion.errors import InputError

_PREFIX, _LOCK, _WORK = ".organmotion-", ".organmotion.lock", "result"
_UNLOCKED_KEPT_S = 24 * 3600


@contextmanager
def locked(folder: Path, wait_s: float = 0) -> Iterator[None]:
    """Keep other runs out. The system lets go of the lock when a run is killed."""
    from filelock import FileLock, Timeout

    try:
        lock = FileLock(folder / _LOCK).acquire(timeout=wait_s)
    except Timeout:
        raise InputError(f"{folder}: another run is writing there. Choose another --out.") from None
    with lock:
        yield


def _remove_if_abandoned(scratch: Path) -> None:
    """A run takes its lock before it makes its work folder. Without both, only age can tell."""
    if (scratch / _WORK).is_dir() and (scratch / _LOCK).is_file():
        with locked(scratch):
            pass
    elif time.time() - max(p.stat().st_mtime for p in (scratch, *scratch.iterdir())) < (
        _UNLOCKED_KEPT_S
    ):
        return
    shutil.rmtree(scratch)


def _sweep(home: Path) -> None:
    """A killed run's folder lies in whichever parent of its target existed at the time."""
    for folder in (home, *home.parents):
        for scratch in folder.glob(_PREFIX + "[a-z0-9_]" * 8):
            with suppress(InputError, OSError):
                if not scratch.is_symlink():
                    _remove_if_abandoned(scratch)


@contextmanager
def scratch_near(target: Path, lock: bool = True) -> Iterator[Path]:
    """A temporary folder from which files can be renamed to `target`. Nothing else is created.

    Those that killed runs have left on the way to `target` are removed.
    """
    home = next(folder for folder in (target, *target.absolute().parents) if folder.exists())
    if not home.is_dir():
        raise InputError(f"{target}: cannot be written, because {home} is a file.")
    if lock:
        _sweep(home.absolute())
    try:
        scratch = TemporaryDirectory(prefix=_PREFIX, dir=home, ignore_cleanup_errors=True)
    except OSError as error:
        raise InputError(f"{target}: cannot be written ({error.strerror}).") from None
    with scratch as name, locked(Path(name)) if lock else nullcontext():
        Path(name, _WORK).mkdir()
        yield Path(name, _WORK)
