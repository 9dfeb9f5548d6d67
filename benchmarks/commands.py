"""Every job's time and memory as a command, and its time as a call in a running program."""

import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import SimpleITK as sitk

from organmotion.api import register
from organmotion.heart.folder import read_heart
from organmotion.heart.jobs import HeartJobs
from organmotion.heart.networks import Networks
from organmotion.heart.tracker import Tracker
from organmotion.io.images import read_image, write_cine
from organmotion.io.pair_folders import images_in
from organmotion.phantoms.heart import HeartPhantom
from organmotion.progress import Progress
from organmotion.registration.register import METHODS

from common import ABDOMEN, COPD, DATA, row, timed_call, timed_command, timed_process

PATIENT = DATA / "cardiac" / "acdc" / "patient090"
ED, ES = (PATIENT / f"patient090_frame{number}.nii.gz" for number in ("04", "11"))


def commands(scratch):
    with tarfile.open(DATA / "cardiac" / "sunnybrook" / "SCD0000301_dicom.tar.xz") as archive:
        archive.extractall(scratch / "dicom", filter="data")
    write_cine(scratch / "thirty.nii.gz", HeartPhantom(3).cine(30)[0])
    (scratch / "signal.csv").write_text("lv_ml\n" + "\n".join(map(str, range(90, 60, -1))))
    yield "`demo`", ["demo"]
    yield (
        "`heart cine`, a phantom: 30 frames of 12 slices",
        ["heart", "cine", scratch / "thirty.nii.gz"],
    )
    yield (
        "`heart track --signal`, 30 rows",
        ["heart", "track", scratch / "heart", "--signal", scratch / "signal.csv"],
    )
    yield "`heart shape`, 7 slices", ["heart", "shape", ED]
    yield "`heart track`, one slice", ["heart", "track", scratch / "heart", ES, "--slices", "3"]
    yield (
        "`heart cine`, `patient090`",
        ["heart", "cine", PATIENT / "patient090_4d.nii.gz"],
    )
    yield (
        "`heart cine`, Sunnybrook DICOM, 20 frames",
        ["heart", "cine", scratch / "dicom"],
    )
    for method in METHODS:
        yield (
            f"`register --method {method}`, `copd03`",
            ["register", *images_in(COPD[1]), "--method", method],
        )
    yield "`register`, two abdomens", ["register", *sorted(ABDOMEN.glob("label000[67].nii.gz"))]


def calls(scratch, networks):
    tracker = Tracker(read_heart(scratch / "heart"), networks)
    es, masks = read_image(ES), [sitk.ReadImage(path) for path in images_in(COPD[1])]
    yield "A tracking step, one slice", lambda: tracker.step(tracker.observe(es, [3]))
    yield "A tracking step, 7 slices", lambda: tracker.step(tracker.observe(es))
    yield "`api.register`, `copd03`", lambda: register(*masks)


if __name__ == "__main__":
    networks = Networks()
    row("Job", "Seconds", "Peak MB")
    row("`--help`", timed_process(sys.executable, "-m", "organmotion", "--help").seconds, "")
    with TemporaryDirectory() as name:
        HeartJobs(networks, Progress()).shape(ED, Path(name) / "heart")
        for title, arguments in commands(Path(name)):
            row(title, *timed_command(*arguments)[:2])
        for title, call in calls(Path(name), networks):
            row(title, f"{timed_call(call, 9):.3f}", "")
