"""A manifest: a table with a row a case, whose cells name files."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from organmotion.errors import InputError, blaming
from organmotion.io.text.tables import Table, read_lines

_ALIASES = {"label": "labels", "patient_id": "patient"}
_FILE_COLUMNS = (("image", "labels"), ("fixed", "moving"))


@dataclass(frozen=True)
class Row:
    """One line of a manifest."""

    manifest: Path
    line: int
    cells: dict[str, str]

    def __str__(self) -> str:
        return f"{self.manifest}, line {self.line}"

    def text(self, column: str) -> str:
        return self.cells.get(column, "")

    def path(self, column: str) -> Path | None:
        """From the manifest's folder. Either kind of slash separates folders."""
        text = self.text(column).strip('"')
        return self.manifest.parent / PureWindowsPath(text).as_posix() if text else None


def _tidy(head: str) -> str:
    head = re.sub(r"[\W_]+", "_", head).strip("_")
    return _ALIASES.get(head, head)


def read_manifest(path: Path, needed: Sequence[str], optional: Collection[str] = ()) -> list[Row]:
    """Other columns are ignored."""
    lines = read_lines(path)
    with blaming(path):
        table = Table.find(lines, _tidy, set(needed).issubset)
        if table is None:
            raise InputError(f"has no header line with {' and '.join(needed)} (in UTF-8 text).")
        rows = [
            Row(path, *row)
            for row in table.rows([*needed, *(c for c in optional if c in table.heads)])
        ]
        if not rows:
            raise InputError("has no rows below its header.")
        for row in rows:
            if any("\ufffd" in row.text(column) for column in (*needed, *optional)):
                raise InputError(f"line {row.line} is not in UTF-8. Save it as CSV UTF-8.")
    return rows


def _listed(path: Path) -> list[Path]:
    for columns in _FILE_COLUMNS if path.suffix.lower() in (".csv", ".tsv", ".txt") else ():
        with suppress(InputError):
            rows = read_manifest(path, columns)
            return [file for row in rows for column in columns if (file := row.path(column))]
    return [path]


def data_of(paths: Iterable[Path]) -> list[Path]:
    """The paths, with the scans that each manifest of training data lists in its place."""
    return [file for path in paths for file in _listed(path)]
