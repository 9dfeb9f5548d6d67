"""What a case's result may be called, so that it is a safe folder and names no patient."""

import re
import warnings
from contextlib import suppress
from itertools import islice
from pathlib import Path

from organmotion.io.files import IMAGE_NAME, image_stem
from organmotion.io.results.digests import files_of
from organmotion.io.results.result_folder import SHELF

SUMMARY_FILES = ("summary.csv", "report.html", "report.json")
_IDENTIFIERS = (
    *("PatientName", "PatientID", "PatientBirthDate", "AccessionNumber"),
    *("StudyInstanceUID", "SeriesInstanceUID"),
)
_FILES_TRIED = 8


def folder_name(name: str) -> str:
    """One that every file system takes, and that stays inside the result folder."""
    safe = re.sub(r'[<>:"/\\|?*\0-\x1f]+', "_", name)[-100:].strip(". _") or "case"
    reserved = re.fullmatch(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", safe, re.IGNORECASE)
    return f"{safe}_" if reserved or safe.lower() in (*SUMMARY_FILES, SHELF) else safe


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text).casefold()


def _identifiers(folder: Path) -> list[str]:
    """From the headers of a DICOM folder's first files."""
    others = (f for f in files_of(folder) if not IMAGE_NAME.search(f.name) and f.suffix != ".cfg")
    found = []
    for path in islice(others, _FILES_TRIED):
        import pydicom

        # Its warnings quote header values, and any file that is not DICOM may fail in any way.
        with warnings.catch_warnings(action="ignore"), suppress(Exception):
            header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
            found += [str(header.get(key) or "") for key in _IDENTIFIERS]
    return [_letters(part) for text in found for part in re.split(r"[\^=, ]", text)]


def entry_name(entry: Path, number: int) -> str:
    """Its own name, unless an archive has named the folder after what its headers hold."""
    name, words = _letters(entry.name), re.split(r"[\W_]", entry.name.casefold())
    parts = _identifiers(entry) if entry.is_dir() else []
    # A short name, such as Li, would be found within many words.
    if any(part in (name if len(part) > 3 else words) for part in parts if len(part) > 1):
        return f"entry{number:03d}"
    return image_stem(entry.name)
