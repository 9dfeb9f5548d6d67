"""What going through Slicer's scene adds to a warm run. Run it with a Python that has slicer-core.

python benchmarks/through_slicer.py ENGINE_PYTHON
"""

import os
import statistics
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import slicer

ROOT, DATA = Path(__file__).resolve().parents[1], Path(os.environ["ORGANMOTION_DATA"])
sys.path += [str(ROOT / name) for name in ("", "MedTetSlicer", "FastForwardRegistration")]


def timed(make_job):
    """After a run to warm up: the median seconds, and the longest step in this process."""
    times, steps = [], []
    for _ in range(4):
        started, job, done = time.perf_counter(), make_job(), False
        steps.clear()
        while not done:
            before, done = time.perf_counter(), job.advance()
            steps.append(time.perf_counter() - before)
            time.sleep(0.01 if job.worker else 0)
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:]), max(steps)


def command(words):
    """The command alone, in the same warm worker."""
    from organmotion.slicer_bridge.job import Job

    return Job(engine, lambda job: job.command(*words, "--out", job.folder / "out"))


def watch(view, seconds=10):
    """Pictures a second that reach the scene, and the median ms that one takes to bring in."""
    shown, costs = set(), []
    while view.state != "tracking":
        view.job.advance()
        time.sleep(0.01)
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        before = time.perf_counter()
        view.job.advance()
        if view.measures and view.measures["time_s"] not in shown:
            shown.add(view.measures["time_s"])
            costs.append(1000 * (time.perf_counter() - before))
        time.sleep(0.01)
    view.job.cancel()
    return len(shown) / seconds, statistics.median(costs)


if __name__ == "__main__":
    from FastForwardRegistrationLib.logic import (
        FastForwardRegistrationLogic,
        Outputs,
        RegistrationInputs,
    )
    from MedTetSlicerLib.logic import HeartInputs, LiveInputs, MedTetSlicerLogic

    engine, scene = sys.argv[1], slicer.vtkMRMLScene()
    sequences = slicer.vtkSlicerSequencesLogic()
    sequences.SetMRMLScene(scene)
    hearts, pairs = MedTetSlicerLogic(scene, engine), FastForwardRegistrationLogic(scene, engine)
    masks = [DATA / "registration" / "lung" / "copd03" / f"{s}.nii.gz" for s in ("fixed", "moving")]
    cts = [DATA / "registration" / "lung_ct" / f"{s}.nii.gz" for s in ("fixed", "moving")]
    cine = DATA / "cardiac" / "sunnybrook" / "SCD0000301_4d.nii.gz"
    frame = DATA / "cardiac" / "acdc" / "patient005" / "patient005_frame01.nii.gz"
    everything = Outputs(warped=True, clouds=True, jacobian=True, report=True)
    extras = ["--warped", "--clouds", "--jacobian", "--report"]
    jobs = [
        ("Vessel masks", ["register", *masks], pairs, RegistrationInputs(*map(pairs.load, masks))),
        (
            "Lung CT, every output",
            ["register", *cts, *extras],
            pairs,
            RegistrationInputs(*map(pairs.load, cts), outputs=everything),
        ),
        ("Heart from a volume", ["heart", "shape", frame], hearts, HeartInputs(hearts.load(frame))),
        ("Heart from a cine", ["heart", "cine", cine], hearts, HeartInputs(hearts.load(cine))),
    ]
    print("| Job | Warm command, s | Scene to scene, s | Longest pause, s |")
    for label, words, logic, inputs in jobs:
        alone, (through, pause) = (
            timed(partial(command, words))[0],
            timed(partial(logic.job, inputs)),
        )
        print(f"| {label} | {alone:.2f} | {through:.2f} | {pause:.2f} |")
    with TemporaryDirectory() as out:
        view = hearts.live(LiveInputs(hearts.run(inputs).heart, out, "replay", images=inputs.scan))
        print("Live view: {:.1f} pictures a second, {:.0f} ms each.".format(*watch(view)))
