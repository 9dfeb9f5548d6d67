"""What the benchmarks share. They print Markdown rows, and read scans from ORGANMOTION_DATA."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from organmotion.io.data_sets.pair_folders import images_in, landmarks_in
from organmotion.io.images import read_image
from organmotion.io.text.landmarks import read_landmarks

DATA = Path(os.environ["ORGANMOTION_DATA"])
LUNG, ABDOMEN = DATA / "registration" / "lung", DATA / "registration" / "abdomen"
COPD = sorted(LUNG.glob("copd*"))
COMMAND = [sys.executable, "-m", "organmotion"]

# A child starts with its parent's peak memory, so a small parent is put in between.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.check_call(sys.argv[1:])
peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
print(time.perf_counter() - started, peak_mb, end="")
"""


class Timing(NamedTuple):
    seconds: float
    peak_mb: float
    output: str


def timed_process(*words):
    """Wall time and peak memory of a whole process (on Linux)."""
    launcher = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, words)]
    output, _, usage = subprocess.check_output(launcher, text=True).rpartition("\n")
    return Timing(*map(float, usage.split()), output)


def timed_command(*arguments, runs=3):
    """The median run of an `organmotion` command."""
    with TemporaryDirectory() as out:
        words = [*COMMAND, *arguments, "--out", out]
        return sorted(timed_process(*words) for _ in range(runs))[runs // 2]


def printed_tre(run):
    return float(run.output.partition("TRE ")[2].split()[0])


def timed_peer(peer, scans, points, *options):
    """Of `NAME` or `NAME=PYTHON`: where it takes the fixed points, and its timing."""
    name, _, python = peer.partition("=")
    with TemporaryDirectory() as scratch:
        files = [Path(scratch) / f"{each}.npy" for each in ("points", "moved")]
        np.save(files[0], points)
        script = Path(__file__).with_name("peers.py")
        run = timed_process(python or sys.executable, script, name, *scans, *files, *options)
        return np.load(files[1]), run._replace(seconds=run.seconds - float(run.output.split()[-1]))


def seconds(function):
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def timed_call(function, runs=3):
    """The median seconds of a call, after one to warm up."""
    function()
    return float(np.median([seconds(function) for _ in range(runs)]))


def row(*cells):
    texts = [
        f"{cell:.{0 if abs(cell) >= 100 else 2}f}" if isinstance(cell, float) else str(cell)
        for cell in cells
    ]
    print(f"| {' | '.join(texts)} |", flush=True)


def landmarks_of(folder):
    return np.array([read_landmarks(path).points for path in landmarks_in(folder)])


def scans_of(folder):
    # Imported here, since Slicer's Python reads this module too, and has no numba.
    from organmotion.registration.clouds.prepare import ScanInput, prepare_pair

    return prepare_pair(*(ScanInput(read_image(path)) for path in images_in(folder)))


def abdomen(number):
    from organmotion.registration.clouds.prepare import ScanInput, prepare

    return prepare(ScanInput(read_image(ABDOMEN / f"label{number:04d}.nii.gz")), "solids")


def tre(mapping, landmarks):
    return float(np.linalg.norm(mapping(landmarks[0]) - landmarks[1], axis=1).mean())
