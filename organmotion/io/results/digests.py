"""A digest of a job's inputs, which tells by their contents whether they are the same again."""

import hashlib
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from organmotion.io.files import picked_series
from organmotion.io.results.json_csv import read_json

RESULT_RECORD = ".organmotion.json"
_MOST_BYTES, _BLOCK = 2**26, 2**13
_DATA_FILE = re.compile(rb"^(?:data ?file:|ElementDataFile *=) *(.*?)\s*$", re.MULTILINE)


def _of_file(path: Path, most_bytes: int) -> bytes:
    """A file larger than `most_bytes` is sampled evenly, from its start to its end."""
    size = path.stat().st_size
    with path.open("rb") as file:
        if size <= most_bytes:
            return hashlib.file_digest(file, "sha256").digest()
        digest, steps = hashlib.sha256(str(size).encode()), most_bytes // _BLOCK
        for step in range(steps + 1):
            file.seek((size - _BLOCK) * step // steps)
            digest.update(file.read(_BLOCK))
        return digest.digest()


def _is_readable(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_file()


def files_of(path: Path) -> Iterator[Path]:
    """A file with its detached data, or a folder's files without hidden ones and our results."""
    if path.is_dir():
        for folder, inner, names in os.walk(path, followlinks=True):
            inner[:] = [n for n in inner if n[0] != "." and _is_entered(Path(folder, n))]
            yield from (Path(folder, name) for name in names if name[0] != ".")
        return
    yield path
    if path.suffix.lower() in (".nhdr", ".mhd") and path.is_file():
        for name in _DATA_FILE.findall(path.read_bytes()):
            data = path.parent / os.fsdecode(name)
            if name != b"LOCAL":
                yield from [data] if _is_readable(data) else files_of(path.parent)


def _is_entered(folder: Path) -> bool:
    loops = folder.is_symlink() and folder.parent.resolve().is_relative_to(folder.resolve())
    return not loops and not _is_readable(folder / RESULT_RECORD)


def _of_path(named: Path, out: Path | None, written: Collection[Path]) -> bytes:
    path, series = picked_series(named)
    path = path.resolve() if path.is_dir() else path
    record = path / RESULT_RECORD
    # A heart that is built again from the same scan is the same input, though its timings differ.
    if record.is_file() and path != out:
        origin = read_json(record).get("inputs")
        if origin:
            return str(origin).encode()
    files = [file for file in files_of(path) if _is_readable(file)]
    if out is not None and out.is_relative_to(path):
        files = [f for f in files if f not in written and (path == out or out not in f.parents)]
    share = max(_MOST_BYTES // max(len(files), 1), 4 * _BLOCK)
    return b"".join([*sorted(_of_file(file, share) for file in files), str(series).encode()])


def digest_of(
    inputs: Iterable[object], out: Path | None = None, written: Collection[Path] = ()
) -> str:
    """Of the files, folders and arrays among `inputs`; empty if there are none.

    No name goes into it. Nor do the folder `out` and the files `written` there, in an input folder.
    """
    out = out and out.resolve()
    parts = [
        hashlib.sha256(_of_path(each, out, written) if isinstance(each, Path) else each.tobytes())
        for each in inputs
        if isinstance(each, Path) or hasattr(each, "tobytes")
    ]
    return hashlib.sha256(b"".join(part.digest() for part in parts)).hexdigest() if parts else ""
