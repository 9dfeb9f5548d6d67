"""What a worker does with one case: skip it if its result still stands, or else run it."""

import hashlib
import json
import threading
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from organmotion import __version__
from organmotion.cohort.cases import Case
from organmotion.errors import InputError
from organmotion.io.files import picked_series
from organmotion.io.outputs import is_whole
from organmotion.io.records import read_json, write_json

_RECEIPT = ".case.json"
# Readers redirect the process's error stream, so a cluster's threads take turns.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Orders:
    """The same for every case. `weights` are the hashes of all models that the job may use."""

    job: str
    out: Path
    device: str = "auto"
    models: tuple[Path, ...] = ()
    weights: tuple[str, ...] = ()
    slices: str = ""
    align_slices: bool = False
    method: str = "optimise"
    cloud: str = "auto"
    landmark_space: str | None = None
    extras: tuple[str, ...] = ()


def _fingerprint(case: Case, orders: Orders) -> str:
    """By contents, so that data may be moved or touched without being redone."""
    settings = asdict(orders) | {"out": None, "models": None, "device": None}
    digest = hashlib.sha256(json.dumps([__version__, settings, case.slices]).encode())
    for column, named in case.files.items():
        path, series = picked_series(named)
        digest.update(f"{column} {series}".encode())
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if file.is_file():
                with file.open("rb") as stream:
                    digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def _standing(folder: Path, fingerprint: str) -> dict[str, Any] | None:
    try:
        receipt = read_json(folder / _RECEIPT)
        whole = all(is_whole(folder / part) for part in receipt["parts"])
        return receipt["row"] if whole and receipt["fingerprint"] == fingerprint else None
    except (InputError, KeyError, OSError):
        return None


def _run(case: Case, orders: Orders) -> dict[str, Any]:
    folder, fingerprint = orders.out / case.name, _fingerprint(case, orders)
    if (row := _standing(folder, fingerprint)) is not None:
        return row | {"status": "unchanged"}
    (folder / _RECEIPT).unlink(missing_ok=True)
    if orders.job == "register":
        from organmotion.cohort.registrations import run
    else:
        from organmotion.cohort.hearts import run
    row, parts = run(case, orders, folder)
    write_json(folder / _RECEIPT, {"fingerprint": fingerprint, "parts": parts, "row": row})
    return row | {"status": "done"}


def failure(message: str) -> dict[str, Any]:
    return {"status": "failed", "doubts": [message]}


def run_case(case: Case, orders: Orders) -> dict[str, Any]:
    """Its row of the summary: `status`, a list of `doubts`, and measures. It never raises."""
    try:
        with _ONE_AT_A_TIME:
            return failure(case.fault) if case.fault else _run(case, orders)
    except (InputError, OSError) as error:
        return failure(str(error))
    except Exception as error:
        return failure(f"{type(error).__name__}: {error}")
