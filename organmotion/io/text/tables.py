"""Tables as people save them: any of three delimiters, a title on top, and decimal commas."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import nan
from pathlib import Path

from organmotion.errors import InputError
from organmotion.io.files import require_file
from organmotion.io.limits import MOST_TABLE_BYTES

_LONGEST_LINE = 10_000
# A spreadsheet's errors, such as #N/A and #DIV/0!, are no comments.
_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$|#+$)")


def read_lines(path: Path) -> list[str]:
    require_file(path)
    if path.stat().st_size > MOST_TABLE_BYTES:
        raise InputError(f"{path}: is larger than a table's limit of {MOST_TABLE_BYTES:,} bytes.")
    text = path.read_text(encoding="utf-8-sig", errors="replace").replace("\0", "\ufffd")
    lines = text.splitlines()
    if max(map(len, lines), default=0) > _LONGEST_LINE:
        raise InputError(f"{path}: has a very long line. Each row needs a line of its own.")
    return lines


def number_in(cell: str) -> float:
    """NaN if the cell holds no number."""
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return nan


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]


@dataclass(frozen=True)
class Table:
    """A delimited text table. The rows begin at `lines[first]`."""

    lines: list[str]
    first: int
    delimiter: str
    heads: list[str]

    @classmethod
    def find(
        cls, lines: list[str], tidy: Callable[[str], str], fits: Callable[[set[str]], bool]
    ) -> Table | None:
        """The table under the first line whose tidied, lower-case heads fit."""
        for number, line in enumerate(lines[:50], 1):
            for delimiter in sorted(",;\t", key=lambda mark: -len(_cells(line, mark))):
                heads = [tidy(cell.lower()) for cell in _cells(line, delimiter)]
                if fits(set(heads)):
                    return cls(lines, number, delimiter, heads)
        return None

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """A quoted cell may run over several lines."""
        lines = (f"{line}\n" for line in self.lines[self.first :])
        reader, line = csv.reader(lines, delimiter=self.delimiter, strict=True), self.first + 1
        try:
            for row in reader:
                yield line, [cell.strip() for cell in row]
                line = self.first + reader.line_num + 1
        except csv.Error:
            raise InputError(f"line {line} has a quotation mark that is out of place.") from None

    def rows(self, columns: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
        """Line numbers and cells by head. `columns` are those that hold the data."""
        for column in columns:
            if self.heads.count(column) > 1:
                raise InputError(f"line {self.first} names the column {column} twice.")
        for line, row in self._records():
            cells = dict.fromkeys(self.heads, "") | dict(zip(self.heads, row, strict=False))
            if not any(row):
                continue
            if _COMMENT.match(row[0]) and all(cells[c] in ("", row[0]) for c in columns):
                continue
            if re.fullmatch("(grand )?total|sum|mean|average", row[0].rstrip(":"), re.IGNORECASE):
                raise InputError(f"line {line} is a '{row[0]}' row, which is not data. Remove it.")
            if any(row[len(self.heads) :]):
                raise InputError(
                    f"line {line} has more cells than the header. Are decimals commas?"
                )
            yield line, cells
