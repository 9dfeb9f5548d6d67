"""A CSV table that is on disk row by row, so that a kill loses nothing and a full disk little."""

import csv
import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from organmotion.io.results.json_csv import as_cell

_MOST_HELD_BYTES = 8 * 2**20


class Journal:
    """A CSV table that grows a row at a time.

    Rows that the disk refuses are held, and written when it has room again.

    `failure` is the system's message while that lasts.
    """

    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        self._file, self._held = path.open("xb", buffering=0), bytearray()
        self.failure: str | None = None
        self._rows_given_up = 0
        self.add(columns)

    @property
    def rows_unwritten(self) -> int:
        return self._rows_given_up + self._held.count(b"\n")

    def add(self, values: Sequence[Any]) -> None:
        line = io.StringIO()
        csv.writer(line).writerow(map(as_cell, values))
        if len(self._held) < _MOST_HELD_BYTES:
            self._held += line.getvalue().encode()
        else:
            self._rows_given_up += 1
        self.flush()

    def flush(self) -> None:
        whole, written = self._file.tell(), 0
        try:
            while written < len(self._held):
                written += self._file.write(memoryview(self._held)[written:])
            self.failure = None
        except OSError as error:
            # Half a row would read as a wrong number.
            self.failure, written = error.strerror, self._held.rfind(b"\n", 0, written) + 1
            with suppress(OSError):
                self._file.truncate(self._file.seek(whole + written))
        del self._held[:written]

    def close(self) -> None:
        self.flush()
        self._file.close()
