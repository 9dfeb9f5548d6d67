"""Rate, delay and staleness of `organmotion live`, with `organmotion replay` on the same cores.

python benchmarks/live_speed.py [cuda]
"""

import csv
import json
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from organmotion.geometry.grid import Grid
from organmotion.geometry.image import Cine
from organmotion.io.images import read_cine, write_cine

from common import COMMAND, DATA, row

SECONDS = 10


def prepare(folder, pixels=256):
    """A heart without its own beat and one with, and the cine at the size that is sent."""
    cine = read_cine(DATA / "cardiac" / "sunnybrook" / "SCD0000301_4d.nii.gz")
    size, spacing = (pixels, pixels, cine.grid.size[2]), (*[350 / pixels] * 2, cine.grid.spacing[2])
    grid = Grid.centred(cine.grid.centre, size, spacing, cine.grid.direction)
    frames = np.stack([frame.resampled(grid).array for frame in cine.frames()])
    write_cine(folder / "cine.nrrd", Cine(frames, grid, cine.times_s))
    write_cine(folder / "ed.nrrd", Cine(frames[-1:], grid))
    for job, source in (("shape", "ed.nrrd"), ("cine", "cine.nrrd")):
        words = ["heart", job, folder / source, "--overwrite", "--out", folder / job]
        subprocess.run([*COMMAND, *words], check=True, capture_output=True)


def start_live(heart, out, *options):
    """The process, and its port."""
    words = [*COMMAND, "live", heart, "--listen", "0", "--out", out, *options]
    live = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
    return live, live.stdout.readline().strip().rpartition(":")[2]


def table(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def measure(folder, heart, planes, rate, *options):
    out = folder / "live"
    live, port = start_live(folder / heart, out, *options)
    words = ["--connect", port, "--planes", planes, "--rate", str(rate), "--duration", str(SECONDS)]
    subprocess.run(
        [*COMMAND, "replay", folder / "cine.nrrd", *words], check=True, capture_output=True
    )
    next(line for line in live.stdout if line.startswith("disconnected"))
    next(line for line in live.stdout if line.startswith("stale"))
    live.send_signal(signal.SIGINT)
    live.communicate()
    report = json.loads((out / "report.json").read_text())
    stale = float(table(out / "events.csv")[-1]["time_s"]) - float(
        table(out / "measures.csv")[-1]["time_s"]
    )
    latency = report["latency_ms"]
    return report["updates_per_second"], latency["p50"], latency["p99"], stale, report["rejected"]


if __name__ == "__main__":
    device = ["--device", *(sys.argv[1:] or ["cpu"])]
    row(
        "Feed",
        "Sent a second",
        "Updates a second",
        "p50, ms",
        "p99, ms",
        "Stale after, s",
        "Rejected",
    )
    with TemporaryDirectory() as name:
        prepare(folder := Path(name))
        for label, heart, planes, rates, *options in (
            ("One plane", "shape", "5", (25, 500)),
            ("Three planes", "shape", "5,4ch,2ch", (25, 500)),
            ("Three planes, own beat", "cine", "5,4ch,2ch", (25, 500)),
            ("One plane, float32", "shape", "5", (500,), "--float32"),
            ("Three planes, float32", "shape", "5,4ch,2ch", (500,), "--float32"),
        ):
            for rate in rates:
                row(label, rate, *measure(folder, heart, planes, rate, *device, *options))
        prepare(folder, 512)
        row("One plane of 512x512", 100, *measure(folder, "shape", "5", 100, *device))
