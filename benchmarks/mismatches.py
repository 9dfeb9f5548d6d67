"""The verdict on pairs that must fail. `organmotion evaluate` shows it on those that must pass."""

from collections import defaultdict

import numpy as np

from organmotion.geometry.image import Image
from organmotion.io.images import read_image
from organmotion.registration.clouds.prepare import ScanInput, prepare_pair
from organmotion.registration.register import register

from common import ABDOMEN, COPD, DATA, row


def halved(image, axis):
    """With one half of its structures erased."""
    middle = int(np.median(np.nonzero(image.array)[axis]))
    array = image.array.copy()
    np.moveaxis(array, axis, 0)[middle:] = 0
    return Image(array, image.grid)


def mismatches():
    heart = DATA / "cardiac" / "acdc"
    for number, folder in enumerate(COPD):
        fixed, moving = (read_image(folder / f"{side}.nii.gz") for side in ("fixed", "moving"))
        organs = read_image(ABDOMEN / f"label{6 + number:04d}.nii.gz")
        ventricles = read_image(min((heart / f"patient{5 + 5 * number:03d}").glob("*_gt.nii.gz")))
        yield "Another patient's vessels", fixed, read_image(COPD[number - 1] / "moving.nii.gz")
        yield "Half the lungs", fixed, halved(moving, 2 * (number % 2))
        yield "Other anatomy: vessels and an abdomen", fixed, organs
        yield "Other anatomy: an abdomen and a heart", organs, ventricles
    abdominal = read_image(DATA / "cardiac" / "chaos" / "ct_2mm.nii.gz")
    chest = read_image(DATA / "registration" / "lung_ct" / "fixed.mha")
    cardiac = read_image(heart / "patient005" / "patient005_frame01.nii.gz")
    for pair in ((abdominal, chest), (chest, abdominal), (cardiac, abdominal), (chest, cardiac)):
        yield "Other anatomy: CT and MRI images", *pair


if __name__ == "__main__":
    reports = defaultdict(list)
    for kind, fixed, moving in mismatches():
        reports[kind].append(register(*prepare_pair(ScanInput(fixed), ScanInput(moving))).report)
    row("Mismatch", "Failed", "Highest overlap")
    for kind, found in reports.items():
        failed = sum(report["verdict"] == "failed" for report in found)
        row(kind, f"{failed} of {len(found)}", max(report["overlap"] for report in found))
