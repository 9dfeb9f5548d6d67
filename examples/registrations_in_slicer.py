"""Align `moving.nii.gz` to `fixed.nii.gz` in every subfolder, and save a scene for each.

Slicer --no-splash --no-main-window --python-script registrations_in_slicer.py PAIRS OUT
"""

import sys
from pathlib import Path

import slicer

from FastForwardRegistrationLib.logic import (
    FastForwardRegistrationLogic,
    Outputs,
    RegistrationInputs,
)
from organmotion.errors import AlignmentFailedError
from organmotion.slicer_bridge.batch import each_case, exit_slicer_after


def main(pairs, out, python=None, overwrite=False):
    logic = FastForwardRegistrationLogic(slicer.mrmlScene, python)

    def process(folder):
        fixed, moving = (logic.load(folder / f"{side}.nii.gz") for side in ("fixed", "moving"))
        report = logic.run(RegistrationInputs(fixed, moving, outputs=Outputs(warped=True))).report
        if report["verdict"] == "failed":
            raise AlignmentFailedError("; ".join(report["reasons"]))
        return {"overlap": report["overlap"]}

    return each_case(slicer.mrmlScene, Path(pairs), Path(out), process, overwrite)


if __name__ == "__main__":
    overwrite = "--overwrite" in sys.argv
    exit_slicer_after(lambda: main(*sys.argv[1:3], overwrite=overwrite), needs_torch=False)
