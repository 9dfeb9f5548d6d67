"""`heart paint` on real late-enhancement stacks, against the wall that their raters drew.

The reference scar is what the same threshold finds in that wall, less its outermost pixel.
With `strangers`, each heart is given the next patient's stack, which should fail.
"""

import sys
import time

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from organmotion.api.heart import build_heart
from organmotion.io.images import read_image

from common import DATA, row

CASES = sorted((DATA / "registration" / "cine_lge").glob("case*"))


def heart_of(case, source):
    scan, labels = case / "fixed.nii.gz", case / "fixed_labels.nii.gz"
    return build_heart(
        *{"cine": (scan,), "labels": (scan, labels), "shapes": (labels, labels)}[source]
    )


def reference_percent(case, wall, threshold):
    core = ndimage.binary_erosion(wall, ndimage.generate_binary_structure(2, 1)[None])
    return 100 * np.mean(read_image(case / "moving.nii.gz").array[core] >= (threshold or np.inf))


def paint_all(source):
    row(source, "Verdict", "Wall Dice", "Scar, g", "Scar, %", "In the raters' wall, %", "CPU s")
    scores = []
    for case in CASES:
        heart, started = heart_of(case, source), time.process_time()
        painted = heart.paint(case / "moving.nii.gz")
        seconds, report = time.process_time() - started, painted.report
        ours = sitk.GetArrayFromImage(painted.aligned_labels()) == 2
        theirs = read_image(case / "moving_labels.nii.gz").array == 1
        scores.append(2 * np.sum(ours & theirs) / (ours.sum() + theirs.sum()))
        scar = report["scar_mass_g"], report["scar_percent"]
        reference = reference_percent(case, theirs, report["scar_threshold"])
        row(case.name, report["verdict"], scores[-1], *scar, reference, seconds)
    row("Mean", "", f"{np.mean(scores):.3f}")


def strangers():
    pairs = zip(CASES, [*CASES[1:], CASES[0]], strict=True)
    reports = [heart_of(a, "labels").paint(b / "moving.nii.gz").report for a, b in pairs]
    row("Another patient's stack fails", sum(each["verdict"] == "failed" for each in reports))


if __name__ == "__main__":
    for name in sys.argv[1:] or ("cine", "labels", "shapes", "strangers"):
        strangers() if name == "strangers" else paint_all(name)
