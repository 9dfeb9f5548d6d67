"""What a worker does with one case: skip it if its result still stands, or else run it."""

import hashlib
import json
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from organmotion import __version__
from organmotion.cohort.cases import Case
from organmotion.cohort.orders import Orders
from organmotion.errors import InputError
from organmotion.io.files import picked_series
from organmotion.io.results.digests import digest_of, files_of
from organmotion.io.results.json_csv import read_json, write_json
from organmotion.io.results.result_folder import OtherInputsError, free_shelf, is_whole

_RECEIPT = ".case.json"
_SCANS = ("image", "heart", "organ", "observation", "fixed", "moving")
# Readers redirect the process's error stream, so a cluster's threads take turns.
_ONE_AT_A_TIME = threading.Lock()


def _fingerprint(case: Case, orders: Orders) -> str:
    """By contents, so that data may be moved or touched without being redone."""
    settings = asdict(orders) | {"out": None, "models": None, "device": None}
    digest = hashlib.sha256(json.dumps([__version__, settings, case.slices]).encode())
    for column, named in case.files.items():
        path, series = picked_series(named)
        digest.update(f"{column} {series}".encode())
        for file in sorted(files_of(path)):
            if file.is_file():
                with file.open("rb") as stream:
                    digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def _standing(folder: Path, fingerprint: str) -> dict[str, Any] | None:
    try:
        receipt = read_json(folder / _RECEIPT)
        whole = all(is_whole(folder / part) for part in receipt["parts"])
        same = receipt["fingerprint"] == fingerprint and receipt["scans"]
        return receipt["row"] if whole and same else None
    except (InputError, KeyError, OSError):
        return None


def _scans(case: Case) -> str:
    """A digest of whose case it is, which masks and landmarks do not change."""
    return digest_of(case.files.get(column) for column in _SCANS)


def check_same_cohort(cases: Sequence[Case], out: Path) -> None:
    """It is the same if it shares the scans of one case with the results in `out`."""
    earlier = set()
    for path in out.glob(f"*/{_RECEIPT}"):
        with suppress(InputError):
            earlier.add(read_json(path).get("scans"))
    if earlier and not any(_scans(case) in earlier for case in cases):
        paths = [picked_series(path)[0] for case in cases for path in case.files.values()]
        if paths and not any(path.exists() for path in paths):
            raise InputError(f"{paths[0]}: no such file.")
        raise OtherInputsError(out, known=any(earlier))


def _shelve(case: Case, out: Path) -> str:
    """Move the case's folder out of the way, and say where to."""
    folder, shelf = out / case.name, free_shelf(out, case.name)
    for column, path in case.files.items():
        if path.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{column}: lies in the case's own result. Move it out of there.")
    shelf.parent.mkdir(parents=True, exist_ok=True)
    folder.rename(shelf)
    return f"its files have changed; the earlier result is in {shelf.relative_to(out).as_posix()}"


def _run(case: Case, orders: Orders, remarks: list[str]) -> dict[str, Any]:
    folder, fingerprint = orders.out / case.name, _fingerprint(case, orders)
    if (row := _standing(folder, fingerprint)) is not None:
        return row | {"status": "unchanged"}
    # While the case runs, its receipt says only whose result the folder holds.
    with suppress(InputError, OSError):
        write_json(folder / _RECEIPT, {"scans": read_json(folder / _RECEIPT).get("scans")})
    if orders.job == "register":
        from organmotion.cohort.registrations import run
    elif orders.job == "organ" or "organ" in case.files:
        from organmotion.cohort.organs import run
    else:
        from organmotion.cohort.hearts import run
    try:
        row, parts = run(case, orders, folder)
    except OtherInputsError:
        remarks.append(_shelve(case, orders.out))
        row, parts = run(case, orders, folder)
    row["doubts"] = [case.without_paths(doubt) for doubt in row["doubts"]]
    receipt = {"fingerprint": fingerprint, "scans": _scans(case), "parts": parts, "row": row}
    write_json(folder / _RECEIPT, receipt)
    return row | {"status": "done"}


def failure(message: str) -> dict[str, Any]:
    return {"status": "failed", "doubts": [message]}


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    plain = isinstance(error, InputError | OSError)
    return str(error) if plain else f"{type(error).__name__}: {error}"


def run_case(case: Case, orders: Orders) -> dict[str, Any]:
    """Its row of the summary: `status`, a list of `doubts`, and measures. It never raises."""
    remarks: list[str] = []
    try:
        with _ONE_AT_A_TIME:
            row = failure(case.fault) if case.fault else _run(case, orders, remarks)
    except Exception as error:
        row = failure(case.without_paths(_cause(error)).replace(str(orders.out), "--out"))
    return row | {"doubts": [*row["doubts"], *remarks]}
