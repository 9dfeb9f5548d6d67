"""How large an input may be. Each limit is checked on the file's header."""

from pathlib import Path

from organmotion.errors import InputError

MOST = {
    "voxels": 1_000_000_000,
    "frames": 5_000,
    "images": 1_000_000,
    "points": 20_000_000,
    "cells": 100_000_000,
}
MOST_TABLE_BYTES = 200_000_000
HIGHEST_LABEL = 65_535


def check_size(source: Path | str, **counts: int) -> None:
    for what, count in counts.items():
        if count > MOST[what]:
            raise InputError(f"{source}: has {count:,} {what}; the limit is {MOST[what]:,}.")
