"""Results appear whole or not at all, and replace nothing but an earlier result of the same job."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from organmotion.errors import InputError
from organmotion.io.records import read_json, write_json

_MANIFEST = ".organmotion.json"


@contextmanager
def _scratch_near(target: Path) -> Iterator[Path]:
    """A temporary folder from which files can be renamed to `target`. Nothing else is created."""
    home = next(folder for folder in (target, *target.absolute().parents) if folder.exists())
    if not home.is_dir():
        raise InputError(f"{target}: cannot be written, because {home} is a file.")
    try:
        scratch = TemporaryDirectory(prefix=".organmotion-", dir=home)
    except OSError as error:
        raise InputError(f"{target}: cannot be written ({error.strerror}).") from None
    with scratch as name:
        yield Path(name)


def _not_ours(path: Path) -> InputError:
    return InputError(f"{path}: exists, and is not ours to replace. Choose another --out.")


def _checksum(path: Path) -> int:
    return zlib.crc32(path.read_bytes())


def _earlier_files(out: Path, job: str) -> set[str]:
    """The files that this job wrote into `out` before, and that nobody has changed since."""
    if not (out / _MANIFEST).is_file():
        return set()
    manifest = read_json(out / _MANIFEST)
    if manifest.get("job") != job:
        raise InputError(
            f"{out}: holds the result of `{manifest.get('job')}`. Choose another --out."
        )
    listed = manifest.get("files", {})
    found = {path.relative_to(out).as_posix(): path for path in out.rglob("*") if path.is_file()}
    return {name for name in found.keys() & listed.keys() if _checksum(found[name]) == listed[name]}


@contextmanager
def result_folder(out: Path, job: str, inputs: Iterable[object] = ()) -> Iterator[Path]:
    """Yields an empty folder. If the block succeeds, what it wrote there moves into `out`."""
    with _scratch_near(out) as scratch:
        replaced = {(out / name).resolve() for name in _earlier_files(out, job)}
        for path in inputs:
            if isinstance(path, Path) and path.resolve() in replaced:
                raise InputError(
                    f"{path}: is an input, and would be replaced. Choose another --out."
                )
        yield scratch
        files = [path for path in sorted(scratch.rglob("*")) if path.is_file()]
        written = {path.relative_to(scratch).as_posix(): _checksum(path) for path in files}
        ours = _earlier_files(out, job)
        for name in written.keys() - ours:
            if (out / name).exists():
                raise _not_ours(out / name)
        write_json(scratch / _MANIFEST, {"job": job, "files": written})
        for name in written:
            (out / name).parent.mkdir(parents=True, exist_ok=True)
        for name in [*written, _MANIFEST]:
            (scratch / name).replace(out / name)
        for name in ours - written.keys():
            (out / name).unlink()


@contextmanager
def running_folder(out: Path, job: str, names: Sequence[str]) -> Iterator[Path]:
    """For a job that writes `names` as it goes. An earlier run's move to `earlier/1`, and so on."""
    from filelock import FileLock, Timeout

    with _scratch_near(out):
        _earlier_files(out, job)
    present = [out / name for name in names if (out / name).exists()]
    if present and not (out / _MANIFEST).is_file():
        raise _not_ours(present[0])
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".organmotion.lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"{out}: another run is writing there. Choose another --out.") from None
    with lock:
        write_json(out / _MANIFEST, {"job": job, "files": {}})
        shelf = next(path for n in count(1) if not (path := out / "earlier" / str(n)).exists())
        for path in present:
            shelf.mkdir(parents=True, exist_ok=True)
            path.rename(shelf / path.name)
        yield out


@contextmanager
def result_file(out: Path, overwrite: bool) -> Iterator[Path]:
    """Yields a path to write to. It, and any data file written beside it, then move into place."""

    def check(path: Path) -> None:
        if path.is_dir() or (path.exists() and not overwrite):
            raise InputError(f"{path}: exists. Choose another --out, or add --overwrite.")

    check(out)
    with _scratch_near(out.parent) as scratch:
        yield scratch / out.name
        written = list(scratch.iterdir())
        for path in written:
            check(out.parent / path.name)
        out.parent.mkdir(parents=True, exist_ok=True)
        for path in written:
            path.replace(out.parent / path.name)
