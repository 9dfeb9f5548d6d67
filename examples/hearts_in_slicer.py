"""Build and follow the heart of every cine in a folder, and save a scene for each.

Slicer --no-splash --no-main-window --python-script hearts_in_slicer.py CINES OUT
"""

import sys
from pathlib import Path

import slicer

from MedTetSlicerLib.logic import HeartInputs, MedTetSlicerLogic
from organmotion.slicer_bridge.batch import each_case, exit_slicer_after


def main(cines, out, python=None, overwrite=False):
    logic = MedTetSlicerLogic(slicer.mrmlScene, python)

    def process(path):
        report = logic.run(HeartInputs(logic.load(path))).report
        if report["reasons"]:
            return {"error": "; ".join(report["reasons"])}
        return {key: report.get(key) for key in ("lv_ef_percent", "lv_edv_ml", "lv_esv_ml")}

    return each_case(slicer.mrmlScene, Path(cines), Path(out), process, overwrite)


if __name__ == "__main__":
    overwrite = "--overwrite" in sys.argv
    exit_slicer_after(lambda: main(*sys.argv[1:3], overwrite=overwrite), needs_torch=True)
