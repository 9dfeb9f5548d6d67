"""Registration of images beside its peers: accuracy, and each whole command's time.

    python benchmarks/whole_body.py [SET...] [PEER[=PYTHON]...]

The sets are those of `image_pairs.py`. Peers are elastix, ants and convexadam, and PYTHON is an
interpreter that has one. elastix gets its own default effort here: 256 steps of 2,048 samples.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from organmotion.io.images import write_image
from organmotion.io.transforms import read_transform

import image_pairs
from common import COMMAND, row, timed_peer, timed_process

SETS = ("sliding", "liver", "popi", "lung_ct", "cine_lge", "ct_mr", "smooth_warps")


def moved_by(program, set_name, pair, rigid=False):
    """The pair's points in the moving scan, and the seconds."""
    with TemporaryDirectory() as name:
        scans = [Path(name) / f"{side}.nii" for side in ("fixed", "moving")]
        for path, scan in zip(scans, (pair.fixed, pair.moving), strict=True):
            write_image(path, scan.array, scan.grid)
        if program == "OrganMotion":
            method, out = "rigid" if rigid else "optimise", Path(name) / "out"
            run = timed_process(*COMMAND, "register", *scans, "--method", method, "--out", out)
            return read_transform(out / "transform.h5")(pair.points), run.seconds
        options = ["--iterations", 256, "--samples", 2048, *["--rigid"] * rigid]
        options += ["--contrasts"] * (set_name in ("cine_lge", "ct_mr"))
        mask = image_pairs.SETS / "lung_ct" / "fixed_mask.mha"
        options += ["--mask", mask] if set_name == "lung_ct" else ["--placed"]
        moved, run = timed_peer(program, scans, pair.points, *options)
        return moved, run.seconds


def apart(first, second):
    return float(np.linalg.norm(first - second, axis=1).mean())


def consistency(program):
    """For each patient: between two rigid starts, and between the default and rigid."""
    pairs = list(image_pairs.ct_mr())
    for placed, away in zip(pairs[::2], pairs[1::2], strict=True):
        free, seconds = moved_by(program, "ct_mr", placed)
        if program.startswith("convexadam"):
            continue
        rigid, second = (moved_by(program, "ct_mr", pair, True)[0] for pair in (placed, away))
        back = image_pairs.SECOND_START.inverse()(second)
        yield {"two starts": apart(rigid, back), "default to rigid": apart(rigid, free)}, seconds


def scores(program, set_name):
    for pair in getattr(image_pairs, set_name)():
        moved, seconds = moved_by(program, set_name, pair)
        yield pair.score(moved), seconds


if __name__ == "__main__":
    peers = [word for word in sys.argv[1:] if word not in SETS]
    row("Set", "Program", "Figure", "Mean", "Range", "Seconds a pair")
    for set_name in [word for word in sys.argv[1:] if word in SETS] or SETS:
        for program in ("OrganMotion", *peers):
            runs = list(consistency(program) if set_name == "ct_mr" else scores(program, set_name))
            for figure in runs[0][0] if runs else ():
                values = [found[figure] for found, _ in runs]
                span = f"{min(values):.2f} to {max(values):.2f}"
                seconds = np.mean([seconds for _, seconds in runs])
                row(set_name, program.partition("=")[0], figure, np.mean(values), span, seconds)
