"""What going through Slicer's scene adds. Run it with a Python that has slicer-core.

python benchmarks/through_slicer.py ENGINE_PYTHON
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import slicer

ROOT, DATA = Path(__file__).resolve().parents[1], Path(os.environ["ORGANMOTION_DATA"])
sys.path += [str(ROOT / name) for name in ("", "MedTetSlicer", "FastForwardRegistration")]


def seconds(function, *arguments):
    times = []
    for _ in range(3):
        started = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - started)
    return sorted(times)[1]


def command(*words):
    with TemporaryDirectory() as out:
        subprocess.run(
            [engine, "-m", "organmotion", *words, "--out", out], check=True, capture_output=True
        )


if __name__ == "__main__":
    from FastForwardRegistrationLib.logic import FastForwardRegistrationLogic, RegistrationInputs
    from MedTetSlicerLib.logic import HeartInputs, MedTetSlicerLogic

    engine, scene = sys.argv[1], slicer.vtkMRMLScene()
    volumes, sequences = slicer.vtkSlicerVolumesLogic(), slicer.vtkSlicerSequencesLogic()
    volumes.SetMRMLScene(scene)
    sequences.SetMRMLScene(scene)
    masks = [DATA / "registration" / "lung" / "copd03" / f"{s}.nii.gz" for s in ("fixed", "moving")]
    cine = DATA / "cardiac" / "sunnybrook" / "SCD0000301_4d.nii.gz"
    pair = RegistrationInputs(*(volumes.AddArchetypeVolume(str(p), p.name, 0) for p in masks))
    jobs = [
        (["register", *masks], FastForwardRegistrationLogic(scene, engine), pair),
        (
            ["heart", "cine", cine],
            MedTetSlicerLogic(scene, engine),
            HeartInputs(sequences.AddSequence(str(cine))),
        ),
    ]
    print("| Job | Command, s | From scene to scene, s |")
    for words, logic, inputs in jobs:
        print(
            f"| `{words[0]}` | {seconds(command, *words):.2f} | {seconds(logic.run, inputs):.2f} |"
        )
