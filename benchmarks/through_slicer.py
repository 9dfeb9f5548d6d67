"""What going through Slicer's scene adds to a warm run. Run it with a Python that has slicer-core.

python benchmarks/through_slicer.py ENGINE_PYTHON
"""

import statistics
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import slicer

ROOT = Path(__file__).resolve().parents[1]
sys.path += [str(ROOT / name) for name in ("", "MedTetSlicer", "FastForwardRegistration")]


def timed(make_job):
    """Seconds, and the longest step in this process."""
    started, job, done, steps = time.perf_counter(), make_job(), False, []
    while not done:
        before, done = time.perf_counter(), job.advance()
        steps.append(time.perf_counter() - before)
        time.sleep(0.01 if job.worker else 0)
    return time.perf_counter() - started, max(steps)


def command(words):
    """The command alone, in the same warm worker."""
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


def both_ways(job, files, folder):
    """A command's words, and the same job from the scene."""
    nodes = [hearts.load(path) for path in files]
    if job == "register":
        inputs = RegistrationInputs(*nodes, outputs=Outputs(report=True))
        return ["register", *files, "--report"], partial(pairs.job, inputs)
    if job != "heart track":
        return [*job.split(), *files], partial(hearts.job, HeartInputs(*nodes))
    inputs = TrackInputs(hearts.run(HeartInputs(nodes[0])).heart, nodes[1], "4")
    record = stored.check_heart(inputs.heart)
    heart = Job(engine, lambda job: stored.unpack(record, folder / "heart")).wait()
    return [*job.split(), heart, files[1], "--slices", "4"], partial(hearts.track_job, inputs)


if __name__ == "__main__":
    from FastForwardRegistrationLib.logic import (
        FastForwardRegistrationLogic,
        Outputs,
        RegistrationInputs,
    )
    from MedTetSlicerLib import stored
    from MedTetSlicerLib.logic import HeartInputs, LiveInputs, MedTetSlicerLogic, TrackInputs
    from organmotion.slicer_bridge.job import Job

    import sizes

    engine, scene = sys.argv[1], slicer.vtkMRMLScene()
    sequences = slicer.vtkSlicerSequencesLogic()
    sequences.SetMRMLScene(scene)
    segmentations = slicer.vtkSlicerSegmentationsModuleLogic()
    segmentations.SetMRMLScene(scene)
    hearts, pairs = MedTetSlicerLogic(scene, engine), FastForwardRegistrationLogic(scene, engine)
    print("| Job | Input | Warm command, s | Scene to scene, s | Longest pause, s |")
    with TemporaryDirectory() as name:
        for job, size, files in sizes.jobs(folder := Path(name)):
            words, make_job = both_ways(job, files, folder)
            if "small" in files[-1].name:
                print(f"| `{job}`, the first time | {size} | | {timed(make_job)[0]:.2f} | |")
            alone, (through, pause) = timed(partial(command, words))[0], timed(make_job)
            print(f"| `{job}` | {size} | {alone:.2f} | {through:.2f} | {pause:.2f} |", flush=True)
            scene.Clear(False)
        files = sorted((sizes.DATA / "registration" / "abdomen").glob("label000[67]*"))
        drawn = [segmentations.LoadSegmentationFromFile(str(path)) for path in files]
        alone = timed(partial(command, ["register", *files, "--dice"]))[0]
        through, pause = timed(partial(pairs.job, RegistrationInputs(*drawn)))
        print(f"| `register` | two segmentations | {alone:.2f} | {through:.2f} | {pause:.2f} |")
        cine = hearts.load(folder / "many-usual.nii")
        inputs = LiveInputs(
            hearts.run(HeartInputs(cine)).heart, folder / "live", "replay", images=cine
        )
        print(
            "Live view: {:.1f} pictures a second, {:.0f} ms each.".format(
                *watch(hearts.live(inputs))
            )
        )
