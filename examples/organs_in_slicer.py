"""Build the organ of every case in a folder, follow its cine, and save a scene for each.

A case is a folder as `organmotion sample` writes into `breathing`. It has `4dct.nii.gz`, and may
have `labels.nii.gz`, `targets.mrk.json` and `mri.nii.gz`.

Slicer --no-splash --no-main-window --python-script organs_in_slicer.py CASES OUT
"""

import sys
from pathlib import Path

import slicer

from MedTetSlicerLib.logic import MedTetSlicerLogic, OrganInputs, OrganTrackInputs
from organmotion.slicer_bridge.batch import each_case, exit_slicer_after


def main(cases, out, python=None, overwrite=False):
    logic = MedTetSlicerLogic(slicer.mrmlScene, python)

    def process(case):
        def loaded(name, load=logic.load):
            return load(case / name) if (case / name).exists() else None

        targets = loaded("targets.mrk.json", logic.load_points)
        scan = logic.load(case / "4dct.nii.gz")
        built = logic.build_organ(OrganInputs(scan, loaded("labels.nii.gz"), targets))
        if built.report["reasons"]:
            return {"error": "; ".join(built.report["reasons"])}
        row = {"breath_mm": built.report["breath_mm"]}
        for label, measures in built.report["labels"].items():
            row |= {f"{label}_{key}": measures[key] for key in ("amplitude_mm", "itv_ml")}
        if cine := loaded("mri.nii.gz"):
            tracked = logic.track_organ(OrganTrackInputs(built.organ, cine, targets=targets))
            row["frames_left_out"] = len(tracked.report["frames_left_out"])
        return row

    return each_case(slicer.mrmlScene, Path(cases), Path(out), process, overwrite)


if __name__ == "__main__":
    overwrite = "--overwrite" in sys.argv
    exit_slicer_after(lambda: main(*sys.argv[1:3], overwrite=overwrite), needs_torch=False)
