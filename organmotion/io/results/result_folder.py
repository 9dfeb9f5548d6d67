"""Results appear whole or not at all, and replace only that of the same job and inputs."""

import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import count
from pathlib import Path

from organmotion.errors import InputError
from organmotion.io.files import picked_series
from organmotion.io.results.digests import RESULT_RECORD, digest_of
from organmotion.io.results.json_csv import read_json, write_json
from organmotion.io.results.scratch import locked, scratch_near

SHELF = "earlier"


class OtherInputsError(InputError):
    """A folder holds a result of other inputs, or of inputs that are not `known`."""

    def __init__(self, out: Path, known: bool) -> None:
        whose = "of other inputs" if known else "whose inputs were not recorded"
        super().__init__(
            f"{out}: holds a result {whose}. Choose another --out, or add --overwrite."
        )


def free_shelf(out: Path, name: str = "") -> Path:
    """The first of `earlier/1/name`, `earlier/2/name` and so on that does not exist."""
    return next(path for n in count(1) if not (path := out / SHELF / str(n) / name).exists())


def _not_ours(path: Path) -> InputError:
    return InputError(f"{path}: exists, and is not ours to replace. Choose another --out.")


def _checksum(path: Path) -> int:
    total = 0
    with path.open("rb") as file:
        while block := file.read(2**22):
            total = zlib.crc32(block, total)
    return total


def _earlier_files(out: Path, job: str) -> dict[str, int]:
    """The files that this job wrote into `out` before, and that nobody has changed since."""
    if not (out / RESULT_RECORD).is_file():
        return {}
    manifest = read_json(out / RESULT_RECORD)
    if manifest.get("job") != job:
        raise InputError(
            f"{out}: holds the result of `{manifest.get('job')}`. Choose another --out."
        )
    listed = [*manifest.get("files", {}).items(), *manifest.get("replaced", {}).items()]
    return {
        name: checksum
        for name, checksum in listed
        if (out / name).is_file()
        and (out / name).resolve().is_relative_to(out.resolve())
        and _checksum(out / name) == checksum
    }


def is_whole(out: Path) -> bool:
    """Whether every file of the result in `out` is still there."""
    manifest = (
        read_json(out / RESULT_RECORD) if (out / RESULT_RECORD).is_file() else {"replaced": {}}
    )
    return "replaced" not in manifest and all((out / name).is_file() for name in manifest["files"])


def _check_free(out: Path, names: Iterable[str], ours: dict[str, int]) -> None:
    for name in names:
        if name not in ours and os.path.lexists(out / name):
            raise _not_ours(out / name)


def _check_same_inputs(out: Path, ours: dict[str, int], digest: str) -> None:
    if ours and digest and (earlier := read_json(out / RESULT_RECORD).get("inputs")) != digest:
        raise OtherInputsError(out, known=bool(earlier))


def _move_in(
    scratch: Path, out: Path, record: dict[str, str], written: dict[str, int], ours: dict[str, int]
) -> None:
    """While files move, the manifest owns the old and the new, so a kill blocks no later run."""
    _check_free(out, written, ours)
    for name in written:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
    write_json(scratch / RESULT_RECORD, {**record, "files": written})
    write_json(out / RESULT_RECORD, {**record, "files": written, "replaced": ours})
    for name in written:
        (scratch / name).replace(out / name)
    for name in ours.keys() - written.keys():
        (out / name).unlink()
    (scratch / RESULT_RECORD).replace(out / RESULT_RECORD)


@contextmanager
def result_folder(
    out: Path,
    job: str,
    inputs: Iterable[object] = (),
    planned: Iterable[str] = (),
    lock: bool = True,
    overwrite: bool = False,
) -> Iterator[Path]:
    """Yields an empty folder. If the block succeeds, what it wrote there moves into `out`.

    The files, folders and arrays among `inputs` say whose result it is; text and None do not.
    An earlier result of other inputs is replaced only with `overwrite`.
    A long job names the files that it has `planned`, so that a clash shows before the work.
    Slicer's own process cannot `lock`, since it does not ship filelock.
    """
    inputs = list(inputs)
    paths = [picked_series(each)[0] for each in inputs if isinstance(each, Path)]
    with scratch_near(out, lock) as scratch:
        ours = _earlier_files(out, job)
        _check_free(out, planned, ours)
        replaced = {(out / name).resolve() for name in ours}
        for path in paths:
            if path.resolve() in replaced:
                raise InputError(
                    f"{path}: is an input, and would be replaced. Choose another --out."
                )
        digest = digest_of(inputs, out, replaced)
        # A missing input is for its reader to report.
        if not overwrite and all(path.exists() for path in paths):
            _check_same_inputs(out, ours, digest)
        yield scratch
        files = [path for path in sorted(scratch.rglob("*")) if path.is_file()]
        written = {path.relative_to(scratch).as_posix(): _checksum(path) for path in files}
        if not (out / RESULT_RECORD).is_file():
            _check_free(out, written, {})
        out.mkdir(parents=True, exist_ok=True)
        with locked(out, wait_s=60) if lock else nullcontext():
            ours = _earlier_files(out, job)
            if not overwrite:
                _check_same_inputs(out, ours, digest)
            _move_in(scratch, out, {"job": job, "inputs": digest}, written, ours)


@contextmanager
def running_folder(out: Path, job: str, names: Sequence[str]) -> Iterator[Path]:
    """For a job that writes `names` as it goes. An earlier run's move to `earlier/1`, and so on."""
    with scratch_near(out):
        _earlier_files(out, job)
    present = [out / name for name in names if (out / name).exists()]
    if present and not (out / RESULT_RECORD).is_file():
        raise _not_ours(present[0])
    out.mkdir(parents=True, exist_ok=True)
    with locked(out):
        write_json(out / RESULT_RECORD, {"job": job, "files": {}})
        shelf = free_shelf(out)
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
    with scratch_near(out.parent) as scratch:
        yield scratch / out.name
        written = list(scratch.iterdir())
        for path in written:
            check(out.parent / path.name)
        out.parent.mkdir(parents=True, exist_ok=True)
        for path in written:
            path.replace(out.parent / path.name)
