"""Every job's time and memory as a command, and its time as a call in a running program."""

import os
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import SimpleITK as sitk

from organmotion.api import heart as hearts
from organmotion.api import register
from organmotion.io.data_sets.pair_folders import images_in
from organmotion.registration.attempts import METHODS

import sizes
from common import ABDOMEN, COMMAND, COPD, row, seconds, timed_command, timed_process


def by_size(folder):
    row("Job", "Input", "Command, s", "Peak MB", "Python, warm, s")
    for job, words, files in sizes.jobs(folder):
        images, arguments = [sitk.ReadImage(path) for path in files], files
        if job == "heart track":
            heart = hearts.build_heart(images[0])
            heart.save(folder / "heart", overwrite=True)
            call, arguments = (
                partial(heart.track, images[1], slices=[4]),
                [folder / "heart", files[1], "--slices", "4"],
            )
        else:
            calls = {"heart shape": hearts.build_heart, "heart cine": hearts.analyse_cine}
            call = partial(calls.get(job, register), *images)
        if "small" in files[-1].name:
            call()
        timing = timed_process(
            *COMMAND, *job.split(), *arguments, "--overwrite", "--out", folder / job
        )
        row(f"`{job}`", words, *timing[:2], seconds(call))
        if job == "register":
            options = "--reference", files[0], "--overwrite", "--out", folder / "warped.nii"
            timing = timed_process(
                *COMMAND, "warp", files[1], folder / job / "transform.h5", *options
            )
            row("`warp`", words, *timing[:2], "")


def the_rest(folder):
    row("Command", "Seconds", "Peak MB")
    for words in (["--help"], ["doctor"]):
        row(f"`{words[0]}`", *timed_process(*COMMAND, *words)[:2])
    for method in METHODS:
        timing = timed_command("register", *images_in(COPD[1]), "--method", method, runs=1)
        row(f"`register --method {method}`, `copd03`", *timing[:2])
    row(
        "`register`, two abdomens",
        *timed_command("register", *ABDOMEN.glob("label000[67]*"), runs=1)[:2],
    )
    os.environ["NUMBA_CACHE_DIR"] = str(folder / "kernels")
    for when in ("the first time", "again"):
        row(f"`demo`, {when}", *timed_command("demo", runs=1)[:2])


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        by_size(Path(name))
        the_rest(Path(name))
