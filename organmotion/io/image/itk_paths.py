"""Names under which ITK reads and writes a file, whatever the file and its folder are called.

ITK picks a format by a lower-case ending, and on Windows cannot open a path that is not ASCII.
"""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from organmotion.io.files import silenced

ASCII_ONLY = os.name == "nt"
_LONGEST_HEADER = 1 << 22


def _reachable(path: Path | str) -> bool:
    return not ASCII_ONLY or str(Path(path).absolute()).isascii()


def ending_of(path: Path) -> str:
    """In lower case, such as `.nrrd` or `.nii.gz`."""
    return "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :]).lower()


@contextmanager
def itk_scratch() -> Iterator[Path]:
    """A private temporary folder that ITK can reach, though %TEMP% holds the user's name."""
    parent = None if _reachable(gettempdir()) else os.environ["PROGRAMDATA"]
    with TemporaryDirectory(prefix="organmotion-", dir=parent) as scratch:
        yield Path(scratch)


def _link(path: Path, alias: Path, header_only: bool) -> None:
    """Windows makes no symbolic links for a plain user, and no hard ones between drives."""
    try:
        (os.link if ASCII_ONLY else os.symlink)(path.absolute(), alias)
    except OSError:
        if header_only:
            with path.open("rb") as file:
                alias.write_bytes(file.read(_LONGEST_HEADER))
        else:
            shutil.copyfile(path, alias)


@contextmanager
def itk_reading(
    path: Path, ending: str = "", beside: Mapping[str, Path] = {}, header_only: bool = False
) -> Iterator[str]:
    """The name to give ITK's reader, which is silenced meanwhile. It may be `file` + `ending`.

    `ending` stands for the file's true format. `beside` has the files that it refers to, by the
    names under which ITK will then look for them.
    """
    ending = ending or ending_of(path)
    # Asked for `a.nii.gz`, ITK reads `a.nii` beside it.
    shadowed = ending == ".nii.gz" and path.with_suffix("").exists()
    with silenced():
        if _reachable(path) and path.name.endswith(ending) and not shadowed:
            yield str(path)
            return
        with itk_scratch() as scratch:
            for name, each in {f"file{ending}": path, **beside}.items():
                _link(each, scratch / name, header_only)
            yield str(scratch / f"file{ending}")


@contextmanager
def itk_writing(path: Path) -> Iterator[str]:
    """The name to give ITK's writer, which is silenced meanwhile. Afterwards `path` exists."""
    ending = ending_of(path)
    with silenced():
        if _reachable(path) and path.name.endswith(ending):
            yield str(path)
            return
        with itk_scratch() as scratch:
            # `.nhdr` and `.mhd` name their data file, whereas an `.img` is found by its stem.
            stem = path.name[: len(path.name) - len(ending)]
            alias = scratch / f"{stem.encode('punycode').decode()}{ending}"
            yield str(alias)
            for each in list(scratch.iterdir()):
                name = stem + ending_of(each) if ending[:4] in (".hdr", ".img") else each.name
                shutil.move(each, path if each == alias else path.with_name(name))
