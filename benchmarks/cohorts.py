"""`batch` on ACDC; a smoke training; and how long training waits for data."""

import json
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from organmotion.io.data_sets.acdc import acdc_frames

from common import ABDOMEN, COMMAND, DATA, row

ACDC = DATA / "cardiac" / "acdc"


def run(*words):
    """Seconds, and the peak MB of the command and its workers together."""
    started, peak = time.perf_counter(), 0
    command = psutil.Popen([*COMMAND, *map(str, words)], stdout=subprocess.DEVNULL)
    while command.poll() is None:
        family = psutil.process_iter(["ppid", "memory_info"])
        sizes = [
            p.info["memory_info"].rss for p in family if command.pid in (p.pid, p.info["ppid"])
        ]
        peak = max(peak, sum(sizes))
        time.sleep(0.25)
    # Among many hearts, some fail their verdict.
    assert command.returncode in (0, 3)
    return time.perf_counter() - started, peak / 2**20


def batches(folder):
    tenth = [acdc_frames(patient) for patient in sorted(ACDC.glob("patient*"))[::10]]
    row("`batch track`", "Seconds", "Peak MB")
    for times in (1, 10):
        lines = [f"{n},{ed},{es}" for n, ((ed, _), (es, _)) in enumerate(tenth * times)]
        (folder / "cases.csv").write_text("\n".join(["case,image,observation", *lines]))
        words = "batch", "track", folder / "cases.csv", "--out", folder / f"times{times}"
        row(f"Ten patients, {times} time(s) each", *run(*words))
    for label in ("All 100 patients", "The same again, unchanged"):
        row(label, *run("batch", "track", ACDC, "--out", folder / "all"))


def trainings(folder):
    sample, smoke = folder / "sample", ("--recipe", "smoke", "--out")
    steps = [
        ("sample", "--out", sample),
        ("train", "shape", sample / "patients", *smoke, folder / "shape"),
        (
            "heart",
            "cine",
            sample / "cine.nii.gz",
            "--model",
            folder / "shape",
            "--out",
            folder / "cine",
        ),
    ]
    row("`sample`, a smoke training and `heart cine`, s", sum(run(*step)[0] for step in steps))
    run("train", "shape", sample / "patients", "--effort", 5, *smoke, folder / "shape")
    run("train", "live", sample / "patients", *smoke, folder / "live")
    maps = sorted(ABDOMEN.glob("label000[12]*"))
    run("train", "registration", *maps, "--effort", 10, *smoke, folder / "cascade")
    row("Stage", "Waiting for data, %")
    for model in ("shape", "live", "cascade"):
        for name, stage in json.loads((folder / model / "model.json").read_text())["training"][
            "stages"
        ].items():
            row(f"{model}: {name}", stage["waiting_percent"])


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        batches(Path(name))
        trainings(Path(name))
